"""The processes that share a large compile. `pool.py` starts them, and `process.py` runs in each."""
