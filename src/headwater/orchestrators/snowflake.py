"""A script of Snowflake Tasks. Each calls a procedure that runs Headwater in a container of the account."""

from __future__ import annotations

import json
import re

from msgspec import Struct
from msgspec.structs import replace

from headwater.compiler.rules.schedules import Pipeline, plain_name, schedules
from headwater.errors import Problem, error
from headwater.orchestrators.deployment import Definitions, Deployment, refuse_crons, rendered, unused_triggers
from headwater.orchestrators.tasks import Task, shared_appends, tasks_of
from headwater.sql.names import fitted

MOST_TASKS = 1000
MOST_NEIGHBOURS = 100
"""The most parents, and the most children, that Snowflake allows a task."""
MOST_RETRIES = 30
LONGEST = 24 * 3600
"""Seconds: what Snowflake accepts as a timeout."""

_USUAL_TIMEOUT = 6 * 3600
_SIGN_IN = """\
export SNOWFLAKE_CONNECTIONS="[default]
account = '$SNOWFLAKE_ACCOUNT'
host = '$SNOWFLAKE_HOST'
authenticator = 'oauth'
token_file_path = '/snowflake/session/token'"
exec headwater "$@"
"""


class _Step(Struct, frozen=True):
    """A task under its name in Snowflake. One without models only joins or fans out others."""

    name: str
    after: tuple[str, ...]
    models: tuple[str, ...] = ()
    timeout: int = _USUAL_TIMEOUT

    @property
    def job(self) -> str:
        """The name of its container job, cut to the length of a host name."""
        return fitted(self.name, "", 63)


def definitions(deployment: Deployment) -> Definitions:
    """Return a SQL script with a task graph for each schedule."""
    refuse_crons(deployment, "Snowflake", r"LW|#\d|(?<![\d/])7(?=\S*$)")
    _refuse_options(deployment)
    graph, prefix = deployment.graph, deployment.prefix
    pipelines = schedules(graph, prefix, deployment.schedule, joined=False).pipelines
    warnings = [*shared_appends(graph, pipelines), *unused_triggers(deployment)]
    graphs = []
    for pipeline in pipelines:
        root = _identifier(pipeline.name)
        steps = _steps(deployment, pipeline, root, single=deployment.single_task)
        if len(steps) >= MOST_TASKS:
            message = f"{root} would have over {MOST_TASKS:,} tasks, which Snowflake refuses, so one builds all of it"
            warnings.append(Problem(message, severity="warning"))
            steps = _steps(deployment, pipeline, root, single=True)
        graphs.append((root, f"USING CRON {pipeline.crons[0]} {deployment.config.timezone}", steps))
    if deployment.has_one_writer:
        hint = "write the tasks with the --connection that they are to use"
        message = f"the connection `{deployment.config.connection.name}` is a file, which is lost with each container"
        warnings.append(Problem(message, hint=hint, severity="warning"))
    text = rendered(
        "snowflake.sql",
        deployment=deployment,
        graphs=graphs,
        schema=_identifier(f"headwater_tasks_{prefix}"),
        pool=deployment.compute_pool or "headwater",
        specification=json.dumps({"spec": {"containers": [_container(deployment)]}}),
        takes_turns=deployment.config.state is None,
        longest=LONGEST,
    )
    return Definitions(f"{prefix}_tasks.sql", text, tuple(warnings))


def _refuse_options(deployment: Deployment) -> None:
    for name in (*filter(None, [deployment.compute_pool]), *deployment.secrets, *deployment.integrations):
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            raise error(f"`{name}` is not a plain name", hint="use letters, digits and underscores")
    if deployment.retries > MOST_RETRIES:
        raise error(f"Snowflake retries a task graph at most {MOST_RETRIES} times", hint="lower --retries")


def _container(deployment: Deployment) -> dict[str, object]:
    secrets = [
        {"snowflakeSecret": f"headwater.public.{name}", "secretKeyRef": "secret_string", "envVarName": name}
        for name in deployment.secrets
    ]
    return {
        "name": "headwater",
        "image": deployment.image or f"/headwater/public/images/{deployment.prefix}:latest".lower(),
        "command": ["sh", "-c", _SIGN_IN, "headwater"],
        "args": "ARGUMENTS",
    } | ({"secrets": secrets} if secrets else {})


def _steps(deployment: Deployment, pipeline: Pipeline, root: str, *, single: bool) -> list[_Step]:
    """Return a pipeline's tasks. Graphs cannot wait for each other, so the first builds parents from other ones."""
    graph = deployment.graph
    tasks = tasks_of(graph, pipeline, single=single)
    above = graph.ancestors(name for task in tasks for name in task.reads)
    if upstream := tuple(name for name, node in graph.nodes.items() if name in above and node.model):
        waiting = [replace(task, after=task.after or ("upstream",)) for task in tasks]
        tasks = [Task(name="upstream", models=upstream), *waiting]
    names = {task.name: _identifier(f"{pipeline.name}__{_without_dot(task.name)}") for task in tasks}
    steps = [
        _Step(
            names[task.name],
            tuple(names[before] for before in task.after) or (root,),
            task.models,
            min(task.timeout or _USUAL_TIMEOUT, LONGEST),
        )
        for task in tasks
    ]
    return _with_few_children(_with_few_parents(steps))


def _with_few_parents(steps: list[_Step]) -> list[_Step]:
    """Add tasks that only join others, wherever a task has more parents than Snowflake allows."""
    result = []
    for step in steps:
        if len(step.after) > MOST_NEIGHBOURS:
            starts = range(0, len(step.after), MOST_NEIGHBOURS)
            joins = [
                _Step(f"{step.name}__join_{start}", step.after[start : start + MOST_NEIGHBOURS]) for start in starts
            ]
            result += [*joins, replace(step, after=tuple(join.name for join in joins))]
        else:
            result.append(step)
    return result


def _with_few_children(steps: list[_Step]) -> list[_Step]:
    """Add tasks that only fan out, wherever a task has more children than Snowflake allows."""
    children: dict[str, list[str]] = {}
    for step in steps:
        for parent in step.after:
            children.setdefault(parent, []).append(step.name)
    forks = {
        (parent, child): f"{parent}__fork_{index - index % MOST_NEIGHBOURS}"
        for parent, names in children.items()
        if len(names) > MOST_NEIGHBOURS
        for index, child in enumerate(names)
    }
    result: dict[str, _Step] = {}
    for step in steps:
        after = {forks.get((parent, step.name), parent): parent for parent in step.after}
        result |= {fork: _Step(fork, (parent,)) for fork, parent in after.items() if fork != parent}
        result[step.name] = replace(step, after=tuple(after))
    return list(result.values())


def _without_dot(name: str) -> str:
    """Join a schema and a table by `__`, unless another pair could give the same, as `a._b` would for `a_.b`."""
    schema = name.partition(".")[0]
    return name if "__" in f"{schema}_" else name.replace(".", "__", 1)


def _identifier(name: str) -> str:
    """Return a name that needs no quotes, which a job cannot have. Names that differ only in case stay apart."""
    plain = plain_name(name, "a-z0-9_") if name != name.lower() else plain_name(name)
    return plain if plain[0].isalpha() else f"t_{plain}"
