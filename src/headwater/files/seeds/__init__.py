"""Reads a seed, or a text file of a source, into typed rows."""
