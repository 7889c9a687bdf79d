"""The functions and words that read the clock or are random. Lineage and the search of unparsed SQL share them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import pairwise

from headwater.sql.dialects import words
from headwater.sql.tokens.lexer import Token
from headwater.sql.tokens.word_scan import Words, scan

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

_CLOCK_STRING = re.compile(
    r"\s*(?:now(?:\(\))?|(?:[\d:.]+\s+)?(?:today|tomorrow|yesterday)(?:\s+(?:\d+:[\d:.]+\s*\S*|allballs))?)\s*", re.I
)


def is_clock_string(text: str) -> bool:
    """Tell whether an engine that reads this string as a time takes it from the clock, as Postgres does `'now'`."""
    return bool(_CLOCK_STRING.fullmatch(text))


def mentions_clock(sql: str, found: Words | None = None) -> bool:
    """Tell whether SQL that is not parsed calls the clock. Unless its scan is given, SQL in its strings counts too."""
    found = found or scan(sql, "", into_strings=True)
    called = {name[-1] for name in found.calls}
    return bool(called & CLOCK_FUNCTIONS or found.bare & CLOCK_KEYWORDS) or any(
        CLOCK_BY_ARGUMENT_COUNT[name] in _argument_counts(name, found)
        for name in called & CLOCK_BY_ARGUMENT_COUNT.keys()
    )


def mentions_chance(found: Words) -> bool:
    """Tell whether scanned SQL calls a random function or samples a table."""
    return any(name[-1] in CHANCE_FUNCTIONS for name in found.calls) or "tablesample" in found.bare


def _argument_counts(function: str, found: Words) -> Iterator[int]:
    """Yield the number of arguments of each call of the function."""
    for tokens in found.scanned:
        for index, (name, bracket) in enumerate(pairwise(tokens)):
            if bracket.text == "(" and name.word == function:
                yield _count_arguments(tokens[index + 2 :])


def _count_arguments(after_bracket: list[Token]) -> int:
    depth = commas = 0
    for position, token in enumerate(after_bracket):
        depth += (token.text == "(") - (token.text == ")")
        if depth < 0:
            return commas + (position > 0)
        commas += token.text == "," and not depth
    return commas + 1
