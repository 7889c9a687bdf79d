"""Data files into Arrow."""
