"""Changing objects in Postgres under the views that read them, without CASCADE.

A Postgres view is bound to objects, not to names, and can be replaced in place only if it keeps its columns.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager

from msgspec import Struct

from headwater.digests import digest
from headwater.engines.protocol import BusyError, ConnectionLostError, EngineError, Session
from headwater.sql.names import ObjectKind, Relation
from headwater.sql.types import holds

_VIEWS_PER_TRIP = 50


class _View(Struct, frozen=True):
    oid: int
    relation: Relation
    kind: ObjectKind
    query: str
    options: str
    """`WITH (...)`, or nothing. Replacing a view without them would switch off `security_invoker` and the like."""
    reads: tuple[int, ...]
    attachments: str | None
    """Statements that make its indexes, triggers, rules and defaults."""


class _Aside(Struct, frozen=True):
    """An object that has given up its name."""

    relation: Relation
    kind: ObjectKind
    now: Relation


def kind_of(relkind: str) -> ObjectKind:
    """Return the kind of object that a `pg_class.relkind` stands for."""
    return "view" if relkind == "v" else "materialized view" if relkind == "m" else "table"


def create(session: Session, queries: Mapping[Relation, str]) -> None:
    """Create views, many to a round trip."""
    for trip in _trips(queries):
        session.execute("\n;".join(f"CREATE VIEW {session.qualify(view)} AS {queries[view]}" for view in trip))


def repoint(session: Session, queries: Mapping[Relation, str]) -> set[Relation]:
    """Replace views' queries in place, keeping their options. Returns the views whose columns allowed that."""
    done: set[Relation] = set()
    for trip in _trips(queries):
        names = [session.qualify(view) for view in trip]
        found = session.query(
            f"SELECT (SELECT {_OPTIONS} FROM pg_class c WHERE oid = to_regclass(name)) "
            f"FROM unnest({session.literal(names)}) WITH ORDINALITY AS listed(name, place) ORDER BY place"
        )
        statements = {
            view: f"CREATE OR REPLACE VIEW {name} {options or ''} AS {queries[view]}"
            for view, name, (options,) in zip(trip, names, found.rows, strict=True)
        }
        if len(trip) > 1 and attempt(session, "\n;".join(statements.values())) is None:
            done.update(trip)
        else:
            done.update(view for view, statement in statements.items() if attempt(session, statement) is None)
    return done


def _trips(views: Collection[Relation]) -> list[list[Relation]]:
    listed = list(views)
    return [listed[start : start + _VIEWS_PER_TRIP] for start in range(0, len(listed), _VIEWS_PER_TRIP)]


@contextmanager
def replacing(
    session: Session,
    old: Mapping[Relation, ObjectKind],
    disposable: Callable[[Relation], bool],
    emptied: Collection[_View] = (),
) -> Iterator[None]:
    """Rename the old objects aside, then bind each reader again by its own unchanged definition.

    So a user's view keeps its owner, grants, comments and readers. One whose columns get wider types cannot be
    redefined, and is replaced in turn by one that has all of these. `emptied` are views to define again in any case.
    """
    oids = {relation: _oid(session, relation) for relation in old}
    # Definitions are read before any renaming, while they still hold the published names.
    readers = {view.oid: view for view in _all_readers(session, oids.values(), emptied)}
    functions = _bound_functions(session, [*oids.values(), *readers])
    grants = {relation: _grants(session, relation) for relation in old}
    aside = {
        oids[relation]: _Aside(relation, kind, _set_aside(session, relation, kind)) for relation, kind in old.items()
    }
    yield
    for statement in (grant for each in grants.values() for grant in each):
        # Fails for a column that is gone, or when nothing took the name.
        attempt(session, statement)
    for view in (view for view in readers.values() if view.oid not in oids.values()):
        read = [aside[oid] for oid in view.reads if oid in aside]
        if not (read or view in emptied) or not (failure := _rebind(session, view)) or disposable(view.relation):
            continue
        may_widen = view.kind == "view" or any(_has_widened(session, each.now, each.relation) for each in read)
        if not (may_widen and (moved := _widen(session, view))):
            raise _in_the_way(view.relation, read[0].relation if read else "the table", failure)
        aside[view.oid] = _Aside(view.relation, view.kind, moved)
    for definition in dict.fromkeys(definition for oid, definition in functions if oid in aside):
        # One that no longer fits stays in the way of the drop, whose error names it.
        attempt(session, definition)
    gone = {each.now for each in aside.values()}
    for oid, each in aside.items():
        _drop_readers(session, oid, each.relation, lambda reader: reader in gone or disposable(reader))
        session.drop(each.now, each.kind)
    for view in (view for view in readers.values() if view.oid in aside and view.oid not in oids.values()):
        # Only now are the names of its indexes free.
        if view.attachments:
            session.execute(view.attachments)


