"""Renders Jinja templates in a sandbox."""
