"""Validates the linked graph: checks, grants and policies, schedules and named columns."""
