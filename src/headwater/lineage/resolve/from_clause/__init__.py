"""The FROM clause: its items and their joins, the functions that give rows, and pivots."""
