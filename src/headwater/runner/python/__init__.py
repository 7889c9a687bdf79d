"""Runs Python models. `models.py` is the way in."""
