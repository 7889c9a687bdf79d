"""Reads and validates `headwater.yml`, frontmatter and folder defaults."""
