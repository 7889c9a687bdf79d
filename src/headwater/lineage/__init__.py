"""Where each column of a SQL statement comes from."""
