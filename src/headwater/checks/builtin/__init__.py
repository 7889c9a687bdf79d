"""The built-in checks, by how much of a table each looks at.

To add one, add a `CheckDefinition` to the tuple at the end of `rows.py` (one row at a time), `tables.py` (many rows),
`pairs.py` (two tables) or `columns.py` (no rows). An argument with a new name also goes into `ARGUMENTS` in
`checks/arguments.py`.
"""
