"""Follows a model's calls of user-defined functions to their definitions, and to the tables that those read.

Definitions are scanned and not parsed, so this works on procedural code and on a warm run. It also follows the
built-in functions that take a table's name as text, such as `query_table`.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping

from msgspec import Struct

from headwater.compiler.drafts import ModelDefinition
from headwater.compiler.names import Catalog, TableNames
from headwater.digests import digest
from headwater.project.model import Model
from headwater.records import Externals
from headwater.sql.effects.file_reads import mentions_files
from headwater.sql.effects.user_functions import FunctionListing, UserFunction, created_functions
from headwater.sql.effects.volatile_functions import is_clock_string, mentions_chance, mentions_clock
from headwater.sql.names import FUNCTION, Site
from headwater.sql.tokens.word_scan import Name, Words, scan

_TAKES_SQL = r"query(?:_table)?|json_execute_serialized_sql|(?:query|table|schema|database)_to_xml\w*|ts_stat|dblink\w*"
_CALL_THAT_TAKES_SQL = re.compile(rf"\b(?:{_TAKES_SQL}|crosstab\d?)\s*\(", re.I)
_CALL_THAT_TAKES_A_NAME = re.compile(r"\bidentifier\s*\(", re.I)
_LITERALS = r"(?:\[ )?(?:0 (?:, )?)++(?:\] )?(?:, \w+ )*\)"
_COMPUTED_SQL = re.compile(rf"\b(?:{_TAKES_SQL}|identifier) \( (?!{_LITERALS})(?P<name>\w+(?: \. \w+)* \))?")
"""Over `Token.pattern_word`s: such a call whose argument is not a literal. `name` is set if it is one bare name."""
_MAY_BUILD_SQL = re.compile(rf"\b(?:{_TAKES_SQL}|identifier|execute)\b", re.I)
_CALL_OR_OPERATOR = re.compile(r"[(#@~^&?]|::|[<>=*/+%|!-][<>=%|!]")
_DO_BLOCK = re.compile(r"\bdo\s+[$']", re.I)
_QUALIFIED_CALL = re.compile(r"\.\s*[\"`]?[\w$]+[\"`]?\s*\(")


class _KnownFunction(Struct, frozen=True):
    function: UserFunction
    script: str = ""
    """The script that creates it, if one does."""


class _Findings(Struct):
    """What has been found so far for one model."""

    functions: set[_KnownFunction] = set()
    reads: set[str] = set()
    reasons: set[str] = set()
    volatile: bool = False
    reads_any_table: bool = False
    reads_files: bool = False


class FunctionCalls:
    """Follows calls during one compile. A warehouse is asked once, and only if a model that runs there has a call."""

    def __init__(self, definitions: Mapping[str, ModelDefinition], names: TableNames, catalog: Catalog) -> None:
        self._definitions = definitions
        self._names = names
        self._catalog = catalog
        self._known: dict[Site, tuple[FunctionListing, dict[str, list[_KnownFunction]]]] = {}
        self._scans: dict[str, Words] = {}

    def of(self, definition: ModelDefinition, texts: Iterable[str]) -> Externals:
        """Return what the functions that are called in `texts`, the SQL of this model, add to it."""
        model, sql = definition.model, "\n;\n".join(texts)
        if not _CALL_OR_OPERATOR.search(sql):
            return _NOTHING
        site = self._names.sites(model)[0]
        listing, known = self._at(site)
        passed_to = self._builds_sql(definition)
        takes_sql = _may_take_sql(sql) or bool(passed_to)
        is_python = model.language == "python" and bool(self._names.functions)
        if not (
            known or takes_sql or is_python or (listing.builtin_prefixes is not None and _QUALIFIED_CALL.search(sql))
        ):
            return _NOTHING
        own = [_KnownFunction(each) for hook in definition.hooks for each in created_functions(hook, model.dialect)]
        known = {**known, **_by_name(own)} if own else known
        has_block = bool(_DO_BLOCK.search(sql))
        found, words = _Findings(), scan(sql, model.dialect, into_strings=takes_sql or has_block)
        # The project's own functions are parents, whatever the warehouse has under their names.
        words.calls -= {(*parts[:-1], parts[-1].removesuffix(FUNCTION)) for parts in definition.calls}
        self._follow_calls(sql, words, model, known, found)
        if passed_to:
            found.reads_any_table = True
            found.reasons.add(f"calls {passed_to}, which builds its SQL when it runs")
        if takes_sql:
            found.reads_any_table |= any(not call["name"] for call in _computed_sql_calls(words))
        if found.reads_any_table or any(_CALL_THAT_TAKES_SQL.match(f"{name[-1]}(") for name in words.calls):
            for text in words.strings:
                found.reads.update(self._tables(scan(text, model.dialect), model, ""))
        if model.name in found.reads:
            found.reads.remove(model.name)
            found.reasons.add("calls a function that reads this model")
        if found.reads_any_table and not found.reasons:
            found.reasons.add("reads tables that are named only when it runs")
        functions = sorted(
            (function.function.schema, function.function.name, _stamp(function)) for function in found.functions
        )
        scripts = {function.script for function in found.functions} - {"", model.name}
        return Externals(
            functions=digest(functions) if functions else "",
            reads=tuple(sorted(found.reads | scripts)),
            changes_rows=any(function.function.changes_rows for function in found.functions),
            volatile=found.volatile or bool(found.reasons),
            reads_any_table=found.reads_any_table,
            reads_files=found.reads_files,
            unseen=min(found.reasons, default=""),
        )

    def _builds_sql(self, definition: ModelDefinition) -> str:
        """Return a function of the project that the model calls, and that may read a table which an argument names."""
        for name in (name for parts in definition.calls for name in self._names.functions_meant(parts)):
            if (called := self._definitions.get(name)) and _MAY_BUILD_SQL.search(called.model.sql):
                words = scan(called.model.sql, called.model.dialect)
                if _runs_computed_sql(words):
                    return name
        return ""

    def read_by_view(self, view: str) -> tuple[set[str], bool]:
        """Return the tables that a warehouse's view reads, and whether it may read others. A table reads none."""
        if (sql := self._catalog.view_query(view)) is None:
            return set(), False
        site, address = self._catalog.address(view)
        schema = address.split(".")[-2]
        dialect = self._catalog.dialect(site)
        reader = Model(schema=schema, table="", path="", dialect=dialect)
        found, words = _Findings(), scan(sql, dialect, into_strings=_may_take_sql(sql))
        self._follow_calls(sql, words, reader, self._at(site)[1], found, site)
        blind = not sql or found.reads_any_table or any(_computed_sql_calls(words))
        return found.reads | set(self._tables(words, reader, schema, site)), blind

    def _at(self, site: Site) -> tuple[FunctionListing, dict[str, list[_KnownFunction]]]:
        """Return the functions known at a site. The project's own text stands for one that it creates."""
        if site not in self._known:
            listing, dialect = self._catalog.functions(site), self._catalog.dialect(site)
            created = []
            for name, definition in self._definitions.items():
                is_script = definition.model.settings.materialized == "script"
                if (is_script or definition.hooks) and self._names.sites(definition.model)[0] == site:
                    created += [
                        _KnownFunction(f, name) for f in created_functions(definition.model.sql * is_script, dialect)
                    ]
                    created += [
                        _KnownFunction(f)
                        for hook in definition.hooks
                        for f in created_functions(hook, definition.model.dialect)
                    ]
            made = {(each.function.schema, each.function.name) for each in created}
            listed = (
                _KnownFunction(function)
                for function in listing.functions
                if (function.schema, function.name) not in made
                and not (function.on_path and ("", function.name) in made)
            )
            self._known[site] = listing, _by_name([*listed, *created])
        return self._known[site]

    def _follow_calls(
        self,
        sql: str,
        words: Words,
        model: Model,
        known: Mapping[str, list[_KnownFunction]],
        found: _Findings,
        site: Site | None = None,
    ) -> None:
        site = site or self._names.sites(model)[0]
        prefixes = self._at(site)[0].builtin_prefixes
        operators = [name for name in known if not re.match(r"\w", name)]
        waiting = [(sql, words, "")]
        for text, mentioned, schema in waiting:
            for cast in mentioned.casts:
                named = [each for each in known.get(cast[-1], ()) if each.function.is_type]
                found.functions.update(_meant_by(cast, named, schema, is_complete=False))
            for call in sorted(mentioned.calls | {(name,) for name in operators if name in text}):
                named = [each for each in known.get(call[-1], ()) if not each.function.is_type]
                meant = _meant_by(call, named, schema, is_complete=prefixes is None)
                # The engine finds one of the project's own under its published name.
                found.reads.update(self._published(call, meant))
                if not meant and prefixes is not None and len(call) > 1 and prefixes.isdisjoint(call[:-1]):
                    meant = [_KnownFunction(UserFunction(call[-2], call[-1]))]
                for each in (function for function in meant if function not in found.functions):
                    found.functions.add(each)
                    if body := self._note(each.function, model, site, found):
                        waiting.append((each.function.body or "", body, each.function.schema or "*"))

    def _published(self, call: Name, listed: list[_KnownFunction]) -> list[str]:
        """Return the project's functions that the engine may take a call for, given those that its catalog has."""
        schemas = call[-2:-1] or {"main", "public", *(each.function.schema for each in listed if each.function.on_path)}
        return [name for schema in schemas for name in self._names.functions_meant((schema, call[-1]))]

    def _note(self, function: UserFunction, model: Model, site: Site, found: _Findings) -> Words | None:
        """Add what one function reads to `found`, and return the scan of its body."""
        sql, name = function.body, function.name
        if sql is None:
            found.reads_any_table = True
            found.reasons.add(f"calls {name}, which cannot be followed")
            return None
        if sql not in self._scans:
            self._scans[sql] = scan(sql, self._catalog.dialect(site), into_strings=True)
        words = self._scans[sql]
        found.reads.update(self._tables(words, model, function.schema, site))
        found.volatile |= mentions_chance(words)
        if _runs_computed_sql(words):
            found.reads_any_table = True
            found.reasons.add(f"calls {name}, which builds its SQL when it runs")
        elif mentions_files(words):
            found.reads_files = True
            found.reasons.add(f"calls {name}, which reads files")
        elif mentions_clock(sql, words) or any(map(is_clock_string, words.strings)):
            found.reasons.add(f"calls {name}, which reads the clock")
        return words

    def _tables(self, words: Words, model: Model, schema: str, site: Site | None = None) -> Iterator[str]:
        """Yield the tables that scanned SQL reads.

        The engine resolves these names, so a bare one is on its search path and not a model of any schema.
        """
        site = site or self._names.sites(model)[0]
        for name in sorted(words.reads - words.writes):
            if len(name) > 1:
                candidates = [name] if len(name) == 2 or name in words.after_from else []
            else:
                candidates = [(each, *name) for each in (self._catalog.default_schema(site), schema) if each]
            tables = [table for candidate in candidates if (table := self._names.find(candidate, site))]
            may_be_anywhere = len(name) == 1 and name in words.after_from and name not in words.ctes
            yield from tables or (self._names.ending_in(name[0]) if may_be_anywhere else ())


