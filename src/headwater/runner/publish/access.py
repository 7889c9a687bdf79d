"""Asks the engines whether grants and policies can be put in force."""

from __future__ import annotations

from msgspec.structs import replace

from headwater.engines.protocol import ConnectionLostError, EngineError, Session
from headwater.errors import Problem, did_you_mean
from headwater.graph.graph import Graph
from headwater.planner.plan import Plan
from headwater.planner.steps import BuildStep, WriteStep, publication_in
from headwater.project.model_files.positions import setting_position
from headwater.project.settings.config import Config
from headwater.records import ModelResult, Publication, Records, Store, Version
from headwater.sql.names import Relation, Site
from headwater.sql.tokens.lexer import lex
from headwater.warehouse.connections import Engines


def guard_refusals(engines: Engines, plan: Plan, records: Records, config: Config) -> list[Problem]:
    """Return what only the engines can tell before anything is built: unknown roles, and filtered parents."""
    return [*_unknown_roles(engines, plan, config), *_filtered_parents(engines, plan, records)]


def require_fit(
    session: Session, stored: Relation, publication: Publication, *, before_publishing: bool = False
) -> None:
    """Raises unless the object has each column with a policy, and the engine takes each row policy for it."""
    present = [column.name.lower() for column in session.columns(stored)] if publication.guard.columns else []
    for name in (name for name in publication.guard.columns if name not in present):
        hint = did_you_mean(name, present) or f"its columns are {', '.join(present)}"
        raise EngineError(f"{publication.model} has no column `{name}`, which has a `policy`", hint=hint)
    for rule in publication.guard.rows:
        if before_publishing and any(token.word == "select" for token in lex(rule.predicate, session.dialect)):
            # What its subquery reads may not be published yet.
            continue
        try:
            session.describe(
                f"SELECT 1 AS one FROM {session.qualify(stored)} AS headwater_stored WHERE ({rule.predicate}\n)"
            )
        except ConnectionLostError:
            raise
        except EngineError as failure:
            message = f"the row policy `{rule.name}` does not fit {publication.model}: {failure.message}"
            raise EngineError(message, hint=failure.hint or "mend its `predicate`") from None


def fits(session: Session, stored: Relation, publication: Publication) -> bool:
    """Whether a publication's policies fit an object. Ask outside a transaction, which a refusal would end."""
    try:
        require_fit(session, stored, publication)
    except ConnectionLostError:
        raise
    except EngineError:
        return False
    return True


def without_hidden_rows(results: tuple[ModelResult, ...], project: Graph) -> tuple[ModelResult, ...]:
    """Drop the errors of models behind a policy from results to store, as an error can quote rows."""
    if not any(result.error for result in results):
        return results
    protected = project.descendants(name for name, node in project.nodes.items() if node.guard.hides)
    protected |= {name for name, node in project.nodes.items() if not protected.isdisjoint(node.checked_against)}
    withheld = "its error is not kept, as it may show rows that a policy hides"
    return tuple(replace(each, error=withheld) if each.error and each.name in protected else each for each in results)


def _unknown_roles(engines: Engines, plan: Plan, config: Config) -> list[Problem]:
    guarded = {
        name: (each.relation.site, each.guard.roles)
        for name, step in plan.steps.items()
        if (each := publication_in(step)) and each.relation and each.guard.roles
    }
    wanted: dict[Site, set[str]] = {}
    for site, roles in guarded.values():
        wanted.setdefault(site, set()).update(roles)
    unknown = {site: set(engines.session(site).access_control().unknown(roles)) for site, roles in wanted.items()}
    problems = []
    for name, (site, roles) in guarded.items():
        model = node.model if (node := plan.project.nodes.get(name)) else None
        for role in sorted(roles & unknown[site]):
            is_granted = model is not None and role in model.settings.grants.get("select", ())
            key = "grants" if is_granted else "row_policies" if model and model.settings.row_policies else "columns"
            message = f"{name} names the role `{role}`, which the connection `{engines.at(site).name}` does not know"
            position = setting_position(model, key, config=config) if model else None
            problems.append(Problem(message, position, "create it, or correct its name", model=name))
    return problems


def _filtered_parents(engines: Engines, plan: Plan, records: Records) -> list[Problem]:
    """Refuse to build on a table whose row policies hide rows from this account."""
    tables: list[Version | Store] = [*records.versions.values(), *records.stores.values()]
    restricted = [each for each in tables if each.guard.rows and each.id in plan.needs]
    if not any(isinstance(step, BuildStep | WriteStep) for step in plan.steps.values()):
        return []
    return [
        Problem(
            f"the row policies of {each.model} hide rows from this account, so what it builds would be wrong",
            hint="name the account under `builders` in the connection, and change the policy or rebuild as one that is",
        )
        for each in restricted
        if not engines.session(each.relation.site).access_control().sees_all_of(each.relation)
    ]
