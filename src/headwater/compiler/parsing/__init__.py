"""One model alone: its query is parsed and traced, and its settings and hooks add to the result."""
