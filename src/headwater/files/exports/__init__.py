"""Converts exported files and puts them in place."""
