"""A check, as a project writes it, to its SQL."""
