"""Runs a model on given rows in an in-memory database, and compares its result with the expected rows."""
