"""Reads the parts of a model's file: its settings and their places, its query, its function or its Python."""
