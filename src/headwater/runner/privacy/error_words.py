"""The words that engines and Python write errors in. Near personal data, an error shows no others but names."""

from __future__ import annotations

_TYPES = """
    array bigint binary bit blob bool boolean bytea bytes char character date datetime decimal dict double float float4
    float8 float32 float64 hugeint int int2 int4 int8 int16 int32 int64 int128 integer interval json jsonb list map
    nonetype null numeric precision real smallint str string struct text time timestamp timestamptz tinyint tuple
    ubigint uint8 uint16 uint32 uint64 uinteger uuid varchar variant varying with without zone pkey idx key fkey
"""
_PROSE = """
    a aborted about accept access add added addition affect after against aggregate alias all allocate allowed already
    also alter ambiguous an and another any appear are argument arguments as assertion at attribute avro bad base be
    because been before being between binder bindings bounds busy but by byte call callable called can canceling
    cancelled candidate candidates cannot cast casting casts catalog check clause closed codec column columns command
    compare compatible concatenate conflict connection constraint contain contains conversion convert converted
    converting copy correct could create created csv current data database deadlock decode default defined definition
    delete delimiter denied depend dependent depends destination detail detected did different digits direct disk
    divide division do does doesn drop due duplicate duplicated during each either element elements empty encode
    encoding end entry error evaluate exceed exceeded exceeds exception execute exist existing exists expected
    expecting explicit expression extra fail failed failing fails failure false few field fields file find first fit
    for foreign format found frame from full function gave given got group has have header here hint hold identifier
    if illegal implemented import in incompatible inconsistent incorrect index indices infinite input insert inside
    instead internal into invalid is it item items iterable its keys keyword large least left length less level limit
    line literal lock logarithm long lost malformed many match matches maximum mean meant memory message might mismatch
    missing mode model module more multiple multiplication must name named near need negative no none not number
    numbers object objects of offset on one only open operand operation operator option or order other out outside
    overflow owner pandas parameter parquet parse parser parsing part partition pattern per perhaps permission please
    polars position positional possible present primary privilege privileges query range read recognized record
    reference referenced references regular relation request required requires result return returned rewrite root
    round row rows s scalar scale schema second select sequence server set should size small some source space specified
    specifier square statement stream subquery subscriptable subtraction such support supported syntax t table tables
    take takes target than that the there this timeout to token too transaction tried true truncated try type types
    unable undefined unexpected unique unknown unpack unrecognized unsupported unterminated update use used user using
    valid value values view violated violates violation was were when where which while whole within would write wrong
    you zero arrow absolute subscript side postgres duckdb
"""
TYPE_WORDS = frozenset(_TYPES.split())
"""These are shown between quotes too."""
ERROR_WORDS = frozenset(_PROSE.split())
