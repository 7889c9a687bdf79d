name: unfinished
connections:
  local: {type: duckdb, path: warehouse.duckdb}
  far: {type: duckdb, path: far.duckdb}
