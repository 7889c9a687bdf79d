"""The built-in checks, by how much of a table each looks at."""
