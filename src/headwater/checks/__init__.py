"""Turns a check, as a project writes it, into its SQL."""
