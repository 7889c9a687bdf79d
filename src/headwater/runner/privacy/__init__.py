"""Keeps personal data out of errors and samples."""
