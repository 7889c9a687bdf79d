"""Draws lineage as Mermaid, DOT or SVG."""
