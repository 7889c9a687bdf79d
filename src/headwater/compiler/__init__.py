"""Models to the Graph: names, order, lineage across models and fingerprints."""
