"""The commands' flags and help."""
