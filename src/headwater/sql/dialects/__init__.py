"""The one table of what differs between SQL dialects: quoting, letter case, reserved words and what names mean.

Code asks `dialect_facts(name)` for a fact, and does not test the dialect's name. `facts.py` explains each fact, and
the table here lists only where a dialect departs from standard SQL. To correct a dialect, edit its row. What
depends on a pair of dialects is a correction, and belongs in `transpile/`.

Nothing here imports sqlglot, so a warm run never pays for it. A test holds the lexical facts equal to sqlglot's.
"""

from __future__ import annotations

from functools import cache

from msgspec.structs import replace

from headwater.sql.dialects.facts import DialectFacts


def words(text: str) -> frozenset[str]:
    """Return the words of a text, to write a long set briefly."""
    return frozenset(text.split())


COMMONLY_RESERVED = words(
    "all and any array as asc between both by case cast check column constraint create cross default desc distinct do "
    "else end except false fetch for foreign from full grant group having in inner intersect into is join lateral left "
    "like limit natural not null offset on only or order outer pivot primary qualify references returning right select "
    "some table then to true union unique unpivot user using values when where window with"
)
"""Words that many dialects reserve, so that a name made for any of them gets quotes."""
RESERVED_BEYOND_SQLGLOT = words("analyse both cast check do foreign leading placing to trailing user variadic lambda")
"""Words that some dialect reserves, and that sqlglot's lists of keywords lack."""


_ANSI = DialectFacts()
_IGNORES_CASE = replace(_ANSI, case="ignored", column_case="ignored")
_UPPER_CASE = replace(_ANSI, case="upper", column_case="upper")
_ALL_CLAUSES = _ANSI.sees_aliases | {"select", "where"}