@contextmanager
def altering(session: Session, table: Relation, ours: Callable[[Relation], bool]) -> Iterator[None]:
    """Empty the views of a table for the block. Ours are then made anew as far as they still work, and others must."""
    oid = _oid(session, table)
    readers = _all_readers(session, [oid])
    views = [view for view in readers if ours(view.relation)]
    direct = [view for view in readers if view not in views and view.kind == "view" and oid in view.reads]
    comments = {view.oid: _comments(session, view) for view in views}
    for view in (view for view in (*views, *direct) if view.kind == "view"):
        nothing = (f"CAST(NULL AS {c.type}) AS {session.quote(c.name)}" for c in session.columns(view.relation))
        session.execute(f"CREATE OR REPLACE VIEW {session.qualify(view.relation)} AS SELECT {', '.join(nothing)}")
    with replacing(session, {view.relation: view.kind for view in views}, lambda _: False, direct):
        yield
        for view in views:
            if attempt(session, _creation(session, view)) is None:
                # It gets the old one's grants, and not the default ones besides.
                session.access_control().seal(view.relation)
                for statement in comments[view.oid]:
                    session.execute(statement)


def _bound_functions(session: Session, oids: Collection[int]) -> list[tuple[int, str]]:
    """Return each of these objects that a body after RETURN or BEGIN ATOMIC is bound to, with that function's text."""
    query = (
        "SELECT DISTINCT CAST(refobjid AS bigint), pg_get_functiondef(objid) FROM pg_depend "
        "WHERE classid = CAST('pg_proc' AS regclass) AND refclassid = CAST('pg_class' AS regclass) "
        f"AND refobjid IN ({', '.join(map(str, oids))})"
    )
    return session.query(query).rows if oids else []


def _set_aside(session: Session, relation: Relation, kind: ObjectKind) -> Relation:
    aside = Relation(relation.schema, f"replaced_{digest(str(relation))}")
    session.move(relation, kind, aside)
    return aside


def _creation(session: Session, view: _View) -> str:
    return f"CREATE {view.kind.upper()} {session.qualify(view.relation)} {view.options} AS {view.query}"


def _rebind(session: Session, view: _View) -> str | None:
    """Bind a view to the new objects of the same names. Returns why that failed."""
    if view.kind != "view":
        return "a materialized view cannot be pointed elsewhere"
    return attempt(session, f"CREATE OR REPLACE VIEW {session.qualify(view.relation)} {view.options} AS {view.query}")


def _widen(session: Session, view: _View) -> Relation | None:
    """Make a view anew if its columns only get wider, and return where the old one went.

    After None, the transaction has to be undone.
    """
    name, carried = session.qualify(view.relation), [*_grants(session, view.relation), *_comments(session, view)]
    owner = session.scalar(f"SELECT pg_get_userbyid(relowner) FROM pg_class WHERE oid = {view.oid}")
    aside = _set_aside(session, view.relation, view.kind)
    unfilled = " WITH NO DATA" * (view.kind != "view")
    if attempt(session, _creation(session, view) + unfilled) or not _holds(session, aside, view.relation):
        return None
    session.access_control().seal(view.relation)
    for statement in (f"ALTER {view.kind.upper()} {name} OWNER TO {session.quote(owner)}", *carried):
        session.execute(statement)
    if unfilled:
        # A refresh runs as the view's owner, where CREATE would have read past the policies as we do.
        session.execute(f"REFRESH MATERIALIZED VIEW {name}")
    return aside


def _holds(session: Session, old: Relation, new: Relation) -> bool:
    """Whether the new object has each column of the old, in a type that is at least as wide."""
    types = _types(session, new)
    return all(name in types and holds(types[name], type_) for name, type_ in _types(session, old).items())


def _has_widened(session: Session, old: Relation, new: Relation) -> bool:
    return _holds(session, old, new) and not _types(session, old).items() <= _types(session, new).items()


def _types(session: Session, relation: Relation) -> dict[str, str]:
    """Return the columns' types from the catalog, since a materialized view without rows cannot be asked."""
    found = session.query(
        "SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute "
        f"WHERE attrelid = {_regclass(session, relation)} AND attnum > 0 AND NOT attisdropped"
    )
    return dict(found.rows)


def _drop_readers(session: Session, oid: int, replaced: Relation, disposable: Callable[[Relation], bool]) -> None:
    for view in reversed(_all_readers(session, [oid])):
        if not disposable(view.relation):
            raise _in_the_way(view.relation, replaced, "it reads it through a view that no longer works")
        session.drop(view.relation, view.kind)


def _in_the_way(view: Relation, changed: Relation | str, reason: str) -> EngineError:
    return EngineError(
        f"the view {view} depends on {changed} and would not survive this change: {reason}",
        hint=f"change or drop {view}, then run again",
    )


