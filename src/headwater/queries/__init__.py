"""Read-only questions of the warehouse: a user's query, a diff, freshness, environments, and connections."""
