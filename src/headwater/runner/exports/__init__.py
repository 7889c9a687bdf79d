"""Writes published data to files."""
