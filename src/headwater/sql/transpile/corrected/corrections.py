"""Corrects sqlglot's translation where it would give other values or drop a construct, by a rewrite or a refusal.

A correction is a function of a node and the source dialect. It returns a replacement or None, or raises
`NoTranslationError`. Each `to_ENGINE.py` ends in a table from sqlglot's node types to its corrections.
"""

from __future__ import annotations

from sqlglot import exp

from headwater.sql.dialects import SPARK_FAMILY
from headwater.sql.parsing.parser import dialect_named
from headwater.sql.transpile.corrected.from_spark import FROM_SPARK
from headwater.sql.transpile.corrected.known_calls import require_known, require_users_own
from headwater.sql.transpile.corrected.to_bigquery import TO_BIGQUERY
from headwater.sql.transpile.corrected.to_duckdb import TO_DUCKDB
from headwater.sql.transpile.corrected.to_postgres import TO_POSTGRES
from headwater.sql.transpile.corrected.to_snowflake import TO_SNOWFLAKE
from headwater.sql.transpile.corrected.to_spark import TO_SPARK
from headwater.sql.transpile.refusals import NoTranslationError, refused_at
from headwater.sql.transpile.time_formats import TimeFormats
from headwater.sql.transpile.tree_edits import (
    first_of,
    is_fractional,
    terms_of,
)

_CORRECTIONS = {
    "bigquery": TO_BIGQUERY,
    "snowflake": TO_SNOWFLAKE,
    "spark": TO_SPARK,
    "duckdb": TO_DUCKDB,
    "postgres": TO_POSTGRES,
}


def correct(tree: exp.Expr, sql: str, source: str, target: str) -> exp.Expr:
    """Rewrite the tree of `sql`, children before their parents, so that the target's generator keeps its meaning."""
    corrections = _CORRECTIONS.get(target) or ({} if dialect_named(target).TYPED_DIVISION else {exp.Div: _division})
    corrections = TimeFormats(sql, source, target).corrections() | corrections
    if source in SPARK_FAMILY and target in ("duckdb", "postgres"):
        corrections |= {
            kind: first_of(each, corrections[kind]) if kind in corrections else each
            for kind, each in FROM_SPARK.items()
        }
    holder = exp.Paren(this=tree)
    for node in tree.find_all(exp.Func, exp.Fetch):
        with refused_at(node, target):
            require_known(node, source, target, corrections)
    for node in reversed([node for node in tree.walk() if type(node) in corrections]):
        # A replacement may adopt the node, so its place is noted first.
        parent, key, index = node.parent or holder, node.arg_key or "this", node.index
        with refused_at(node, target):
            replacement = corrections[type(node)](node, source)
        if replacement is not None:
            parent.set(key, replacement, index)
    for call in (each for each in holder.find_all(exp.Anonymous) if "start" in each.meta):
        with refused_at(call, target):
            require_users_own(call, source)
    corrected: exp.Expr = holder.this.pop()
    return corrected


def _division(node: exp.Div, source: str) -> None:
    if dialect_named(source).TYPED_DIVISION and not any(map(is_fractional, terms_of(node))):
        raise NoTranslationError("its `/` keeps the fraction of integers; cast an operand to a type that has one")
