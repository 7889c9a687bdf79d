"""Reads and writes records: the state's tables, its locks and its migrations."""
