"""Changing objects in Postgres under the views that read them, without CASCADE.

A Postgres view is bound to objects, not to names, and can be replaced in place only if it keeps its columns.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from msgspec import Struct

from headwater.digests import digest
from headwater.engines.protocol import BusyError, ConnectionLostError, EngineError, Session
from headwater.sql.names import ObjectKind, Relation


class _View(Struct, frozen=True):
    oid: int
    relation: Relation
    kind: ObjectKind
    query: str
    options: str
    """`WITH (...)`, or nothing. Replacing a view without them would switch off `security_invoker` and the like."""


def kind_of(relkind: str) -> ObjectKind:
    """Return the kind of object that a `pg_class.relkind` stands for."""
    return "view" if relkind == "v" else "materialized view" if relkind == "m" else "table"


def repoint(session: Session, view: Relation, query: str) -> bool:
    """Replace a view's query in place, keeping its options. Returns False if its columns do not allow that."""
    options = session.scalar(f"SELECT (SELECT {_OPTIONS} FROM pg_class c WHERE oid = {_regclass(session, view)})")
    return _attempt(session, f"CREATE OR REPLACE VIEW {session.qualify(view)} {options or ''} AS {query}") is None


@contextmanager
def replacing(
    session: Session, old: Mapping[Relation, ObjectKind], disposable: Callable[[Relation], bool]
) -> Iterator[None]:
    """Rename the old objects aside, then bind each reader again by its own unchanged definition.

    So a user's view is never dropped, and keeps its owner, grants, comments and readers.
    """
    oids = {relation: _oid(session, relation) for relation in old}
    # Definitions are read before any renaming, while they still hold the published names.
    definitions = {view.oid: view for oid in oids.values() for view in _readers(session, oid)}
    grants = {relation: _grants(session, relation) for relation in old}
    aside = {relation: Relation(relation.schema, f"replaced_{digest(str(relation))}") for relation in old}
    for relation, kind in old.items():
        session.move(relation, kind, aside[relation])
    yield
    for relation, oid in oids.items():
        for grant in grants[relation]:
            # Fails for a column that is gone, or when nothing took the name.
            _attempt(session, grant)
        for reader in _readers(session, oid):
            if reader.oid not in oids.values():
                _rebind(session, definitions[reader.oid], relation, disposable)
    gone = set(aside.values())
    for relation, oid in oids.items():
        _drop_readers(session, oid, relation, lambda reader: reader in gone or disposable(reader))
        session.drop(aside[relation], old[relation])


@contextmanager
def altering(session: Session, table: Relation, ours: Callable[[Relation], bool]) -> Iterator[None]:
    """Empty our views of a table for the block, then put new ones in their place, as far as they still work."""
    oid = _oid(session, table)
    views = [view for view in _all_readers(session, oid) if ours(view.relation)]
    comments = {view.oid: _comments(session, view) for view in views}
    for view in (view for view in views if view.kind == "view"):
        nothing = (f"CAST(NULL AS {c.type}) AS {session.quote(c.name)}" for c in session.columns(view.relation))
        session.execute(f"CREATE OR REPLACE VIEW {session.qualify(view.relation)} AS SELECT {', '.join(nothing)}")
    with replacing(session, {view.relation: view.kind for view in views}, lambda _: False):
        yield
        for view in views:
            create = f"CREATE {view.kind.upper()} {session.qualify(view.relation)} {view.options} AS {view.query}"
            if _attempt(session, create) is None:
                # It gets the old one's grants, and not the default ones besides.
                session.access_control().seal(view.relation)
                for statement in comments[view.oid]:
                    session.execute(statement)


def _rebind(session: Session, view: _View, replaced: Relation, disposable: Callable[[Relation], bool]) -> None:
    """Bind a view to the new object of the same name, or raise an error unless it is disposable."""
    failure: str | None = "a materialized view cannot be pointed elsewhere"
    if view.kind == "view":
        name = session.qualify(view.relation)
        failure = _attempt(session, f"CREATE OR REPLACE VIEW {name} {view.options} AS {view.query}")
    if failure and not disposable(view.relation):
        raise _in_the_way(view.relation, replaced, failure)


def _drop_readers(session: Session, oid: int, replaced: Relation, disposable: Callable[[Relation], bool]) -> None:
    for view in reversed(_all_readers(session, oid)):
        if not disposable(view.relation):
            raise _in_the_way(view.relation, replaced, "it reads it through a view that no longer works")
        session.drop(view.relation, view.kind)


def _in_the_way(view: Relation, changed: Relation, reason: str) -> EngineError:
    return EngineError(
        f"the view {view} depends on {changed} and would not survive this change: {reason}",
        hint=f"change or drop {view}, then run again",
    )


def _attempt(session: Session, sql: str) -> str | None:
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


def _regclass(session: Session, relation: Relation) -> str:
    return f"to_regclass({session.literal(session.qualify(relation))})"


def _oid(session: Session, relation: Relation) -> int:
    return int(session.scalar(f"SELECT coalesce(CAST({_regclass(session, relation)} AS oid), 0)"))


def _readers(session: Session, oid: int) -> list[_View]:
    """Return the views that read an object directly."""
    found = session.query(
        f"SELECT c.oid, nspname, relname, relkind, rtrim(pg_get_viewdef(c.oid), ';'), {_OPTIONS} "
        f"FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid <> {oid} AND c.oid IN ("
        "SELECT ev_class FROM pg_depend d JOIN pg_rewrite r ON r.oid = d.objid WHERE rulename = '_RETURN' "
        f"AND d.classid = 'pg_rewrite'::regclass AND d.refclassid = 'pg_class'::regclass AND d.refobjid = {oid})"
    )
    return [
        _View(reader, Relation(schema, name), kind_of(kind), query, options)
        for reader, schema, name, kind, query, options in found.rows
    ]


def _all_readers(session: Session, oid: int) -> list[_View]:
    """Return every view that depends on an object, each after those that it reads."""
    from graphlib import TopologicalSorter

    views: dict[int, _View] = {}
    order: TopologicalSorter[int] = TopologicalSorter()
    waiting = [oid]
    while waiting:
        read = waiting.pop()
        for view in _readers(session, read):
            order.add(view.oid, read)
            if view.oid not in views:
                views[view.oid] = view
                waiting.append(view.oid)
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
