"""Questions that a Graph answers: lineage, impact, tags, lint and drawings."""
