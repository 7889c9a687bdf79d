"""Intervals of time, and the log of which were written when."""
