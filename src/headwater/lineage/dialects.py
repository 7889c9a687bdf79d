"""Where dialects differ in what a name means."""

from __future__ import annotations

import functools
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace
from sqlglot import exp
from sqlglot.dialects.dialect import NormalizationStrategy

from headwater.lineage.resolve.value import RelationField, Value
from headwater.sql.parser import dialect_named

_FAMILIES = {
    "athena": "trino",
    "databricks": "spark",
    "doris": "mysql",
    "dune": "trino",
    "fabric": "tsql",
    "hive": "spark",
    "materialize": "postgres",
    "presto": "trino",
    "risingwave": "postgres",
    "spark2": "spark",
    "starrocks": "mysql",
}
_LATE_CLAUSES = frozenset({"group", "having", "qualify", "order"})
_ALIAS_BEATS_COLUMN = {
    "bigquery": _LATE_CLAUSES,
    "clickhouse": _LATE_CLAUSES | {"select", "where"},
    "mysql": frozenset({"having"}),
    "duckdb": frozenset({"having"}),
    "spark": frozenset({"having", "order"}),
    "trino": frozenset({"order"}),
}
_ALIASES_IN_WHERE = ("clickhouse", "duckdb", "exasol", "redshift", "snowflake", "sqlite", "teradata")
_PSEUDO_COLUMNS = {
    "bigquery": "_partitiontime _partitiondate _table_suffix _file_name _change_type _change_timestamp",
    "clickhouse": "_part _part_index _part_offset _partition_id _sample_factor _shard_num _table _file _path",
    "duckdb": "rowid filename file_row_number file_index",
    "exasol": "rowid",
    "mysql": "_rowid",
    "oracle": "rowid ora_rowscn object_id object_value",
    "postgres": "ctid xmin xmax cmin cmax tableoid oid",
    "redshift": "oid $path $size insertxid deletexid",
    "snowflake": "metadata$filename metadata$file_row_number metadata$file_last_modified metadata$file_content_key "
    "metadata$start_scan_time metadata$action metadata$isupdate metadata$row_id",
    "spark": "_metadata input__file__name block__offset__inside__file",
    "sqlite": "rowid oid _rowid_",
    "teradata": "rowid",
    "trino": "$path $bucket $partition $file_size $file_modified_time",
    "tsql": "$identity $rowguid $action",
}


class NameRules(Struct, frozen=True, eq=False):
    """One dialect's way with names."""

    name: str
    family: str
    """The dialect that it follows in all that matters here."""
    case: Literal["lower", "upper", "ignored", "kept"]
    alias_beats_column: frozenset[str]
    """The clauses in which a select alias wins over a column."""
    sees_aliases: frozenset[str]
    """The clauses that can use a select alias."""
    pseudo_columns: frozenset[str]
    recurses_unasked: bool
    """Whether a CTE can read itself with no RECURSIVE."""
    has_row_values: bool

    def key(self, identifier: exp.Expr) -> str:
        """An identifier, in the form in which this dialect compares it."""
        text: str = identifier.name
        if self.case == "ignored":
            return text.lower()
        if self.case == "kept" or identifier.args.get("quoted"):
            return text
        return text.upper() if self.case == "upper" else text.lower()

    def key_of_text(self, name: str) -> str:
        """The key of a name that comes from outside the SQL, where lower case means that it needs no quotes."""
        if self.case == "ignored":
            return name.lower()
        return name.upper() if self.case == "upper" and name.islower() else name


def printed(identifier: exp.Expr) -> str:
    """A quoted name as it is written, any other in lower case."""
    text: str = identifier.name
    return text if identifier.args.get("quoted") or identifier.is_string else text.lower()


def named_field(identifier: exp.Expr, value: Value, rules: NameRules, *, is_alias: bool = True) -> RelationField:
    """Return the value under that name. In DuckDB, a column that is only referred to keeps its own letter case."""
    if is_alias or (rules.family != "duckdb" and rules.case in ("ignored", "kept")):
        spelled = "" if identifier.name.islower() else identifier.name
        value = value if spelled == value.spelled else replace(value, spelled=spelled)
    if rules.case in ("ignored", "lower") and type(identifier) is exp.Identifier and not identifier.args.get("quoted"):
        written = identifier.args["this"]
        name = written.lower()
        return RelationField(name, name, value, written=written if rules.case == "ignored" else "")
    return RelationField(printed(identifier), rules.key(identifier), value)


@functools.cache
def rules_of(dialect: str) -> NameRules:
    name = dialect.lower()
    family = _FAMILIES.get(name, name)
    early = {"select", "where"} if family in _ALIASES_IN_WHERE else {"select"} if family == "spark" else set()
    return NameRules(
        name=name,
        family=family,
        case="ignored" if family == "mysql" else _case(dialect_named(dialect).NORMALIZATION_STRATEGY),
        alias_beats_column=_ALIAS_BEATS_COLUMN.get(family, frozenset()),
        sees_aliases=_LATE_CLAUSES | early,
        pseudo_columns=frozenset(_PSEUDO_COLUMNS.get(family, "rowid").split()),
        recurses_unasked=family in ("oracle", "snowflake", "sqlite", "tsql"),
        has_row_values=family in ("bigquery", "duckdb", "postgres"),
    )


def _case(strategy: NormalizationStrategy) -> Literal["lower", "upper", "ignored", "kept"]:
    if strategy is NormalizationStrategy.LOWERCASE:
        return "lower"
    if strategy is NormalizationStrategy.UPPERCASE:
        return "upper"
    return "kept" if strategy is NormalizationStrategy.CASE_SENSITIVE else "ignored"
