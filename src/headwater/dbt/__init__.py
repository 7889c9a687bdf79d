"""A dbt project as it is: from its `manifest.json` to the Graph."""
