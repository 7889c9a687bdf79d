"""Works out how a model's grants and policies change, in its own environment and in those that follow prod."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import product

from msgspec.structs import replace

from headwater.graph.graph import Node
from headwater.planner.incremental.renames import former_names
from headwater.planner.plan import Change
from headwater.project.model import Model
from headwater.records import PROD, Publication, Records, Store
from headwater.sql.access.rules import CLOSED, OPEN, Guard, RowRule

_ColumnPolicies = dict[str, str | tuple[str, ...]]


def with_access(change: Change | None, shown: Publication | None, new: Publication) -> Change | None:
    """Add to a change, in words, how the model's grants and policies differ."""
    old = shown.guard if shown else OPEN
    if old == new.guard:
        return change
    change = change or Change(model=new.model, change="modified", category="metadata")
    return replace(change, access=tuple(_in_words(old, new.guard)))


def opened_access(old: Guard, new: Guard, model: Model) -> list[str]:
    """Say, in a plan's words, which differences could let some role see more than before."""

    renamed = {name: now.lower() for name, now in former_names(model, old.columns).items()}
    old = replace(old, columns={renamed.get(name, name): policy for name, policy in old.columns.items()})

    def is_as_strict(name: str) -> bool:
        before, after = old.columns[name], new.columns.get(name)
        return before == after or (isinstance(before, tuple) and isinstance(after, tuple) and set(after) <= set(before))

    opened = Guard(
        readers=(*old.readers, *new.readers),
        rows=new.rows if _opens_rows(old.rows, new.rows) else old.rows,
        columns={
            name: policy if is_as_strict(name) else new.columns[name]
            for name, policy in old.columns.items()
            if name in new.columns
        },
        behind_policy=old.behind_policy and new.behind_policy,
    )
    return list(dict.fromkeys(_in_words(old, opened)))


def _opens_rows(old: tuple[RowRule, ...], new: tuple[RowRule, ...]) -> bool:
    """Tell whether new row policies could let some role see more than the old ones."""

    def is_covered(rule: RowRule) -> bool:
        return set(rule.to) <= {role for each in old if each.predicate == rule.predicate for role in each.to}

    return bool(old) and not (new and all(map(is_covered, new)))


def _in_words(old: Guard, new: Guard) -> Iterator[str]:
    if granted := [role for role in new.readers if role not in old.readers]:
        yield f"grant select to {', '.join(granted)}"
    if revoked := [role for role in old.readers if role not in new.readers]:
        yield f"revoke select from {', '.join(revoked)}"
    for rule in (rule for rule in new.rows if rule not in old.rows):
        yield f"row policy {rule.name}: {', '.join(rule.to) or 'no roles'} see {' '.join(rule.predicate.split())}"
    kept = {rule.name for rule in new.rows}
    yield from (f"remove the row policy {rule.name}" for rule in old.rows if rule.name not in kept)
    for name, policy in new.columns.items():
        if old.columns.get(name) != policy:
            who = (
                f"has the policy {policy}"
                if isinstance(policy, str)
                else f"is seen by {', '.join(policy) or 'no role'}"
            )
            yield f"column {name} {who}"
    yield from (f"remove the policy of the column {name}" for name in old.columns if name not in new.columns)
    if old.behind_policy != new.behind_policy:
        yield (
            "closed to all but its grants, as it holds what a policy hides"
            if new.behind_policy
            else "no longer behind a policy"
        )


def former_columns(node: Node, store: Store | None) -> set[str]:
    """Return, in lower case, the stored columns that have left a model's query and that its view still shows."""
    if store is None or node.column("*"):
        return set()
    return {name.lower() for name in store.types if name not in store.dropped and not node.column(name)}


def with_kept_columns(guard: Guard, shown: Publication | None, node: Node, store: Store | None) -> Guard:
    """Keep the policy of a stored column that has left the query, since the view still shows it."""
    if shown is None or not shown.guard.columns:
        return guard
    left = former_columns(node, store)
    kept = {name: policy for name, policy in shown.guard.columns.items() if name in left}
    return replace(guard, columns=kept | guard.columns) if kept else guard


def same_table(records: Records, shown: Mapping[str, Publication], other: Publication) -> Publication | None:
    """Return the publication of the same model, under its name or under another that it had or has."""
    if other.model in shown:
        return shown[other.model]
    store = version.store if (version := records.versions.get(other.version or "")) else None
    for each in shown.values() if store else ():
        if (version := records.versions.get(each.version or "")) and version.store == store:
            return each
    return None