_BIGQUERY = replace(
    _IGNORES_CASE,
    view_levels=15,
    string_quotes=("'", '"', '"""', "'''"),
    name_quotes=("``",),
    written_name_quotes="``",
    line_comments=("--", "#"),
    nested_comments=False,
    backslash_escapes=True,
    backslash_escapes_in_names=True,
    doubles_name_quotes=False,
    list_literal="[{}]",
    text_type="string",
    double_type="FLOAT64",
    timestamp_type="DATETIME",
    zoned_timestamp_type="TIMESTAMP",
    bare_decimal="DECIMAL(38, 9)",
    only_wide_numbers=True,
    md5_hex="to_hex(md5({}))",
    like_escapes_with_backslash=True,
    sunday_is_one=True,
    set_is_for_session=True,
    table_paths=True,
    alias_before_time_travel=True,
    from_reads_arrays=True,
    value_tables=True,
    scripting="blocks",
    has_row_values=True,
    pseudo_columns=words("_partitiontime _partitiondate _table_suffix _file_name _change_type _change_timestamp"),
    alias_beats_column=_ANSI.sees_aliases,
    default_names="counter",
    pivot_names="no leading digit",
    unpivot_values_first=True,
)
_CLICKHOUSE = replace(
    _ANSI,
    name_quotes=('""', "``"),
    line_comments=("--", "#", "#!"),
    backslash_escapes=True,
    backslash_escapes_in_names=True,
    dollar_strings=True,
    case="kept",
    column_case="kept",
    list_literal="[{}]",
    text_type="Nullable(String)",
    md5_hex="lower(hex(MD5({})))",
    like_escapes_with_backslash=True,
    in_reads_tables=True,
    pseudo_columns=words("_part _part_index _part_offset _partition_id _sample_factor _shard_num _table _file _path"),
    using_keeps_column_order=True,
    semi_joins_show_both_sides=True,
    sees_aliases=_ALL_CLAUSES,
    alias_beats_column=_ALL_CLAUSES,
    aliases_are_global=True,
    column_sets=True,
    default_names="text or string",
)
_DUCKDB = replace(
    _IGNORES_CASE,
    columns_beat_dotted_parameters=True,
    fields_go_by_position=False,
    escape_strings=True,
    dollar_strings=True,
    list_literal="[{}]",
    pivot_statement=True,
    files_as_tables=True,
    alias_before_time_travel=True,
    recursive_ctes_see_later_ones=False,
    subqueries_are_lateral=True,
    has_row_values=True,
    pseudo_columns=words("rowid filename file_row_number file_index"),
    using_keeps_column_order=True,
    using_columns_win=True,
    sees_aliases=_ALL_CLAUSES,
    alias_beats_column=words("having"),
    outer_names_beat_aliases=True,
    alias_qualifier=True,
    arrow="either",
    method_calls="any function",
    column_sets=True,
    date_units_are_values=True,
    list_is_aggregate=True,
    equals_names_options=True,
    query_functions=True,
    default_names="duckdb",
    keeps_source_case=True,
    numbers_repeated_names=True,
    values_columns=("col", 0),
    select_unnest_spreads_structs=True,
    pivot_takes_whole_join=True,
    pivot_names="joined",
    merge_star_takes_source=True,
    client="sqlite3",
)
_EXASOL = replace(_UPPER_CASE, name_quotes=('""', "[]"), has_dual=True, sees_aliases=_ALL_CLAUSES, local_qualifier=True)
_MYSQL_FAMILY = replace(
    _ANSI,
    fields_go_by_position=False,
    family="mysql",
    string_quotes=("'", '"'),
    name_quotes=("``",),
    written_name_quotes="``",
    line_comments=("--", "#"),
    nested_comments=False,
    backslash_escapes=True,
    case="kept",
    column_case="ignored",
    text_type="string",
    timestamp_type="DATETIME",
    zoned_timestamp_type="DATETIME",
    pipes_concatenate=False,
    layout_names_columns=True,
    has_dual=True,
    pseudo_columns=words("_rowid"),
    create_as_matches_by_name=True,
    alias_beats_column=words("having"),
    arrow="json",
    values_function=True,
    default_names="text or string",
    values_columns=("column_", 0),
    client="mysql",
)
_MYSQL = replace(
    _MYSQL_FAMILY, text_type="char", bare_decimal="DECIMAL(10, 0)", like_escapes_with_backslash=True, sunday_is_one=True
)
_ORACLE = replace(
    _UPPER_CASE,
    nested_comments=False,
    text_type="varchar2(4000)",
    md5_hex="lower(rawtohex(standard_hash({}, 'MD5')))",
    layout_names_columns=True,
    recursion_needs_keyword=False,
    has_dual=True,
    pseudo_columns=words("rowid ora_rowscn object_id object_value"),
    intersect_binds_tighter=False,
    method_calls="object types",
    default_names="lower text",
)
_POSTGRES_FAMILY = replace(
    _ANSI,
    sees_aliases=words("group order"),
    fields_go_by_position=False,
    family="postgres",
    dollar_strings=True,
    has_row_values=True,
    pseudo_columns=words("ctid xmin xmax cmin cmax tableoid oid"),
    groups_by_default_names=True,
    arrow="json",
    date_units_are_values=True,
    regexp_matches_gives_rows=True,
    default_names="postgres",
    function_columns={"json_each": ("key", "value")},
    scalar_table_functions=True,
    scripting="routine bodies",
    client="psql",
    absolute_sign=True,
)
_POSTGRES = replace(
    _POSTGRES_FAMILY,
    escape_strings=True,
    reserved=words(
        "authorization binary check collation column constraint end freeze grant group limit offset order references "
        "table user verbose window"
    ),
    double_type="DOUBLE PRECISION",
    bare_decimal="DECIMAL(38, 9)",
    float_is_double=True,
    like_escapes_with_backslash=True,
    reads_clock_strings=True,
    set_is_for_session=True,
)
_REDSHIFT = replace(
    _IGNORES_CASE,
    scripting="routine bodies",
    client="psql",
    absolute_sign=True,
    backslash_escapes=True,
    dollar_strings=True,
    text_type="varchar(max)",
    double_type="DOUBLE PRECISION",
    bare_decimal="DECIMAL(18, 0)",
    like_escapes_with_backslash=True,
    reads_clock_strings=True,
    set_is_for_session=True,
    from_reads_arrays=True,
    pseudo_columns=words("oid $path $size insertxid deletexid"),
    sees_aliases=_ALL_CLAUSES,
    arrow="json",
    default_names="postgres",
)
_SNOWFLAKE = replace(
    _UPPER_CASE,
    fields_go_by_position=False,
    view_levels=20,
    line_comments=("--", "//"),
    nested_comments=False,
    backslash_escapes=True,
    dollar_strings=True,
    reserved=words(
        "check column connect connection constraint current database drop following grant group increment insert issue "
        "minus of order organization qualify regexp revoke rlike row rows sample schema set start table trigger unique "
        "update values view whenever"
    ),
    list_literal="[{}]",
    only_wide_numbers=True,
    set_is_for_session=True,
    stage_paths=True,
    layout_names_columns=True,
    recursion_needs_keyword=False,
    has_dual=True,
    pseudo_columns=words(
        "metadata$filename metadata$file_row_number metadata$file_last_modified metadata$file_content_key "
        "metadata$start_scan_time metadata$action metadata$isupdate metadata$row_id"
    ),
    sees_aliases=_ALL_CLAUSES,
    aliases_in_on=True,
    dollar_positions=True,
    default_names="lower text",
    function_columns={"explode": ("seq", "key", "path", "index", "value", "this")},
    scripting="blocks and bodies",
    client="snowsql",
)
_HIVE = replace(
    _IGNORES_CASE,
    family="spark",
    string_quotes=("'", '"'),
    name_quotes=("``",),
    written_name_quotes="``",
    backslash_escapes=True,
    list_literal="ARRAY({})",
    text_type="string",
    zoned_timestamp_type="TIMESTAMP",
    bare_decimal="DECIMAL(10, 0)",
    like_escapes_with_backslash=True,
    sunday_is_one=True,
    window_function=True,
    pseudo_columns=words("_metadata input__file__name block__offset__inside__file"),
    sees_aliases=_ANSI.sees_aliases | {"select"},
    alias_beats_column=words("having order"),
    default_names="text or string",
    values_columns=("col", 1),
    function_columns={"generate_series": ("id",)},
    generators_in_select=True,
)
_SPARK = replace(_HIVE, cast_keeps_name=True, raw_strings=True, reads_clock_strings=True, set_is_for_session=True)
_SQLITE = replace(
    _IGNORES_CASE,
    fields_go_by_position=False,
    unknown_quoted_names_are_strings=True,
    name_quotes=('""', "[]", "``"),
    nested_comments=False,
    casts_time_literals=False,
    layout_names_columns=True,
    recursion_needs_keyword=False,
    in_reads_tables=True,
    pseudo_columns=words("rowid oid _rowid_"),
    using_keeps_column_order=True,
    intersect_binds_tighter=False,
    sees_aliases=_ALL_CLAUSES,
    arrow="json",
    scalar_min_max=True,
    default_names="text",
    function_columns={"generate_series": ("value",)},
    client="sqlite3",
)
_TRINO = replace(
    _IGNORES_CASE,
    family="trino",
    nested_comments=False,
    text_type="varchar",
    md5_hex="lower(to_hex(md5(to_utf8({}))))",
    pseudo_columns=words("$path $bucket $partition $file_size $file_modified_time"),
    alias_beats_column=words("order"),
    date_units_are_values=True,
    values_columns=("_col", 0),
    from_unnest_spreads_structs=True,
)
_TSQL_FAMILY = replace(
    _IGNORES_CASE,
    fields_go_by_position=False,
    family="tsql",
    string_quotes=("'", '"'),
    name_quotes=("[]", '""'),
    written_name_quotes="[]",
    boolean_literals=False,
    text_type="varchar(8000)",
    timestamp_type="DATETIME2",
    zoned_timestamp_type="DATETIMEOFFSET",
    md5_hex="lower(convert(varchar(32), hashbytes('md5', {}), 2))",
    pipes_concatenate=False,
    scripting="no semicolons",
    client="sqlcmd",
    alias_after_write_target=False,
    recursion_needs_keyword=False,
    pseudo_columns=words("$identity $rowguid $action"),
    method_calls="built-in types",
    function_columns={"generate_series": ("value",), "string_split": ("value", "ordinal")},
    unpivot_values_first=True,
)

