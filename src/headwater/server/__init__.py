"""The web app and the HTTP API: parse a request, call the API, give the result as JSON."""
