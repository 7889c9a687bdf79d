"""Runs a model on given rows on its engine or in an empty DuckDB, and compares its result with the expected rows."""
