"""Keeps secrets, their pieces, and what templates make of them out of all that is stored or shown."""
