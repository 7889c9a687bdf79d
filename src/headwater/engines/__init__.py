"""One module for each warehouse, behind one protocol. Nothing outside this package names an engine."""
