"""A DAG file for Airflow 3."""

from __future__ import annotations

from headwater.compiler.rules.schedules import Pipeline, Schedules, plain_name, schedules
from headwater.orchestrators.deployment import Definitions, Deployment, refuse_crons, rendered
from headwater.orchestrators.python_text import without_blanks
from headwater.orchestrators.tasks import Task, shared_appends, tasks_of


def definitions(deployment: Deployment) -> Definitions:
    """Return a Python file with a DAG for each schedule."""
    refuse_crons(deployment, "Airflow", r"LW|\dL")
    found = schedules(deployment.graph, deployment.prefix, deployment.schedule)
    dags = {pipeline.name: _dag(deployment, found, pipeline) for pipeline in found.pipelines}
    start = deployment.catch_up_from and deployment.catch_up_from.isoformat()
    text = rendered("airflow.py", deployment=deployment, dags=dags, start=start)
    return Definitions(f"{deployment.prefix}_dags.py", text, tuple(shared_appends(deployment.graph, found.pipelines)))


def _dag(deployment: Deployment, found: Schedules, pipeline: Pipeline) -> dict[str, object]:
    tasks = tasks_of(deployment.graph, pipeline, single=deployment.single_task)
    return without_blanks(
        cron=pipeline.crons[0] if len(pipeline.crons) == 1 else None,
        reads={_id(name): found.crons[name] for name in sorted({name for task in tasks for name in task.reads})},
        tasks={_id(task.name): _task(deployment, found, pipeline, task) for task in tasks},
    )


def _task(deployment: Deployment, found: Schedules, pipeline: Pipeline, task: Task) -> dict[str, object]:
    nodes = [deployment.graph.nodes[name] for name in task.models]
    settings = [node.model.settings for node in nodes if node.model]
    # Only a model's own DAG announces it: another builds it at times that do not show how far its schedule has come.
    announced = [_id(name) for name in task.models if found.crons[name] in ((), pipeline.crons)]
    owners = sorted({own.owner for own in settings if own.owner})
    return without_blanks(
        models=task.models != (_id(task.name),) and task.models,
        after=[_id(name) for name in task.after],
        reads=[_id(name) for name in task.reads],
        triggers=sorted({dag for own in settings for dag in own.triggers}),
        timeout=task.timeout,
        owner=deployment.hide(", ".join(owners)),
        doc=len(nodes) == 1 and deployment.hide(nodes[0].description or ""),
    ) | ({} if announced == [_id(task.name)] else {"assets": announced})


def _id(name: str) -> str:
    return plain_name(name, r"A-Za-z0-9_.-")
