"""What is known of functions and keywords beyond sqlglot's own classes. Names are in lower case."""

from __future__ import annotations

from sqlglot import exp

from headwater.lineage.resolve.resolved import UNSTABLE, VOLATILE
from headwater.sql.dialects import words
from headwater.sql.dialects.facts import DialectFacts
from headwater.sql.effects.volatile_functions import (
    CHANCE_FUNCTIONS,
    CLOCK_BY_ARGUMENT_COUNT,
    CLOCK_FUNCTIONS,
    CLOCK_KEYWORDS,
    is_clock_string,
)

NAVIGATION = frozenset(
    {exp.Lag, exp.Lead, exp.FirstValue, exp.LastValue, exp.NthValue, exp.Ntile, exp.RowNumber}
    | {exp.Rank, exp.DenseRank, exp.PercentRank, exp.CumeDist}
)
NAVIGATION_NAMES = words(
    "rank_dense fill laginframe leadinframe conditional_change_event conditional_true_event row_number rank "
    "dense_rank percent_rank cume_dist ntile lag lead first_value last_value nth_value"
)
NOT_AGGREGATES = NAVIGATION | {exp.Grouping, exp.GroupingId, exp.RegrValx, exp.RegrValy}
ORDERED_SET = (exp.PercentileCont, exp.PercentileDisc, exp.Mode, exp.Median)
"""Under WITHIN GROUP, these aggregate what they order by."""
ORDER_DEPENDENT = frozenset(
    {exp.AnyValue, exp.First, exp.Last, exp.ArrayAgg, exp.ArrayConcatAgg, exp.ArrayUniqueAgg, exp.ArrayUnionAgg}
    | {exp.GroupConcat, exp.JSONArrayAgg, exp.JSONObjectAgg, exp.JSONBObjectAgg, exp.List}
    | NAVIGATION - {exp.Rank, exp.DenseRank, exp.PercentRank, exp.CumeDist}
)
_ORDER_DEPENDENT_AGGREGATES = words(
    "arbitrary any anylast anyheavy list listagg string_agg json_agg jsonb_agg json_agg_strict jsonb_agg_strict "
    "json_group_array json_group_object json_arrayagg json_objectagg xmlagg grouparray groupuniqarray collect "
    "collect_list collect_set map_agg multimap_agg set_agg wm_concat reservoir_quantile variant_group_object"
)
ORDER_DEPENDENT_NAMES = _ORDER_DEPENDENT_AGGREGATES | words("fill laginframe leadinframe row_number lag lead ntile")
AGGREGATE_NAMES = _ORDER_DEPENDENT_AGGREGATES | words(
    "arg_max_null arg_max_nulls_last arg_min_null arg_min_nulls_last bitstring_agg combine_aggr count_star "
    "decimal_average entropy favg fsum histogram histogram_exact kahan_sum kurtosis_pop lttb mad mean product sem "
    "sum_no_overflow sumkahan geomean geometric_mean wavg weighted_avg json_group_structure every some total "
    "range_agg range_intersect_agg bit_and bit_or bit_xor bool_and bool_or std stdev stdevp var varp checksum_agg "
    "count_big checksum map_union numeric_histogram approx_set approx_most_frequent reduce_agg bitwise_and_agg "
    "bitwise_or_agg try_sum try_avg histogram_numeric count_min_sketch hll_sketch_agg hll_union_agg percentile "
    "percentile_approx approx_percentile approx_top_count st_union_agg st_extent st_collect_agg stats_mode skew "
    "json_object_agg jsonb_object_agg json_object_agg_strict jsonb_object_agg_strict json_object_agg_unique "
    "jsonb_object_agg_unique json_object_agg_unique_strict jsonb_object_agg_unique_strict"
)
_PARSED_AGGREGATES = frozenset(
    name.lower()
    for kind in exp.ALL_FUNCTIONS
    if issubclass(kind, exp.AggFunc) and kind not in NOT_AGGREGATES
    for name in kind.sql_names()
)
METHOD_AGGREGATES = words("sum avg min max count median mode first last any_value array_agg stddev arg_max arg_min")
"""sqlglot does not recognise a function that is called as in `amount.sum()`."""
TSQL_METHODS = words(
    "value query exist nodes tostring getlevel getancestor isdescendantof stdistance stintersects starea stastext "
    "stcontains stbuffer stlength"
)
SET_RETURNING = (exp.Explode, exp.Unnest, exp.ExplodingGenerateSeries, exp.Inline, exp.Stack)
SET_RETURNING_NAMES = words(
    "unnest unlist arrayjoin inline_outer explode_outer posexplode_outer generate_subscripts regexp_split_to_table "
    "string_to_table json_array_elements json_array_elements_text jsonb_array_elements jsonb_array_elements_text "
    "json_each json_each_text jsonb_each jsonb_each_text json_object_keys jsonb_object_keys jsonb_path_query "
    "json_populate_recordset jsonb_populate_recordset json_to_recordset jsonb_to_recordset skeys svals each "
    "generate_series explode posexplode inline stack aclexplode jsonb_path_query_tz ts_debug ts_parse ts_stat "
    "ts_token_type pg_options_to_table pg_get_keywords pg_ls_dir pg_listening_channels pg_partition_tree "
    "pg_partition_ancestors pg_snapshot_xip txid_snapshot_xip pg_timezone_names pg_timezone_abbrevs variant_explode "
    "variant_explode_outer"
)
DATE_PARTS = frozenset(
    form
    for part in words(
        "millennium century decade year isoyear quarter month week isoweek day dayofweek dayofyear weekday date "
        "time datetime hour minute second millisecond microsecond nanosecond epoch dow doy isodow yy yyyy qq mm "
        "wk ww dd dy dw hh mi ss ms mcs ns iso_week monday tuesday wednesday thursday friday saturday sunday"
    )
    for form in (part, part + "s")
)
KEYWORD_VALUES = {
    **dict.fromkeys(CLOCK_KEYWORDS, UNSTABLE),
    **dict.fromkeys(words("rownum"), VOLATILE),
    **dict.fromkeys(
        words(
            "current_user session_user system_user current_role current_schema current_catalog current_database "
            "current_path dbtimezone sessiontimezone default connect_by_isleaf connect_by_iscycle grouping__id"
        ),
        0,
    ),
}
"""Words that sqlglot may take for a column, with their flags."""
COMMON_KEYWORD_VALUES = words("user uid level nfc nfd nfkc nfkd")
"""The same, but as often a real column's name."""

