"""For every built-in check, a use that passes on `main.sample` and one that fails, worked out on paper."""

SAMPLE = """
select id, code, amount, cast(part as integer) as part, cast(absent as integer) as absent, email, url, uuid, method,
    cast(day as date) as day, 7 as seven, blank, 2 * id as ends
from (values
    (1, 'a', 10, 90, null, 'a@b.nl', 'https://a.nl/x', '123e4567-e89b-12d3-a456-426614174000', 'GET', '2024-01-01', ''),
    (2, 'a', 20, 80, null, null, null, null, null, '2024-01-02', ' '),
    (3, 'it''s', 30, 70, null, null, null, null, null, '2024-01-03', 'x'),
    (4, null, 100, null, null, null, null, null, null, '2024-01-05', 'x')
) as v (id, code, amount, part, absent, email, url, uuid, method, day, blank)
"""
COLUMNS = "id, code, amount, part, absent, email, url, uuid, method, day, seven, blank, ends"
OTHERS = {
    "copy": SAMPLE,
    "shorter": f"select * from ({SAMPLE}) as s where id < 4",
    "longer": f"select * from ({SAMPLE}) as s union all select * from ({SAMPLE}) as s",
}
NOW = "2024-01-06T00:00:00"

# name: (arguments that pass, arguments that fail, the number of failing rows)
CASES = {
    "not_null": ("column: id", "column: code", 1),
    "is_null": ("column: absent", "column: code", 3),
    "accepted_values": ('column: code, values: [a, "it\'s"]', "column: code, values: [a, 1]", 1),
    "not_accepted_values": ("column: code, values: [\"') or ('1'='1\"]", "column: code, values: [a]", 2),
    "between": ("column: part, min: 70, max: 90", "column: part, min: 70, max: 90, inclusive: false", 2),
    "matches": (r"column: code, pattern: ['^a\b', '''']", "column: code, pattern: [t, s], match_on: all", 2),
    "not_matches": (r"column: code, pattern: '\d'", "column: amount, pattern: ['^1', '^2']", 3),
    "like": ("column: code, like: [a, '%''_']", r"column: code, like: ['\_']", 3),
    "not_like": ("column: code, like: 'b%'", "column: code, like: _", 2),
    "length": ("column: code, min: 1, max: 4", "column: code, equals: 1", 1),
    "not_empty_string": ("column: code", "column: blank", 2),
    "valid_email": ("column: email", "column: url", 1),
    "valid_url": ("column: url", "column: email", 1),
    "valid_uuid": ("column: uuid", "column: code", 3),
    "valid_http_method": ("column: method", "column: code", 3),
    "expression": ("sql: part > 0 -- a remark", "sql: [part > 70, id > 1]", 2),
    "columns_equal": ("column_a: part, column_b: part", "column_a: part, column_b: absent", 3),
    "greater_than": ("column_a: part, column_b: amount", "column_a: id, column_b: id", 4),
    "accepted_pairs": (
        'column_a: code, column_b: seven, pairs: [[a, 7], ["it\'s", 7]]',
        'column_a: code, column_b: id, pairs: [[a, 1], ["it\'s", 2]]',
        2,
    ),
    "distinct_in_row": ("columns: [id, amount, part]", "columns: [id, amount, id]", 4),
    "columns_sum": ("columns: [amount, part], total: 100", "columns: [amount, id], total: 11", 3),
    "unique": ("columns: [absent]", "columns: [absent, code]", 2),
    "primary_key": ("columns: [id, seven]", "columns: [code, seven]", 3),
    "row_count": ("equals: 4", "more_than: 4", None),
    "at_least_one": ("column: email", "column: absent", None),
    "not_constant": ("column: code", "column: email", None),
    "not_null_proportion": ("column: code, min: 0.75", "column: code, min: 0.76", None),
    "distinct_count": ("column: code, equals: 2", "column: code, min: 3", None),
    "distinct_proportion": ("column: code, min: 0.66, max: 0.67", "column: code, min: 0.7", None),
    "contains_values": ("column: code, values: [a]", "column: code, values: [a, b]", None),
    "exact_values": ('column: code, values: [a, "it\'s"]', "column: code, values: [a]", None),
    "most_common": ("column: id, values: [1], ties_okay: true", "column: id, values: [1]", None),
    "min_between": ("column: day, min: 2024-01-01", "column: amount, min: 11", None),
    "max_between": ("column: amount, max: 100", "column: amount, max: 99", None),
    "sum_between": ("column: amount, min: 160, max: 160", "column: amount, max: 159", None),
    "mean_between": ("column: part, min: 80, max: 80", "column: id, max: 2", None),
    "median_between": ("column: id, min: 2.5, max: 2.5", "column: amount, min: 26", None),
    "stddev_between": ("column: part, min: 9.99, max: 10.01", "column: part, max: 9", None),
    "quantiles_between": (
        "column: amount, quantiles: [0, 25, 100], lowers: [10, 17.5, 100], uppers: [10, 17.5, 100]",
        "column: amount, quantiles: [0, 25, 100], lowers: [10, 17.5, 0], uppers: [10, 17.5, 99]",
        None,
    ),
    # The mean is 40 and the deviation 40.82, so 100 is 1.47 away.
    "z_score": ("column: amount, threshold: 1.48", "column: amount, threshold: 1.46", 1),
    # 2/3 ln(4/3) + 1/3 ln(2/3) = 0.0566
    "distribution": (
        'column: code, distribution: {a: 0.5, "it\'s": 0.5}, threshold: 0.057',
        'column: code, distribution: {a: 0.5, "it\'s": 0.5}, threshold: 0.056',
        None,
    ),
    "kl_divergence": (
        "column_a: id, column_b: id, threshold: 0.001",
        "column_a: id, column_b: ends, threshold: 9",
        None,
    ),
    # Three rows, in which id decides code: 3 * (2 - 1).
    "chi_square": (
        "column_a: code, column_b: id, critical_value: 2.99",
        "column_a: code, column_b: id, critical_value: 3.01",
        None,
    ),
    "recency": ("column: day, datepart: day, interval: 1", "column: day, within: 23h", None),
    "sequential_values": ("column: ends, interval: 2", "column: day, datepart: day", 1),
    "mutually_exclusive_ranges": (
        "lower_column: id, upper_column: ends, partition_by: [id]",
        "lower_column: id, upper_column: ends",
        2,
    ),
    "relationships": ("column: code, to: shorter.code", "column: id, to: main.copy, field: id, to_where: id > 2", 2),
    "equal_rowcount": ("to: copy", "to: shorter", None),
    "fewer_rows_than": ("to: longer", "to: copy", None),
    "equality": ("to: copy, precision: 2", "to: longer, exclude_columns: [id]", 4),
    "cardinality_equality": ("column: code, to: main.copy.code", "column: code, to: shorter", 1),
    "has_column": ("name: ID", "name: idd", None),
    "has_type": ("column: code, type: [int, text]", "column: part, type: bigint", None),
    "column_count": ("equals: 13", "max: 12", None),
    "has_columns": (
        f"names: [ends, {COLUMNS.removesuffix(', ends')}]",
        f"names: [ends, {COLUMNS.removesuffix(', ends')}], ordered: true",
        None,
    ),
}

