"""Any database that has a JDBC driver."""
