"""Makes a query of `information_schema.tables` list what it would in dbt's warehouse.

That has the model's parents, which here may not be published yet. It has no stored versions and no other environments,
which a pattern such as `raw%` would otherwise match beside the tables themselves.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from headwater.project.dbt.files.scope import Table
from headwater.sql.quote import quote_literal
from headwater.sql.tokens.lexer import replace_in_code

_LISTING = (
    r"""(?<=\bfrom)\s+(?:(?:"[^"]+"|\w+)\.)?"?information_schema"?\."?tables"?(?=\s*(?:$|;|\)|where\b|order\b))"""
)
_OTHER_COLUMNS = re.compile(r"(?i)select\s+\*|\b(?:row_count|bytes|created|last_altered|comment|is_\w+|table_owner)\b")


def as_in_dbt(sql: str, parents: Sequence[Table], dialect: str) -> str:
    """Return the query with that view replaced, if it reads only the names and kinds of tables."""
    if "information_schema" not in sql.lower() or _OTHER_COLUMNS.search(sql) or dialect not in ("duckdb", "postgres"):
        return sql
    rows = {
        ", ".join(quote_literal(part, dialect) for part in (table.database, table.schema, table.identifier)): kind
        for table in parents
        if (kind := {"table": "BASE TABLE", "view": "VIEW"}.get(table.kind))
    }
    listed = (
        "select table_catalog::text, table_schema::text, table_name::text, table_type::text "
        "from information_schema.tables where table_schema !~ '^headwater(__.*)?$'"
    )
    # An environment's schema is a published one's with a suffix. A source's may have two underscores by itself.
    listed += (
        " and (strpos(table_schema, '__') = 0 or 'headwater__' || split_part(table_schema, '__', 1) "
        "not in (select schema_name::text from information_schema.schemata))"
    )
    listed += "".join(f" and (table_catalog::text, table_schema::text, table_name::text) <> ({row})" for row in rows)
    listed += "".join(f" union select {row}, '{kind}'" for row, kind in rows.items())
    view = f" ({listed}) as tables (table_catalog, table_schema, table_name, table_type)"
    return replace_in_code(_LISTING, view, sql, dialect)
