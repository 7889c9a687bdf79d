"""Removes a person from all that Headwater stores. `erase.py` is the way in.

Throughout, "she" and "her" mean the person to erase, and `hers` is what belongs to that person.
"""
