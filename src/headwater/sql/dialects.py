"""The one table of what differs between SQL dialects: quoting, letter case, reserved words and what names mean.

Code asks `dialect_facts(name)` for a fact, and does not test the dialect's name. A fact's default is what standard SQL
does, and the table at the end lists only where a dialect departs from that. To correct a dialect, edit its row. What
depends on a pair of dialects is a correction, and belongs in `transpile/`.

Nothing here imports sqlglot, so a warm run never pays for it. A test holds the lexical facts equal to sqlglot's.
"""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING, Literal

from msgspec import Struct
from msgspec.structs import replace

if TYPE_CHECKING:
    from sqlglot import exp

LetterCase = Literal["lower", "upper", "ignored", "kept"]
"""How names compare: unquoted ones fold to lower or upper case, or case never counts, or it always does."""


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


class DialectFacts(Struct, frozen=True, eq=False, kw_only=True):
    """What Headwater knows of one dialect."""

    name: str = ""
    family: str = ""
    """The dialect that it is derived from, or its own name."""

    view_levels: int | None = None
    """How deep views may be nested, where the engine has a limit that a project could meet."""

    # Strings, quoted names and comments.
    string_quotes: tuple[str, ...] = ("'",)
    name_quotes: tuple[str, ...] = ('""',)
    """Each is an opening and a closing character."""
    written_name_quotes: str = '""'
    """The pair that Headwater writes."""
    line_comments: tuple[str, ...] = ("--",)
    nested_comments: bool = True
    backslash_escapes: bool = False
    backslash_escapes_in_names: bool = False
    doubles_name_quotes: bool = True
    """Whether a quote inside a name is written twice. If not, it takes a backslash."""
    escape_strings: bool = False
    """Whether `E'...'` turns backslash escapes on."""
    raw_strings: bool = False
    """Whether `R'...'` turns them off."""
    dollar_strings: bool = False

    # Letter case and reserved words.
    case: LetterCase = "lower"
    """Of the names of tables and CTEs."""
    column_case: LetterCase = "lower"
    reserved: frozenset[str] = frozenset()
    """Words that are a plain column name elsewhere, and need quotes when SQL is translated to this dialect."""

    # Literals, types and functions, for SQL that Headwater writes.
    boolean_literals: bool = True
    casts_time_literals: bool = True
    list_literal: str = "ARRAY[{}]"
    text_type: str = "text"
    """A type for text of any length, or at least for a key."""
    double_type: str = "DOUBLE"
    timestamp_type: str = "TIMESTAMP"
    zoned_timestamp_type: str = "TIMESTAMP WITH TIME ZONE"
    bare_decimal: str | None = None
    """What DECIMAL without a precision means, where that has to be spelled out for another dialect."""
    float_is_double: bool = False
    """Whether FLOAT has 64 bits though the catalog lists it under another name."""
    only_wide_numbers: bool = False
    """Whether every integer and float type has at least 64 bits, whatever its name."""
    md5_hex: str = "md5({})"
    pipes_concatenate: bool = True
    like_escapes_with_backslash: bool = False
    sunday_is_one: bool = False
    reads_clock_strings: bool = False
    """Whether a string such as `'now'` can be a time."""
    set_is_for_session: bool = False
    """Whether a plain SET changes only its own session. DuckDB's changes most settings for the whole database."""

    # Syntax that the parser and the formatter have to know.
    scripting: Literal["no semicolons", "blocks", "routine bodies", "blocks and bodies"] | None = None
    """Which kind of control flow is read in its scripts: T-SQL's, BigQuery's, Postgres's or Snowflake's."""
    client: Literal["psql", "sqlcmd", "sqlite3", "snowsql", "mysql"] | None = None
    """The program whose own commands its scripts may hold."""
    absolute_sign: bool = False
    """Whether `@ a` is an absolute value that sqlglot does not know."""
    pivot_statement: bool = False
    """Whether `PIVOT t ON ...` is a query."""
    window_function: bool = False
    """Whether `window(...)` is a function, which in GROUP BY makes a column named `window`."""
    stage_paths: bool = False
    """Whether `@stage/path` names files."""
    table_paths: bool = False
    """Whether a table's name may have dashes and wildcards, and several parts in one pair of quotes."""
    files_as_tables: bool = False
    alias_before_time_travel: bool = False
    alias_after_write_target: bool = True
    """Whether the table of an UPDATE or DELETE can take an alias."""
    layout_names_columns: bool = False
    """Whether a column without an alias is named by the text of its expression, white space included."""

    columns_beat_dotted_parameters: bool = False
    """Whether `s.x` in a lambda of `s` reads a column or a table of that name, if there is one."""

    fields_go_by_position: bool = True
    """Whether `s[1]` may be a struct's field, and a union or a CASE matches the fields of structs by their order."""

    # What names mean in FROM and WITH.
    recursion_needs_keyword: bool = True
    recursive_ctes_see_later_ones: bool = True
    subqueries_are_lateral: bool = False
    from_reads_arrays: bool = False
    """Whether `FROM t, t.items` unnests, and the alias of an UNNEST is the element."""
    value_tables: bool = False
    """Whether a table's name or alias is a value, which wins over a column of that name."""
    has_row_values: bool = False
    """Whether a table's alias can stand for its whole row."""
    has_dual: bool = False
    in_reads_tables: bool = False
    """Whether `x IN name` can read a table."""
    pseudo_columns: frozenset[str] = frozenset({"rowid"})
    using_keeps_column_order: bool = False
    """Whether USING leaves its columns where the left side has them. If not, they come first."""
    using_columns_win: bool = False
    """Whether a column that USING has named wins over a later table's of the same name."""
    semi_joins_show_both_sides: bool = False
    intersect_binds_tighter: bool = True
    create_as_matches_by_name: bool = False
    """Whether CREATE TABLE ... AS matches the query's columns to the listed ones by name, and not by position."""

    # Where a select alias can be used.
    sees_aliases: frozenset[str] = words("group having qualify order")
    """The clauses that can use one."""
    alias_beats_column: frozenset[str] = frozenset()
    """The clauses in which it wins over a column."""
    aliases_are_global: bool = False
    """Whether any expression can take an alias, which the whole query can use, even before it is given."""
    aliases_in_on: bool = False
    outer_names_beat_aliases: bool = False
    """Whether a name from an enclosing query wins over an alias in QUALIFY and in an aggregate of HAVING."""
    local_qualifier: bool = False
    """Whether `local.x` means the alias `x`."""
    alias_qualifier: bool = False
    """Whether `alias.x` means the alias `x`."""
    groups_by_default_names: bool = False
    """Whether GROUP BY can use the name that the engine gives to a column without an alias."""

    # What expressions mean.
    arrow: Literal["lambda", "json", "either"] = "lambda"
    """What `x -> y` is as an argument."""
    method_calls: Literal["none", "any function", "built-in types", "object types"] = "none"
    """When `x.f()` calls `f` on the value `x`, and not a function in the schema `x`."""
    unknown_quoted_names_are_strings: bool = False
    column_sets: bool = False
    """Whether COLUMNS() repeats a select item."""
    dollar_positions: bool = False
    """Whether `$2` is the second column."""
    date_units_are_values: bool = False
    """Whether a bare word as the unit of `date_trunc` is a column."""
    list_is_aggregate: bool = False
    scalar_min_max: bool = False
    """Whether `min` and `max` take several arguments, and are then no aggregates."""
    regexp_matches_gives_rows: bool = False
    values_function: bool = False
    """Whether `VALUES(x)` is the value that an upsert tried to insert."""
    equals_names_options: bool = False
    """Whether `header = true` names an option of a table function."""
    query_functions: bool = False
    """Whether `query` and `query_table` read tables that are named in a string."""

    # The names that the engine gives to columns.
    default_names: Literal["position", "text", "text or string", "lower text", "counter", "duckdb", "postgres"] = (
        "position"
    )
    """How it names a select item that has no alias. See `lineage/resolve/column_names.py`."""
    cast_keeps_name: bool = False
    """Whether the cast of a column has the column's name."""
    keeps_source_case: bool = False
    """Whether a column that is only referred to keeps the letter case that its table gives it."""
    numbers_repeated_names: bool = False
    """Whether a subquery's columns of one name become `a`, `a_1`, `a_2`."""
    values_columns: tuple[str, int] = ("column", 1)
    """The stem of the names that VALUES gives, and the first number."""
    function_columns: dict[str, tuple[str, ...]] = {}
    """The columns of table functions, where they are not the usual ones."""
    scalar_table_functions: bool = False
    """Whether a function of one column in FROM goes by its alias, and UNNEST gives a column for each argument."""
    select_unnest_spreads_structs: bool = False
    from_unnest_spreads_structs: bool = False
    generators_in_select: bool = False
    """Whether `explode` and its kin give several columns in a select list."""
    pivot_takes_whole_join: bool = False
    """Whether a PIVOT after a join that has no condition applies to the join, and not to its last table."""
    pivot_names: Literal["parser's", "joined", "no leading digit"] = "parser's"
    unpivot_values_first: bool = False
    merge_star_takes_source: bool = False
    """Whether MERGE's `INSERT *` writes every column of the source, and not only those that the target has."""

    def key(self, identifier: exp.Expr) -> str:
        """Return a column's or alias's name in the form in which this dialect compares it."""
        text: str = identifier.name
        if self.column_case == "ignored":
            return text.lower()
        if self.column_case == "kept" or identifier.args.get("quoted"):
            return text
        return text.upper() if self.column_case == "upper" else text.lower()

    def key_of_text(self, name: str) -> str:
        """Return the `key` of a name from outside the SQL, where lower case means that it needs no quotes."""
        if self.column_case == "ignored":
            return name.lower()
        return name.upper() if self.column_case == "upper" and name.islower() else name

    @property
    def folds_case(self) -> bool:
        """Whether unquoted names are folded to one case, so that a quoted name in another case is another name."""
        return self.case in ("lower", "upper")

    def folded(self, name: str) -> str:
        """Return the name that an unquoted name stands for."""
        return name.lower() if self.case == "lower" else name.upper() if self.case == "upper" else name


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
