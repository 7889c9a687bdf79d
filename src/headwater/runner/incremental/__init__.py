"""Writes the tables that are written in place: stage the rows, fit the columns, apply a strategy."""