_VOLATILE_NODES = (
    *(exp.Rand, exp.Randn, exp.Randstr, exp.Uuid, exp.NextValueFor, exp.TableSample),
    *(exp.Seq1, exp.Seq2, exp.Seq4, exp.Seq8, exp.CurrentSession, exp.CurrentStatement, exp.CurrentTransaction),
)
_CLOCK_NODES = (
    *(exp.CurrentDate, exp.CurrentDatetime, exp.CurrentTime, exp.CurrentTimestamp, exp.CurrentTimestampLTZ),
    *(exp.Localtime, exp.Localtimestamp, exp.Systimestamp, exp.UtcDate, exp.UtcTime, exp.UtcTimestamp),
)
_FLAGS_BY_TYPE: dict[type, int] = {**dict.fromkeys(_VOLATILE_NODES, VOLATILE), **dict.fromkeys(_CLOCK_NODES, UNSTABLE)}
_CLOCK_WITHOUT_ARGUMENT = (exp.Date, exp.Time, exp.Datetime, exp.StrToUnix)
MAY_BE_UNSTABLE = frozenset({*_FLAGS_BY_TYPE, *_CLOCK_WITHOUT_ARGUMENT, exp.Literal, exp.Anonymous})
"""The only types of node for which `instability` is not zero."""
_TIME_WORDS = ("date", "time", "julian", "epoch", "tsords")


