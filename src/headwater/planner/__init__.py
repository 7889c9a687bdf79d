"""A Graph and records to a Plan. Pure: no I/O and no clock."""
