"""What can differ between SQL dialects. Each fact's default is what standard SQL does."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from msgspec import Struct

if TYPE_CHECKING:
    from sqlglot import exp

LetterCase = Literal["lower", "upper", "ignored", "kept"]
"""How names compare: unquoted ones fold to lower or upper case, or case never counts, or it always does."""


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
    sees_aliases: frozenset[str] = frozenset({"group", "having", "qualify", "order"})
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
