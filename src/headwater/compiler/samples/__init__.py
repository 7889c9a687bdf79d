"""Samples. Each table that is cut down gets a model, which all other models then read in its place."""
