"""The rows of a model as its files are now, without building anything."""
