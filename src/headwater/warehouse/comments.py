"""Writes descriptions as comments in the database."""

from __future__ import annotations

from headwater.digests import digest
from headwater.engines.protocol import Session, Traits
from headwater.records import Comments, Version
from headwater.sql.columns import ColumnMap
from headwater.sql.names import ObjectKind, Relation

NO_COMMENTS = Comments()


def comments_digest(comments: Comments) -> str:
    return "" if comments == NO_COMMENTS else digest(comments)


def carries_comments(version: Version, traits: Traits) -> bool:
    """Whether its stored object gets them. What readers see always does."""
    return not (version.versioned and traits.has_costly_statements) and not version.relation.is_function


def set_comments(session: Session, relation: Relation, kind: ObjectKind, comments: Comments, *, is_new: bool) -> None:
    """Set an object's comments. Unless it `is_new`, also remove those that it should no longer have."""
    if is_new and comments == NO_COMMENTS:
        return
    texts = ColumnMap(comments.columns)
    names = [column.name for column in session.columns(relation)] if texts or not is_new else []
    columns = {name: texts.get(name) for name in names if name in texts or not is_new}
    session.comment(relation, kind, comments.description, columns)
