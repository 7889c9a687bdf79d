"""Writes a Graph as definitions for Airflow, Dagster and Snowflake Tasks."""