# Starlake's 48, in its own spelling, each with the status that it has on the sample.
STARLAKE = """
pass expect_column_values_to_not_be_null: {table: sl_this, column: id}
pass expect_column_values_to_be_null: {column: email, mostly: 0.75}
fail expect_column_values_to_be_in_set: {column: code, values: [a]}
pass expect_column_values_to_not_be_in_set: {column: code, values: [b]}
fail expect_column_values_to_match_regex: {column: code, regex: '.'}
pass expect_column_values_to_match_regex: {column: code, regex: '.', mostly: 75}
pass expect_column_values_to_match_regex_list: {column: code, patterns: [a, t]}
fail expect_column_values_to_not_match_regex: {column: code, pattern: t}
pass expect_column_values_to_not_match_regex_list: {column: code, patterns: [x, y]}
pass expect_column_values_to_match_like_pattern: {column: code, pattern: '%'}
fail expect_column_values_to_match_like_pattern_list: {column: code, patterns: [a, 'i%'], match_on: all}
fail expect_column_values_to_not_match_like_pattern: {column: code, pattern: a}
pass expect_column_values_to_not_match_like_pattern_list: {column: code, patterns: [a], mostly: 0.5}
pass expect_column_value_lengths_to_equal: {column: method, length: 3}
pass expect_column_value_lengths_to_be_between: {column: code, lower: 1, upper: 4}
fail expect_column_pair_values_to_be_equal: {column_a: id, column_b: ends}
fail expect_column_pair_values_to_be_in_set: {column_a: id, column_b: ends, pairs: [[1, 2]]}
pass expect_column_most_common_value_to_be_in_set: {column: code, values: [a], ties_okay: false}
pass expect_table_row_count_to_equal: {count: 4}
fail expect_table_row_count_to_be_between: {lower: 5, upper: 6}
pass expect_table_row_count_to_equal_other_table: {table1: sl_this, table2: main.copy}
pass expect_column_to_exist: {column: id}
pass expect_column_values_to_be_of_type: {column: day, type: DATE}
fail expect_column_values_to_be_in_type_list: {column: day, types: [text, integer]}
pass expect_table_column_count_to_equal: {count: 13}
fail expect_table_column_count_to_be_between: {min: 1, max: 2}
fail expect_table_columns_to_match_set: {columns: [id]}
fail expect_table_columns_to_match_ordered_list: {columns: [[id, 1], [code, 2]]}
pass expect_column_values_to_be_unique: {column: email}
fail expect_compound_columns_to_be_unique: {columns: [email, seven]}
pass expect_select_column_values_to_be_unique_within_record: {columns: [id, ends]}
pass expect_column_unique_value_count_to_be_between: {column: code, lower: 2, upper: 2}
pass expect_column_proportion_of_unique_values_to_be_between: {column: part, lower: 1, upper: 1}
pass expect_column_distinct_values_to_equal_set: {column: seven, values: [7]}
fail expect_column_distinct_values_to_contain_set: {column: seven, values: [7, 8]}
pass expect_column_distinct_values_to_be_in_set: {column: seven, values: [7, 8]}
fail expect_column_values_to_be_between: {column: id, lower: 2, upper: 4}
pass expect_column_min_to_be_between: {column: id, lower: 1, upper: 1}
pass expect_column_max_to_be_between: {column: id, lower: 4, upper: 4}
pass expect_column_mean_to_be_between: {column: id, lower: 2.5, upper: 2.5}
fail expect_column_median_to_be_between: {column: id, lower: 3, upper: 4}
pass expect_column_sum_to_be_between: {column: id, lower: 10, upper: 10}
pass expect_column_stdev_to_be_between: {column: seven, lower: 0, upper: 0}
pass expect_column_quantile_values_to_be_between: {column: id, quantiles: [50], lowers: [2], uppers: [3]}
fail expect_column_value_z_scores_to_be_less_than: {column: id, threshold: 1}
fail expect_column_kl_divergence_to_be_less_than: {column: code, distribution: {a: 1}, threshold: 100}
pass expect_column_pair_values_a_to_be_greater_than_b: {column_a: ends, column_b: id}
pass expect_multicolumn_sum_to_equal: {columns: [amount, part], total: 100}
fail unexpected_rows_expectation: {table1: sample, table2: copy, key: code}
"""
OTHER_TOOLS = """
pass accepted_range: {column_name: id, min_value: 1, max_value: 4}
fail expression_is_true: {expression: id > 1}
pass forall: {criteria: [id > 1], condition: id <> 1}
pass relationships_where: {column: id, to: "ref('shorter')", field: id, from_condition: id < 3, to_condition: id < 3}
fail unique_values: {columns: [email]}
pass unique_combination_of_columns: {combination_of_columns: [id, seven]}
fail number_of_rows: {threshold: 4}
pass not_null_proportion: {column: code, threshold: 0.7}
pass string_length_equal: {column: method, v: 3}
pass mean_in_range: {column: id, min_v: 2, max_v: 3}
pass accepted_values: {column: seven, is_in: [007]}
"""
