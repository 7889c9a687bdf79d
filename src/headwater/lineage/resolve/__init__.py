"""The resolver, which works out what each name and expression in a query means.

It walks the syntax tree once, and never changes it. For each SELECT, `query.py` makes a `Scope`, and fills it from FROM
(`from_clause/`), then from the select list (`select_list.py`), then from the other clauses (`clauses.py`). Each
expression becomes a `Value` (`expressions.py`), which holds the base columns behind it; `references.py` looks names up.
The result is a `ResolvedRelation`, which an outer query reads like a table. What differs between dialects is in
`sql/dialects/`. `fields/` keeps the parts of structs apart, and `marks.py` keeps places when a caller asks for them.
"""
