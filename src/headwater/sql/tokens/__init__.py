"""Reads SQL from its tokens alone: for a warm run, which imports no sqlglot, and for text that does not parse."""