_NOTHING = Externals()


def _may_take_sql(sql: str) -> bool:
    """Tell whether the SQL may call a function that takes SQL as text. It is quick, since every model is tested."""
    lower = sql.lower()
    signs = ("query", "_to_xml", "ts_stat", "dblink", "crosstab", "serialized_sql", "identifier")
    return any(map(lower.__contains__, signs)) and bool(
        _CALL_THAT_TAKES_SQL.search(sql) or _CALL_THAT_TAKES_A_NAME.search(sql)
    )


def _runs_computed_sql(words: Words) -> bool:
    return "execute" in words.bare or ("execute",) in words.calls or any(_computed_sql_calls(words))


def _computed_sql_calls(words: Words) -> Iterator[re.Match[str]]:
    """Yield the calls whose SQL, or whose table's name, is computed only when they run."""
    for tokens in words.scanned:
        yield from _COMPUTED_SQL.finditer(" ".join(token.pattern_word for token in tokens))


def _by_name(functions: Iterable[_KnownFunction]) -> dict[str, list[_KnownFunction]]:
    by_name: dict[str, list[_KnownFunction]] = {}
    for function in functions:
        by_name.setdefault(function.function.name, []).append(function)
    return by_name


def _meant_by(call: Name, named: list[_KnownFunction], within: str, *, is_complete: bool) -> list[_KnownFunction]:
    """Return every overload that a call may mean.

    `within` is set inside a function, which may have its own search path.
    """
    if len(call) == 1:
        return [each for each in named if each.function.on_path or within]
    in_schema = [each for each in named if each.function.schema in (call[-2], "")]
    # In DuckDB's `price.vat()`, what looks like a schema is the first argument.
    is_method = is_complete and call[-2] != "pg_catalog" and call[0] != "system"
    return in_schema or [each for each in named if each.function.on_path and is_method]


def _stamp(known: _KnownFunction) -> str:
    """Return what changes when the function does.

    A script's function changes when the script runs, not when it is edited. Its readers depend on the script.
    """
    return "" if known.script else known.function.definition
