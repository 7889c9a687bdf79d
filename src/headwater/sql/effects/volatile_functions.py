"""The functions and words that read the clock, chance or files. Lineage and the search of unparsed SQL share them."""

from __future__ import annotations

import re

from headwater.sql.word_scan import Words, scan


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


CLOCK_KEYWORDS = words(
    "sysdate systimestamp current_date current_time current_timestamp current_datetime localtime localtimestamp "
    "utc_date utc_time utc_timestamp"
)
"""These need no brackets."""
CLOCK_FUNCTIONS = CLOCK_KEYWORDS | words(
    "now today curdate now64 yesterday getdate getutcdate sysdatetime sysutcdatetime sysdatetimeoffset curtime "
    "clock_timestamp statement_timestamp transaction_timestamp timeofday get_current_time get_current_timestamp "
    "current_localtime current_localtimestamp current_timestamp_ltz utctimestamp nowinblock ago "
    "pg_postmaster_start_time pg_conf_load_time"
)
CLOCK_BY_ARGUMENT_COUNT = {**dict.fromkeys(words("unix_timestamp unixepoch julianday date time datetime"), 0), "age": 1}
"""These read the clock only when they have that many arguments."""
CHANCE_FUNCTIONS = words(
    "random rand rand32 rand64 randn randstr randcanonical randuniform randnormal random_normal uuid uuidv4 uuidv7 "
    "uuid_short uuid_string gen_random_uuid gen_random_bytes gen_salt uuid_generate_v1 uuid_generate_v1mc "
    "uuid_generate_v4 generateuuidv4 generateuuidv7 generate_uuid newid newsequentialid sys_guid randomblob "
    "random_bytes crypt_gen_random nextval currval lastval setval last_insert_id monotonically_increasing_id "
    "spark_partition_id shuffle array_shuffle array_sample arrayshuffle txid_current pg_current_xact_id "
    "pg_backend_pid current_query current_query_id current_transaction_id current_connection_id connection_id "
    "getvariable getenv current_setting rownumberinallblocks seq1 seq2 seq4 seq8"
)

READS_CLOCK_STRINGS = words("postgres redshift spark databricks")
"""The dialects in which a string such as `'now'` can be a time."""

_CLOCK_STRING = re.compile(
    r"\s*(?:now(?:\(\))?|(?:[\d:.]+\s+)?(?:today|tomorrow|yesterday)(?:\s+(?:\d+:[\d:.]+\s*\S*|allballs))?)\s*", re.I
)
_FILE_FUNCTION = re.compile(r"read_\w+|sniff_csv|\w+_scan|glob|st_read\w*|pg_read_\w*file|pg_ls_dir|lo_get")
_FILE_NAME = re.compile(r"\b(?:from|join)\s+['\"][^'\"]*\.(?:csv|tsv|parquet|\w*json\w?|xlsx)[^'\"]*['\"]", re.I)


def is_clock_string(text: str) -> bool:
    """Whether an engine that reads this string as a time takes it from the clock, as Postgres does `'now'`."""
    return bool(_CLOCK_STRING.fullmatch(text))


def mentions_clock(sql: str, found: Words | None = None) -> bool:
    """Whether SQL that is not parsed calls the clock. Unless its scan is given, SQL in its strings counts too."""
    found = found or scan(sql, "", into_strings=True)
    called = {name[-1] for name in found.calls}
    return bool(called & CLOCK_FUNCTIONS or found.bare & CLOCK_KEYWORDS) or any(
        CLOCK_BY_ARGUMENT_COUNT[name] in _argument_counts(name, sql) for name in called & CLOCK_BY_ARGUMENT_COUNT.keys()
    )


def mentions_chance(found: Words) -> bool:
    return any(name[-1] in CHANCE_FUNCTIONS for name in found.calls) or "tablesample" in found.bare


def mentions_files(sql: str, found: Words) -> bool:
    return any(_FILE_FUNCTION.fullmatch(name[-1]) for name in found.calls) or bool(_FILE_NAME.search(sql))


def _argument_counts(function: str, sql: str) -> set[int]:
    counts = set()
    for call in re.finditer(rf"\b{function}\s*\(\s*", sql, re.I):
        depth, count = 1, int(not sql.startswith(")", call.end()))
        for mark in re.finditer(r"'[^']*'|[(),]", sql[call.end() :]):
            depth += {"(": 1, ")": -1}.get(mark[0], 0)
            count += mark[0] == "," and depth == 1
            if not depth:
                break
        counts.add(count)
    return counts
