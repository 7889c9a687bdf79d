"""What an engine is asked about one table: its query over stand-ins for its parents, or its seed's rows."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial

from msgspec.structs import replace

from headwater.compiler.inline_functions import NotWrittenOutError, with_bodies
from headwater.compiler.model_sql import PreparedModel, prepare_model
from headwater.compiler.types.declared import with_declared_types, with_validity_types
from headwater.compiler.types.doubts import Doubts, Parents, retyped_by_hooks, shape_follows_data
from headwater.compiler.types.functions import function_typing
from headwater.compiler.types.judge import Judge, JudgingCatalog, RefusedError, Types, Typing, UncheckedError
from headwater.compiler.types.places import refusal_position
from headwater.digests import digest
from headwater.errors import HeadwaterError, Problem, error
from headwater.graph.graph import Node
from headwater.lineage.values import ColumnTrace
from headwater.project.settings.config import Config
from headwater.sql.columns import ColumnMap
from headwater.sql.names import Site
from headwater.sql.text import SqlError
from headwater.sql.tokens.calls import is_function

_OWN_TABLE = "headwater_own_rows"
"""As long as `THIS`, so that offsets after it hold."""


class Question:
    """One node, with all that is known of its parents."""

    def __init__(self, node: Node, parents: Parents, config: Config, catalog: JudgingCatalog, doubts: Doubts) -> None:
        self._node = node
        self._parents = parents
        self._config = config
        self._catalog = catalog
        self._doubts = doubts
        self.site = node.runs_at if node.model and node.model.language == "sql" else node.stored_at

    def settled(self) -> Typing | None:
        """Return the answer, if no engine has anything to add to it."""
        node, model = self._node, self._node.model
        if model is None:
            is_only_declared = node.source and not node.source.path and not self._catalog.table_schema(node.name)
            return None if is_only_declared and _listed(node).types else _listed(node)
        if model.broken or node.errors or node.materialized == "script":
            return without_engine(node, self._parents)
        if model.language != "sql":
            return None
        if model.function:
            return function_typing(node, self._parents)
        reason = self._doubts.why_not_ask(node, self._parents)
        return without_engine(node, self._parents, unchecked=reason) if reason else None

    def key(self) -> str:
        """Return a digest of all that the answer follows from. Empty if it must not be cached."""
        node, model = self._node, self._node.model
        if model is None:
            return digest(_listed(node), self._catalog.judge_key(self.site))
        if node.reads_files or model.environment_variables:
            return ""
        parents = [
            (name, parent.stored_at, typing.types, typing.untyped, typing.is_approximate, typing.inlined)
            for name, (parent, typing) in self._parents.items()
        ]
        own = (node.statement, model.incremental_sql, model.dialect, model.file_digest, node.stored_at)
        return digest(
            own,
            repr(model.settings),
            node.bindings,
            node.externals.functions,
            parents,
            self._catalog.judge_key(self.site),
        )

    def put_to(self, judge: Judge) -> Callable[[], Typing]:
        """Look up what only the main thread may, and return a function that does the rest."""
        node, model = self._node, self._node.model
        if model is None:
            return partial(self._guarded, partial(self._of_declared_source, judge))
        if model.language == "seed":
            return partial(self._guarded, partial(self._of_seed, judge))
        if model.language == "python":
            listed = Typing(untyped=tuple(column.name for column in node.columns))
            return partial(self._guarded, partial(self._finished, judge, listed))
        sources = {
            name: named
            for name, (parent, _) in self._parents.items()
            if parent.source and not parent.source.path and (named := self._catalog.source_at(name, self.site))
        }
        dialects = {site: self._catalog.dialect(site) for site in self._sites()}
        return partial(self._guarded, partial(self._of_query, judge, sources, dialects))

    def _sites(self) -> set[Site]:
        return {self.site, self._node.stored_at, *(parent.stored_at for parent, _ in self._parents.values())}

    def _guarded(self, ask: Callable[[], Typing]) -> Typing:
        try:
            return ask()
        except UncheckedError as reason:
            return without_engine(self._node, self._parents, unchecked=str(reason))
        except HeadwaterError as failure:
            problems = tuple(replace(problem, model=self._node.name) for problem in failure.problems)
            return replace(without_engine(self._node, self._parents), problems=problems)

    def _of_declared_source(self, judge: Judge) -> Typing:
        listed = _listed(self._node)
        try:
            return replace(listed, types=judge.spelled(listed.types))
        except RefusedError:
            return Typing(untyped=(*listed.types, *listed.untyped))

    def _of_seed(self, judge: Judge) -> Typing:
        assert self._node.model is not None
        return self._finished(judge, Typing(types=judge.spelled(judge.of_seed(self._node.model))))

    def _of_query(self, judge: Judge, sources: Mapping[str, str], dialects: Mapping[Site, str]) -> Typing:
        node, model, dialect = self._node, self._node.model, dialects[self.site]
        assert model is not None
        parents = {
            name: (parent, _moved(typing, dialects[parent.stored_at], dialect))
            for name, (parent, typing) in self._parents.items()
        }
        read = {parts: name for parts, name in node.bindings if name in parents and not is_function(parts)}
        functions = {name: typing.inlined for name, (_, typing) in self._parents.items() if typing.inlined}
        stand_ins = {name: _with_any_type(parents[name][1]) for name in read.values() if name not in sources}
        tables = {parts: sources.get(name) or judge.stand_in(stand_ins[name]) for parts, name in read.items()}

        def described(prepared: PreparedModel, this: Types | None) -> Types:
            try:
                sql, before = with_bodies(prepared.sql(tables, _OWN_TABLE), node, functions), ""
            except NotWrittenOutError as reason:
                raise UncheckedError(reason.message) from None
            except SqlError as failure:
                raise error(failure.message, refusal_position(prepared, tables, None, failure.message)) from None
            if this:
                # A template gives `{{ this }}` no alias, and may qualify a column with it.
                before = f"WITH {_OWN_TABLE} AS (SELECT * FROM {judge.stand_in(this)} AS t) SELECT * FROM ("
            try:
                return judge.describe(f"{before}{sql}\n) AS described" if before else sql)
            except RefusedError as refusal:
                for types in stand_ins.values():
                    _require_usable(judge, types)
                offset = None if refusal.offset is None or functions else refusal.offset - len(before)
                position = refusal_position(prepared, tables, offset, refusal.message)
                marked = position.text[position.column - 1 :][: position.length]
                if doubt := self._doubts.of_refusal(node, parents, prepared.model.sql, refusal.message, marked, this):
                    raise UncheckedError(doubt) from None
                raise HeadwaterError(Problem(refusal.message, position, refusal.hint)) from None

        found = _as_far_as_sure(node, parents, described(prepare_model(node, self._config, None, dialect), None))
        if dialects[node.stored_at] != dialect:
            return without_engine(node, {}, known=_moved(found, dialect, dialects[node.stored_at]))
        found = self._finished(judge, found)
        if model.incremental_sql not in (None, model.sql) and not found.untyped:
            later = replace(node, model=replace(model, sql=model.incremental_sql, lines=model.incremental_lines))
            try:
                described(prepare_model(replace(later, statement=None), self._config, None, dialect), found.types)
            except (UncheckedError, SqlError) as reason:
                return replace(found, unchecked=str(reason))
            except HeadwaterError as failure:
                return replace(found, problems=tuple(replace(each, model=node.name) for each in failure.problems))
        return found

    def _finished(self, judge: Judge, found: Typing) -> Typing:
        """Add what a model's settings do to its table."""
        assert self._node.model is not None
        found = with_declared_types(found, self._node.model, judge, self._config, self._dialect)
        if retyped := retyped_by_hooks(self._node, found.types):
            types = {name: type_ for name, type_ in found.types.items() if name not in retyped}
            found = replace(found, types=types, untyped=(*found.untyped, *retyped))
        return with_validity_types(found, self._node.model, judge)

    @property
    def _dialect(self) -> str:
        return self._catalog.dialect(self.site)


