"""Lineage of statements that write, and of scripts of several statements."""
