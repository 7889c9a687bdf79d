"""What SQL does besides giving rows: the tables that it writes, and the functions that it calls."""