def attempt(session: Session, sql: str) -> str | None:
    """Run a statement that may fail without ending the transaction. Returns why it failed."""
    try:
        session.execute(f"SAVEPOINT attempt; {sql}\n; RELEASE attempt")
    except (BusyError, ConnectionLostError):
        raise
    except EngineError as failure:
        session.execute("ROLLBACK TO attempt; RELEASE attempt")
        return failure.message
    return None


_OPTIONS = "coalesce('WITH (' || array_to_string(c.reloptions, ', ') || ')', '')"
_ATTACHMENTS = """(SELECT string_agg(made, ';') FROM (
    SELECT pg_get_indexdef(indexrelid) AS made FROM pg_index WHERE indrelid = c.oid
    UNION ALL SELECT pg_get_triggerdef(oid) FROM pg_trigger WHERE tgrelid = c.oid
    UNION ALL SELECT pg_get_ruledef(oid) FROM pg_rewrite WHERE ev_class = c.oid AND rulename <> '_RETURN'
    UNION ALL SELECT format(
        'ALTER VIEW %s ALTER %I SET DEFAULT %s', c.oid::regclass, attname, pg_get_expr(adbin, c.oid))
    FROM pg_attrdef JOIN pg_attribute ON attrelid = adrelid AND attnum = adnum WHERE adrelid = c.oid) AS attached)"""


def _regclass(session: Session, relation: Relation) -> str:
    return f"to_regclass({session.literal(session.qualify(relation))})"


def _oid(session: Session, relation: Relation) -> int:
    return int(session.scalar(f"SELECT coalesce(CAST({_regclass(session, relation)} AS oid), 0)"))


def _readers(session: Session, oids: Collection[int]) -> list[_View]:
    """Return the views that read one of these objects directly."""
    depends = (
        "FROM pg_depend d JOIN pg_rewrite r ON r.oid = d.objid WHERE rulename = '_RETURN' AND d.refobjid <> ev_class "
        "AND d.classid = 'pg_rewrite'::regclass AND d.refclassid = 'pg_class'::regclass"
    )
    found = session.query(
        f"SELECT c.oid, nspname, relname, relkind, rtrim(pg_get_viewdef(c.oid), ';'), {_OPTIONS}, "
        f"(SELECT string_agg(DISTINCT CAST(d.refobjid AS text), ' ') {depends} AND ev_class = c.oid), {_ATTACHMENTS} "
        "FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace "
        f"WHERE c.oid IN (SELECT ev_class {depends} AND d.refobjid IN ({', '.join(map(str, oids))}))"
    )
    return [
        _View(oid, Relation(schema, name), kind_of(kind), query, options, tuple(map(int, reads.split())), attached)
        for oid, schema, name, kind, query, options, reads, attached in found.rows
    ]


def _all_readers(session: Session, oids: Collection[int], known: Collection[_View] = ()) -> list[_View]:
    """Return the `known` views and every view that depends on those or on these objects, each after what it reads."""
    from graphlib import TopologicalSorter

    views = {view.oid: view for view in known}
    waiting = [*oids, *views]
    while waiting:
        new = {view.oid: view for view in _readers(session, waiting) if view.oid not in views}
        views |= new
        waiting = list(new)
    order = TopologicalSorter({view.oid: view.reads for view in views.values()})
    return [views[reader] for reader in order.static_order() if reader in views]


def _grants(session: Session, relation: Relation) -> list[str]:
    """Return statements that give the object of this name the grants that it has now."""
    name, oid = session.qualify(relation), _regclass(session, relation)
    found = session.query(
        "SELECT privilege_type, attname, grantee = 0, pg_get_userbyid(grantee), is_grantable FROM ("
        f"SELECT NULL AS attname, (aclexplode(relacl)).* FROM pg_class WHERE oid = {oid} UNION ALL "
        f"SELECT attname, (aclexplode(attacl)).* FROM pg_attribute WHERE attrelid = {oid} AND NOT attisdropped) AS acl"
    )
    return [
        f"GRANT {privilege} {f'({session.quote(column)})' if column else ''} ON {name} "
        f"TO {'PUBLIC' if public else session.quote(role)}{' WITH GRANT OPTION' * grantable}"
        for privilege, column, public, role, grantable in found.rows
    ]


def _comments(session: Session, view: _View) -> list[str]:
    """Return statements that give the view of this name the comments that it has now."""
    name = session.qualify(view.relation)
    found = session.query(
        "SELECT attname, description FROM pg_description LEFT JOIN pg_attribute ON attrelid = objoid "
        f"AND attnum = objsubid WHERE classoid = 'pg_class'::regclass AND objoid = {view.oid}"
    )
    return [
        f"COMMENT ON {f'COLUMN {name}.{session.quote(column)}' if column else f'{view.kind.upper()} {name}'} "
        f"IS {session.literal(text)}"
        for column, text in found.rows
    ]
