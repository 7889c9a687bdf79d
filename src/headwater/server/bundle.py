"""The built web app, and the page that loads it."""

from __future__ import annotations

from html import escape
from pathlib import Path

FOLDER = Path(__file__).with_name("assets")
HOW_TO_BUILD = (
    "install Headwater again where the npm registry can be reached (pip install --force-reinstall --no-cache-dir), "
    "or run `npm ci && npm run build` in web/ of a checkout"
)
# The editor sets styles as it goes. No script runs but the app's own file.
CONTENT_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; font-src data:; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'"
)


def is_built() -> bool:
    """Return whether this install includes the compiled web app."""
    return (FOLDER / "app.js").is_file()


def index_page(*, static: bool) -> str:
    """Return the HTML that loads the app, or that says how to get it. `static` is for a site of files."""
    if not is_built():
        return f"""<!doctype html>
<meta charset="utf-8"><title>Headwater</title>
<h1>The web app is not in this install</h1>
<p>To get it, {escape(HOW_TO_BUILD)}.</p>
<p>The <a href="/api/docs">HTTP API</a> works without it.</p>
"""
    # To some browsers, no file is 'self' for another.
    policy = CONTENT_POLICY.replace("'self'", "'self' file:") if static else CONTENT_POLICY
    return f"""<!doctype html>
<html lang="en" data-site="{"static" if static else "live"}">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<title>Headwater</title>
<link rel="icon" href="assets/icon.svg">
<link rel="stylesheet" href="assets/app.css">
<script defer src="assets/app.js"></script>
</head>
<body><noscript>Headwater's pages need JavaScript.</noscript></body>
</html>
"""
