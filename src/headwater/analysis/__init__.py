"""Questions that a Graph answers: lineage, impact and drawings."""
