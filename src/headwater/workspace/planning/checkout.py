"""Refuses a plan whose files cannot be trusted: half a checkout, an old one, or another project's.

`run` applies whatever code it finds, unattended. So each environment records the folder and the commit that last
changed it, and a later checkout is held against those. Git is asked only when the plan changes code.
"""

from __future__ import annotations

import platform
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

from msgspec.structs import replace

from headwater.digests import digest_of_text
from headwater.errors import Position, Problem
from headwater.planner.plan import Plan
from headwater.planner.warehouse_state import WarehouseState
from headwater.project import git
from headwater.project.model_files.locate import is_seed
from headwater.project.settings.config import CONFIG_FILE, Config
from headwater.records import PROD, Checkout, Code

_REVIEW = "if you mean it, review and apply it with `headwater plan`"


def with_checkout(plan: Plan, warehouse: WarehouseState, config: Config, shown_code: Mapping[str, Code]) -> Plan:
    """Return the plan with the checkout to record, and with any reason to distrust it among its refusals."""
    environments, root = warehouse.records.environments, config.root
    own = environments.get(warehouse.environment)
    refusals = list(_missing_folders(plan, warehouse, root, shown_code))
    changes_code = any(change.change != "indirect" for change in plan.changes)
    if own and own.checkout and plan.request.takes_data and not changes_code:
        return replace(plan, refusals=(*refusals, *plan.refusals))

    released = base.checkout if (base := own or environments.get(PROD)) else None
    here = Checkout(digest_of_text(f"{platform.node()}:{root.resolve()}"), git.head_commit(root))
    if changes_code and not refusals:
        refusals += _another_project(plan, warehouse, config, here, released)
    if changes_code and not refusals and plan.request.takes_data and plan.request.is_prod and released:
        refusals += _behind_release(root, here.commit, released.commit)
    is_reviewed = plan.is_whole and not plan.request.takes_data
    if released and not is_reviewed and any(_behind_release(root, here.commit, released.commit)):
        # Releasing a part of an old commit must not make the rest of it pass for current.
        here = replace(here, commit=released.commit)
    return replace(plan, checkout=here, refusals=(*refusals, *plan.refusals))


def _missing_folders(
    plan: Plan, warehouse: WarehouseState, root: Path, shown_code: Mapping[str, Code]
) -> Iterator[Problem]:
    """A failed sync or mount looks like a project whose files were all deleted."""
    if not (root / CONFIG_FILE).is_file():
        if plan.removed and not any(node.model for node in plan.project.nodes.values()) and plan.request.takes_data:
            yield Problem(
                "the project has no models, so this run would unpublish them all", hint=f"restore them; {_REVIEW}"
            )
        return
    removed = (shown_code.get(warehouse.baseline[name].code) for name in plan.removed)
    emptied = Counter(_folder_of(code.path) for code in removed if code)
    filled = {_folder_of(node.model.path) for node in plan.project.nodes.values() if node.model}
    if not (root / "models").is_dir() and ("models" in emptied or not filled):
        hint = "restore it; to unpublish every model, leave an empty folder and apply `headwater plan`"
        yield Problem("the project has no `models` folder", Position("models"), hint)
    elif plan.request.takes_data:
        for folder in sorted(emptied):
            if folder not in filled and (emptied[folder] > 1 or not any((root / folder).glob("*"))):
                message = f"the `{folder}` folder is missing or empty, so this run would unpublish all the {folder}"
                yield Problem(message, Position(folder), f"restore it; {_REVIEW}")


def _folder_of(path: str) -> str:
    return "seeds" if is_seed(path) else "models"


def _another_project(
    plan: Plan, warehouse: WarehouseState, config: Config, here: Checkout, released: Checkout | None
) -> Iterator[Problem]:
    """Files from elsewhere that have little in common with what is published are not that project's."""
    models = [node.model for node in plan.project.nodes.values() if node.model]
    published = warehouse.baseline
    shared = sum(model.name in published or model.former_name in published for model in models)
    if not (models and published) or 2 * shared > min(len(models), len(published)) or plan.request.allow_destructive:
        return
    if released and (released.folder == here.folder or _descends_from(config.root, here.commit, released.commit)):
        return
    yield Problem(
        f"another project named `{config.name}` seems to use this warehouse: it was built from another folder, "
        f"and only {shared} of its {len(published)} models are here",
        Position(config.file),
        "give this project another `name`; if it is the same project, apply `headwater plan --allow-destructive`",
    )


def _descends_from(root: Path, head: git.Commit | None, released: git.Commit | None) -> bool:
    return bool(head and released and head.prefix == released.prefix and git.is_ancestor(root, released))


def _behind_release(root: Path, head: git.Commit | None, released: git.Commit | None) -> Iterator[Problem]:
    if released is None:
        return
    if head and (head.id == released.id or git.is_ancestor(root, released)):
        return
    # A shallow clone does not have the ancestors, so the commits' times have to decide.
    if head and head.time > released.time and git.is_shallow(root):
        return
    found = f"is at {head.id[:10]}, which does not contain it" if head else "has no commit that git can read"
    message = f"prod was released from the commit {released.id[:10]}, and this checkout {found}"
    yield Problem(message, hint=f"update the checkout; {_REVIEW}")
