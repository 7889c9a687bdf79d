"""Describes models and runs as OpenLineage events, and sends them."""
