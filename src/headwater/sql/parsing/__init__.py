"""SQL text to sqlglot's trees, with corrections for what sqlglot refuses, misreads or drops."""
