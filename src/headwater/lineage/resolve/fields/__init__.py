"""Structs, JSON values and lists, whose parts each have their own lineage. `parts.py` says how."""
