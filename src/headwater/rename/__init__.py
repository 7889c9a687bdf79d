"""Renames a model or a column in all the files that use it."""