def without_engine(node: Node, parents: Parents, *, unchecked: str = "", known: Typing | None = None) -> Typing:
    """Return the types that lineage alone gives a node: those of the columns that it copies, unless they are cast."""
    declared = ColumnMap(
        {name: each.type for name, each in (node.model.settings.columns if node.model else {}).items()}
    )
    beside = {name: typing for name, (parent, typing) in parents.items() if parent.stored_at == node.stored_at}
    given = {name: ColumnMap(typing.types) for name, typing in beside.items()}
    own, types = ColumnMap(known.types if known else {}), {}
    for column in node.columns:
        is_copy = node.exact and column.kind == "direct" and len(column.origins) == 1
        table, origin = column.origins[0] if is_copy else ("", "")
        type_ = own.get(column.name) or (given[table].get(origin) if table in given else None)
        if type_ and not declared.get(column.name):
            types[column.name] = type_
    untyped = tuple(column.name for column in node.columns if column.name not in types)
    return Typing(types=types, untyped=untyped, is_approximate=bool(types), unchecked=unchecked)


def _listed(node: Node) -> Typing:
    types = {column.name: column.type for column in node.columns if column.type}
    return Typing(types=types, untyped=tuple(column.name for column in node.columns if not column.type))


def _moved(typing: Typing, source: str, target: str) -> Typing:
    """Return a table's types roughly as they are once its rows have gone to another kind of engine."""
    if source == target:
        return typing
    from headwater.sql.transpile.transpiler import transpile_type

    types = {}
    for name, type_ in typing.types.items():
        try:
            types[name] = transpile_type(type_, source, target)
        except SqlError:
            continue
    untyped = (*typing.untyped, *(name for name in typing.types if name not in types))
    return Typing(types=types, untyped=untyped, is_approximate=True)


def _with_any_type(typing: Typing) -> Types:
    """Return the columns of a stand-in. An empty type is a bare NULL, which most functions take."""
    return {**typing.types, **{name: "" for name in typing.untyped if name != "*"}}


def _require_usable(judge: Judge, types: Types) -> None:
    try:
        judge.describe(f"SELECT * FROM {judge.stand_in(types)} AS headwater_parent")
    except RefusedError:
        raise UncheckedError("the engine cannot describe one of the tables that it reads") from None


def _as_far_as_sure(node: Node, parents: Parents, types: Types) -> Typing:
    """Keep the types that do not rest on a column of unknown type."""
    is_approximate = any(typing.is_approximate for _, typing in parents.values())
    untyped = {
        name: ColumnMap(dict.fromkeys(typing.untyped)) for name, (_, typing) in parents.items() if typing.untyped
    }
    if not untyped:
        is_whole = not (node.column("*") and shape_follows_data(node))
        return Typing(types=types, untyped=() if is_whole else ("*",), is_approximate=is_approximate)

    def is_sure(column: ColumnTrace) -> bool:
        used = (*column.origins, *column.aggregates, *column.window)
        return not any(name == "*" or name in untyped[table] for table, name in used if table in untyped)

    described = ColumnMap(types if node.exact else {})
    sure = {each.name: described[each.name] for each in node.columns if each.name in described and is_sure(each)}
    unsure = tuple(column.name for column in node.columns if column.name not in sure)
    return Typing(types=sure, untyped=unsure, is_approximate=is_approximate)
