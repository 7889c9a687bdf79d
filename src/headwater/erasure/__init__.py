"""Removes a person from all that Headwater stores. `erase.py` is the way in."""
