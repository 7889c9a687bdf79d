"""What an engine can do, by which the runner picks its way without naming one."""

from __future__ import annotations

from msgspec import Struct

from headwater.sql.access.rules import Protection


class Traits(Struct, frozen=True, kw_only=True):
    """What is known of an engine without connecting to it."""

    dialect: str
    default_schema: str
    system_schemas: tuple[str, ...]
    name_limit: int
    """The longest name, in bytes."""
    case_sensitive: bool
    moves_between_schemas: bool
    has_materialized_views: bool
    alters_keyed_tables: bool
    """Whether a table with a primary key can still change its key and its types."""
    reads_files: bool
    has_one_writer: bool
    """Whether an open engine keeps every other process out, so that nothing changes behind its back."""
    has_transactions: bool = True
    """Whether it can undo DDL together with DML. If not, it is never asked for a transaction: a table is written as a
    `clone`, which is checked and then `put_in_place`."""
    has_temporary_tables: bool = True
    """Without them, rows are staged in ordinary tables."""
    has_indexes: bool = False
    has_costly_statements: bool = False
    """Whether a statement takes long enough to be worth saving. Stored versions then go without comments."""
    enforces: frozenset[Protection] = frozenset()
    """The protections that `Session.access_control` can apply."""
    restricts_tables: bool = False
    """Whether policies go on the stored table, and not in the published view."""
    authorizes_views: bool = False
    """Whether a view reads with its reader's rights until `AccessControl.authorize` says otherwise."""
    spans_databases: bool = False
    """Whether one statement can name tables of several databases. If not, each is reached by `Engine.in_database`."""
    keeps_deleted_rows: tuple[str, str] = ("may keep deleted rows in its files and backups", "see its manual")
    """Where deleted rows can still be found, and how to be rid of them."""
    builtin_prefixes: frozenset[str] | None = None
    """What may qualify a built-in function's name. Set where `Session.user_functions` does not list every function."""
