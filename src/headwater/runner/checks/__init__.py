"""Runs checks, and says what they found."""
