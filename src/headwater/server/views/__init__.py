"""The web app's back end: what each of its pages shows."""
