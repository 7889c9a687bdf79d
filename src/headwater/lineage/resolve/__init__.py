"""The resolver, which works out what each name and expression in a query means."""
