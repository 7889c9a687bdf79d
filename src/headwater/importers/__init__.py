"""Imports other tools' projects. Each tool has a `convert` that only reads, and `write.py` writes what it gives."""
