"""Points an environment's views at new versions, and drops what nothing needs any more."""
