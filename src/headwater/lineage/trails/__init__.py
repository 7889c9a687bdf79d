"""Where a query uses each column. The resolver leaves marks on its values (`resolve/marks.py`), and these read them.

`query.py` is the way in. `ways.py` follows one column through a query, `names.py` lists all references and definitions,
and `extents.py` finds the text of a clause. A compile needs none of it.
"""
