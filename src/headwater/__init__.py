"""Build warehouse tables from plain SQL files, with column lineage."""