_FACTS = {
    "ansi": _ANSI,
    "athena": replace(_TRINO, name_quotes=('""', "``"), nested_comments=True),
    "bigquery": _BIGQUERY,
    "clickhouse": _CLICKHOUSE,
    "databricks": _SPARK,
    "dax": replace(_ANSI, string_quotes=('"',), name_quotes=("''", "[]"), line_comments=("--", "//")),
    "doris": _MYSQL_FAMILY,
    "dremio": replace(_ANSI, line_comments=("--", "//")),
    "drill": replace(_ANSI, name_quotes=("``",), written_name_quotes="``"),
    "druid": _ANSI,
    "duckdb": _DUCKDB,
    "dune": _TRINO,
    "exasol": _EXASOL,
    "fabric": replace(_TSQL_FAMILY, case="kept", column_case="kept"),
    "hive": _HIVE,
    "materialize": _POSTGRES_FAMILY,
    "mysql": _MYSQL,
    "oracle": _ORACLE,
    "postgres": _POSTGRES,
    "presto": _TRINO,
    "prql": replace(_ANSI, string_quotes=("'", '"'), name_quotes=("``",)),
    "redshift": _REDSHIFT,
    "risingwave": _POSTGRES_FAMILY,
    "snowflake": _SNOWFLAKE,
    "solr": replace(_IGNORES_CASE, name_quotes=("``",), written_name_quotes="``"),
    "spark": _SPARK,
    "spark2": _HIVE,
    "sqlite": _SQLITE,
    "starrocks": replace(_MYSQL_FAMILY, line_comments=("--",)),
    "tableau": replace(_ANSI, string_quotes=("'", '"'), name_quotes=("[]",)),
    "teradata": replace(_ANSI, sees_aliases=_ALL_CLAUSES),
    "trino": _TRINO,
    "tsql": replace(_TSQL_FAMILY, bare_decimal="DECIMAL(18, 0)"),
}
DIALECTS = tuple(_FACTS)
SPARK_FAMILY = frozenset(name for name, facts in _FACTS.items() if facts.family == "spark")


@cache
def dialect_facts(dialect: str) -> DialectFacts:
    """Return the facts of a dialect, named in any letter case. An unknown name gets those of standard SQL."""
    name = dialect.lower()
    facts = _FACTS.get(name, _ANSI)
    return replace(facts, name=name, family=facts.family or name)
