"""Converts a dbt project's files to a Headwater project. `convert.py` calls the stages in order."""
