"""The compiled project as a value, and the walks over it: selectors, columns, tags and fingerprints."""
