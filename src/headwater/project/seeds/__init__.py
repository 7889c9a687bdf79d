"""Finds a seed's columns and layout, without loading its rows."""