def name_of(call: exp.Expr) -> str:
    """Return a function's name. For one that sqlglot knows, that is sqlglot's name for it."""
    if isinstance(call, exp.Anonymous | exp.AnonymousAggFunc):
        return call.name.lower()
    return call.sql_name().lower() if isinstance(call, exp.Func) else call.key


def cast_type_name(cast: exp.Cast) -> str:
    """Return sqlglot's name for the type of a cast. It keeps some, such as Postgres's OID, as plain text."""
    kind = cast.to.this
    return kind if isinstance(kind, str) else str(kind.name)


def is_about_time(node: exp.Expr | None) -> bool:
    """Tell whether `node` is a call or cast that takes or gives a date or time."""
    if not isinstance(node, exp.Func):
        return False
    name = cast_type_name(node).lower() if isinstance(node, exp.Cast) else name_of(node).replace("_", "")
    return any(word in name for word in _TIME_WORDS)


def instability(node: exp.Expr) -> int:
    """Return the flags that this node, apart from its children, gives a value: VOLATILE, READS_CLOCK or none."""
    kind = type(node)
    if kind is exp.Literal:
        return UNSTABLE if is_clock_string(node.name) and _is_read_as_time(node) else 0
    if kind is exp.Anonymous:
        name, count = node.name.lower(), len(node.expressions)
        if name in CLOCK_FUNCTIONS or CLOCK_BY_ARGUMENT_COUNT.get(name) == count:
            return UNSTABLE
        in_random_package = isinstance(node.parent, exp.Dot) and node.parent.this.name.lower() == "dbms_random"
        return VOLATILE if name in CHANCE_FUNCTIONS or in_random_package else 0
    if kind in _CLOCK_WITHOUT_ARGUMENT and not node.this:
        return UNSTABLE
    return _FLAGS_BY_TYPE.get(kind, 0)


def _is_read_as_time(literal: exp.Expr) -> bool:
    """Tell whether a string is read as a time: in a cast, in a date function, or in a comparison by order."""
    return isinstance(literal.parent, exp.GT | exp.GTE | exp.LT | exp.LTE | exp.Between) or is_about_time(
        literal.parent
    )


def is_aggregate(call: exp.Expr, dialect: DialectFacts) -> bool:
    """Tell whether a call aggregates rows."""
    kind = type(call)
    if kind is exp.Anonymous:
        marked_as_one = any(type(argument) in (exp.Distinct, exp.Order) for argument in call.expressions)
        name = call.name.lower()
        # After a schema, as in `pg_catalog.sum(x)`, sqlglot recognises no function.
        is_qualified = isinstance(call.parent, exp.Dot) and name in _PARSED_AGGREGATES
        return marked_as_one or is_qualified or name in AGGREGATE_NAMES
    if kind is exp.List:
        return dialect.list_is_aggregate
    if kind in (exp.Max, exp.Min) and call.expressions and dialect.scalar_min_max:
        return False
    return isinstance(call, exp.AggFunc) and kind not in NOT_AGGREGATES


def navigates(call: exp.Expr) -> bool:
    """Tell whether a window function picks or numbers rows, and does not aggregate them."""
    return type(call) in NAVIGATION or name_of(call) in NAVIGATION_NAMES


def needs_order(call: exp.Expr, window: exp.Expr | None) -> bool:
    """Tell whether a call's result depends on the order of rows."""
    frame = window.args.get("spec") if window else None
    if frame and str(frame.args.get("kind")).lower() == "rows":
        return True
    depends = type(call) in ORDER_DEPENDENT or name_of(call) in ORDER_DEPENDENT_NAMES
    inner = [part.this if type(part) is exp.Limit else part for part in call.iter_expressions()]
    return depends and not any(type(part) is exp.Order for part in inner)