def after_rollback(before: Publication, now: Publication, records: Records) -> Guard:
    """Return the grants and policies for a restored version: today's, and on top of them the policies that it had.

    Today's may be looser only because today's code leaves out what the earlier ones hid. Likewise a role may have been
    let in only because a column is gone or made anonymous.
    """
    old, new, then = before.guard, now.guard, _columns_of(before, records)
    kept = {name: policy for name, policy in new.columns.items() if name in then or "*" in then}
    may_show_more = old.behind_policy or before.personal or not then <= _columns_of(now, records)
    return Guard(
        readers=tuple(role for role in new.readers if role in old.readers or not may_show_more),
        rows=_rows_under_both(old.rows, new.rows),
        columns=_columns_under_both(old.columns, kept),
        behind_policy=old.behind_policy or new.behind_policy,
    )


def _rows_under_both(old: tuple[RowRule, ...], new: tuple[RowRule, ...]) -> tuple[RowRule, ...]:
    """Return row policies that show each role only the rows that both of these show it."""
    if not (new and _opens_rows(old, new)):
        return new or old
    rules = list[RowRule]()
    for mine, theirs in product(new, old):
        if roles := tuple(role for role in mine.to if role in theirs.to):
            both = f"({mine.predicate}\n) AND ({theirs.predicate}\n)"
            predicate = mine.predicate if theirs.predicate in (mine.predicate, "true") else both
            columns = tuple(sorted({*mine.columns, *theirs.columns}))
            rules.append(RowRule(f"{mine.name}_{len(rules) + 1}", predicate, roles, columns))
    return tuple(rules) or CLOSED.rows


def _columns_under_both(old: _ColumnPolicies, new: _ColumnPolicies) -> _ColumnPolicies:
    """Leave each column to the roles that both name. A named policy cannot be merged, so there the new one holds."""
    columns = dict(old)
    for name, policy in new.items():
        mine = old.get(name, policy)
        is_named = isinstance(policy, str) or isinstance(mine, str)
        columns[name] = policy if is_named else tuple(role for role in mine if role in policy)
    return columns


def followers(records: Records, new: Publication) -> Iterator[Publication]:
    """Yield other environments' publications of a model, changed to follow its new grants and policies in prod.

    One that shows just what prod does gets the same. Any other may show more, so it only loses what prod's loses.
    """
    old = same_table(records, records.publications.get(PROD, {}), new) if new.environment == PROD else None
    if old is None or old.guard == new.guard:
        return
    for environment, shown in records.publications.items():
        other = shown.get(old.model)
        if environment == PROD or not other or not other.relation or other.version not in records.versions:
            continue
        is_alike = (other.version, other.guard) == (new.version, old.guard)
        guard = new.guard if is_alike else _narrowed(other.guard, old.guard, new.guard)
        if guard != other.guard:
            needed = {*guard.columns, *(name for rule in guard.rows for name in rule.columns)} if guard else set()
            has_view = records.versions[other.version].relation != other.relation
            fits = guard is not None and (not guard.hides or (has_view and needed <= _columns_of(other, records)))
            yield replace(other, guard=guard) if fits else closed(other, records)


def _narrowed(own: Guard, old: Guard, new: Guard) -> Guard | None:
    """Narrow another environment's access by what prod's loses. None if no row policies can say both."""
    rows = own.rows
    if new.rows and new.rows != old.rows and not (rows and set(rows) <= set(new.rows)):
        if rows and not set(new.rows) <= set(rows):
            return None
        rows = new.rows
    changed = {name: policy for name, policy in new.columns.items() if policy != old.columns.get(name)}
    readers = tuple(role for role in own.readers if role in new.readers or role not in old.readers)
    return Guard(readers, rows, _columns_under_both(own.columns, changed), own.behind_policy or new.behind_policy)


def closed(publication: Publication, records: Records) -> Publication:
    """Close a publication to its readers until its environment runs again. One without a view only loses its grants."""
    version = records.versions[publication.version or ""]
    return replace(publication, guard=OPEN if version.relation == publication.relation else CLOSED)


def _columns_of(publication: Publication, records: Records) -> set[str]:
    version = records.versions.get(publication.version or "")
    return {name.lower() for name in (*version.fingerprints.columns, *version.columns)} if version else set()
