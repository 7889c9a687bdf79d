"""Keeps the values of `pii` columns out of errors, which go to logs, to the state and to OpenLineage.

An engine or a Python library may quote a row anywhere in its message. So where personal data is near, such a message
keeps only the words that are known not to be data: the project's names, and the words that errors are made of.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from headwater.engines.protocol import ConnectionLostError, EngineError
from headwater.errors import HeadwaterError, Problem
from headwater.graph.graph import Graph, reachable
from headwater.runner.privacy.error_words import ERROR_WORDS, TYPE_WORDS
from headwater.sql.text import SqlError
from headwater.sql.tokens.lexer import blank_strings_and_comments

HIDDEN = "<pii>"

_WORD = re.compile(r"[^\W_]+")
_PYTHON_STRING = re.compile(r"""(['"]).*?\1""")
_PARTS = re.compile(
    r"(?P<row>(?<=\)=\().*(?=\))|(?<=contains \().*(?=\)))"
    r"""|(?<!\w)(?P<quoted>'[^']*'|"[^"]*"|`[^`]*`)(?!\w)"""
    r"|(?P<type>\b(?:varying|character|varchar|char|decimal|numeric|number)\(\d+(?:, ?\d+)?\)|\bbase 10\b)"
    r"|<pii>|[^\s(),:;]+",
    re.IGNORECASE | re.DOTALL,
)
_HIDDEN_RUN = re.compile(rf"{HIDDEN}(?:[\s(),:;]+{HIDDEN})+")


class Privacy:
    """Knows which columns carry `pii`. It walks the whole project, so it is made only for an error."""

    def __init__(self, project: Graph) -> None:
        from headwater.graph.tags import carriers

        self._nodes = project.nodes
        self._carried = {
            table: {name.lower() for name in names} for table, names in carriers(project, "pii").items() if names
        }

    def touches(self, tables: Iterable[str]) -> bool:
        """Whether reading these tables reads personal data, also behind a view that does not show it."""
        return not self._carried.keys().isdisjoint(reachable(tables, self._behind))

    def hides(self, table: str, column: str) -> bool:
        """Whether a column may hold personal data. In a table that has any, one that lineage does not know may."""
        carried = self._carried.get(table)
        if not carried:
            return False
        return column == "*" or column.lower() in carried or self._nodes[table].column(column) is None

    def _behind(self, table: str) -> Sequence[str]:
        node = self._nodes.get(table)
        return node.parents if node and node.materialized in ("view", "ephemeral", "function") else ()


def without_pii(
    problems: Sequence[Problem], failure: BaseException, project: Graph, model: str | None = None
) -> tuple[Problem, ...]:
    """Return the problems without the values that they quote from `failure`, or from the exceptions that led to it.

    `model` is the one whose work failed. Without one, the tables are those that a failed statement may name.
    """
    causes = list(_foreign_causes(failure))
    if node := project.nodes.get(model or ""):
        tables = [node.name, *node.parents, *node.checked_against, *(name for _, name in node.bindings)]
    else:
        sent = " ".join(cause.sql for cause in causes if isinstance(cause, EngineError)).lower()
        tables = [name for name in project.nodes if name.rpartition(".")[2].lower() in sent]
    if not causes or not Privacy(project).touches(tables):
        return tuple(problems)
    names = _names(project, tables, causes)
    texts = sorted({text for cause in causes for text in _texts(cause) if text.strip()}, key=len, reverse=True)

    def cleaned(text: str) -> str:
        for quoted in texts:
            before, found, after = text.rpartition(quoted)
            text = f"{before}{_known_words(quoted, names)}{after}" if found else text
        return text

    return tuple(
        replace(each, message=cleaned(each.message), hint=each.hint and cleaned(each.hint)) for each in problems
    )


def _foreign_causes(failure: BaseException | None) -> Iterator[BaseException]:
    """Yield the exceptions in the chain whose text Headwater did not write. `from None` leaves the chain whole."""
    while failure is not None and not isinstance(failure, ConnectionLostError):
        if not isinstance(failure, HeadwaterError | SqlError):
            yield failure
        failure = failure.__cause__ or failure.__context__


def _texts(cause: BaseException) -> list[str]:
    said = [cause.message, cause.hint or ""] if isinstance(cause, EngineError) else [str(cause)]
    return [*said, said[0].partition("\n")[0]]


def _names(project: Graph, tables: Iterable[str], causes: Iterable[BaseException]) -> set[str]:
    """Return the words of the tables' names, columns and code, in lower case. Those in strings may be data."""
    texts = [blank_strings_and_comments(cause.sql) for cause in causes if isinstance(cause, EngineError)]
    for node in filter(None, map(project.nodes.get, tables)):
        texts += [node.name, *(column.name for column in node.columns)]
        if node.model and node.model.language == "python":
            texts.append(_PYTHON_STRING.sub("", node.model.text))
    return {word for text in texts for word in _WORD.findall(text.lower()) if not word.isdecimal()}


def _known_words(text: str, names: set[str]) -> str:
    def shown(part: re.Match[str]) -> str:
        if part["type"] or part[0] == HIDDEN:
            return part[0]
        words = set(_WORD.findall(part[0].lower())) - names - TYPE_WORDS
        if part["row"] is None and "@" not in part[0] and not (words if part["quoted"] else words - ERROR_WORDS):
            return part[0]
        return HIDDEN

    return _HIDDEN_RUN.sub(HIDDEN, _PARTS.sub(shown, text))
