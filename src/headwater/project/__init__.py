"""A folder of files to validated models."""
