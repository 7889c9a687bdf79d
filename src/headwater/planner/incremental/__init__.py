"""Plans the tables that are written in place: incremental models and those that keep history."""
