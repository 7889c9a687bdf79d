"""Makes our models, sources and exposures of what was read."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from datetime import datetime
from functools import cached_property, reduce
from typing import Any, TypeVar

from msgspec.structs import replace

from headwater.digests import digest_of_text
from headwater.errors import HeadwaterError, Position, Problem, error, refuse_errors
from headwater.project.dbt.files.scope import Table
from headwater.project.dbt.files.secrets import concealed_as, is_held
from headwater.project.dbt.models.checks import Checks
from headwater.project.dbt.models.nodes import built_nodes
from headwater.project.dbt.models.settings import model_settings, source_settings, unknown_configs
from headwater.project.dbt.reading.calls import call_in
from headwater.project.dbt.reading.configs import in_properties
from headwater.project.dbt.reading.nodes import DbtNode
from headwater.project.dbt.reading.project import RUN_HOOKS, Reading
from headwater.project.load_model import refuse_bad_name
from headwater.project.model import THIS, Model
from headwater.project.model_files.bare_query import is_empty
from headwater.project.model_files.python_models import code_digest
from headwater.project.secrets.hide import without_secret
from headwater.project.seeds.columns import file_digest, seed_columns, seed_stamp
from headwater.project.settings.checks import Check
from headwater.project.settings.config import Config, Exposure, ProjectFile, Source
from headwater.project.settings.declare import keys_of, mapping
from headwater.project.settings.defaults import combine, read_layer
from headwater.project.settings.fields import node_of
from headwater.project.settings.model import MODEL_KEYS, SEED_KEYS, Settings
from headwater.project.source_yaml import as_list
from headwater.project.templates.render import RunValues, render_for_run, with_hooks_checked, with_sql
from headwater.project.templates.scope import scope_of
from headwater.sql.columns import spellings
from headwater.sql.tokens.lexer import blank_strings_and_comments

T = TypeVar("T")
_DESCRIBING = ("description", "owner", "tags", "meta")
_PLAIN_STATEMENT = re.compile(
    r"(?i)\s*(?:$|(?:insert|update|delete|truncate|grant|revoke|comment|analyze|select|begin|commit)\b"
    r"|create\s+(?:or\s+replace\s+)?(?:schema|table|macro|function)\b)"
)
_ANOTHER_TIME = datetime(2042, 1, 1)
"""Unlike the compiler's clock in every part: a year's first moment, far in the future."""


class Loader:
    """Our models, sources and exposures for one reading."""

    def __init__(self, reading: Reading) -> None:
        self.reading, self.checks = reading, Checks(reading)
        self.problems: list[Problem] = []
        self.nodes: dict[str, DbtNode] = {}
        """Those that become models, by their names in lower case."""
        for node in built_nodes(reading, self.checks):
            first = self.nodes.setdefault(key := node.table.name.lower(), node)
            if first is not node and first.kind != "source":
                message = f"two models are named {node.table.name}: {first.path} and {node.path}"
                problem = Problem(message, Position(node.path), "rename one, or give it another `alias` or `schema`")
                self.nodes[key] = replace(first, problems=(*first.problems, problem))

    def checks_of(self, name: str) -> list[tuple[Check, Position]]:
        """Return a table's checks, each with the place of its test."""
        return self.checks.by_table.get(self._key(name), [])

    def _key(self, name: str) -> str:
        node = self.nodes.get(name.lower())
        return node.id if node and node.kind == "test" else name.lower()

    @cached_property
    def sources(self) -> dict[str, Source]:
        """The sources. One that names a seed's or a model's table is that seed or model."""
        form, sources = mapping(keys_of(Source, ProjectFile())), dict[str, Source]()
        for node in (node for node in self.reading.nodes if node.kind == "source" and node.table.is_enabled):
            name, at = node.table.name, node.properties.position()
            if name.lower() in self.nodes or name.lower() in sources or node.template:
                continue
            problems, settings = list(self.checks.problems.get(name.lower(), ())), {}
            try:
                settings = form.read(node_of(self._without_secrets(source_settings(node, self.reading))))
            except HeadwaterError as failure:
                problems += (replace(problem, position=at) for problem in failure.problems)
            self.problems += (replace(problem, model=name) for problem in problems)
            checks = tuple(check for check, _ in self.checks_of(name))
            sources[name.lower()] = Source(name, position=at, has_more_columns=True, checks=checks, **settings)
        return {source.name: source for source in sources.values()}

    def exposures(self) -> Iterator[Exposure]:
        """Yield the exposures, with the tables among what they depend on."""
        reading = self.reading
        for package, written in reading.entries("exposures"):
            with reading.faults.gathered():
                config = reading.values.rendered(in_properties(written), package, "properties", written.position())
                calls = filter(None, map(call_in, written.names("depends_on")))
                tables = [table.name for call in calls if (table := reading.find(call, package)) and table.is_enabled]
                owner = ", ".join(
                    map(str, as_list(written.mapping("owner").get("name") or written.mapping("owner").get("email")))
                )
                if config.get("enabled") is not False:
                    description = self._hidden(reading.values.description(written, package))
                    about = description, written.text("url") or None, owner or None
                    yield Exposure(written.text("name"), tuple(tables), *about, written.position())

    def models(self, config: Config, known: Mapping[str, Model]) -> tuple[list[Model], list[Problem]]:
        """Load every enabled model, with all that is wrong. `known` is the models of an earlier call, by name."""
        models, problems = dict[str, Model](), list[Problem]()
        scripts = {
            key: [node for node in self.nodes.values() if node.fqn[1:2] == (key,) and node.kind == "operation"]
            for key in RUN_HOOKS
        }
        others = [node for node in self.nodes.values() if node.kind != "operation"]

        def add(node: DbtNode, waits_for: list[str]) -> list[str]:
            model, found = self.model(node, config, waits_for, known.get(node.table.name))
            problems.extend(replace(each, model=model.name) if each.severity == "error" else each for each in found)
            if node.kind == "operation" and not model.broken and is_empty(model.sql) and not model.asking:
                return waits_for
            models[model.name] = model
            return [model.name]

        last: list[str] = []
        for node in scripts["on-run-start"]:
            last = add(node, last)
        if not any(_has_unseen_effects(models[name]) for name in models):
            last = []
        for node in others:
            is_first = node.kind != "seed" and not any(
                parent.kind in ("model", "snapshot") for parent in self.reading.parents(node)
            )
            add(node, last if is_first else [])
        read = {parent.table.name for node in others for parent in self.reading.parents(node)}
        last = [node.table.name for node in others if node.table.name not in read and node.kind != "test"]
        for node in scripts["on-run-end"]:
            last = add(node, last)
        faults = (*self.reading.faults.problems, *self.reading.scope.faults.problems)
        return list(models.values()), list(dict.fromkeys((*faults, *self.problems, *problems)))

    def model(
        self, node: DbtNode, config: Config, waits_for: list[str], known: Model | None
    ) -> tuple[Model, list[Problem]]:
        """Load one node, unless `known` still holds. `waits_for` are the hooks that have to run before it."""
        language: Any = "seed" if node.kind == "seed" else "python" if node.is_python else "sql"
        scope, table = self.reading.scope, node.table
        model = Model(
            schema=table.schema, table=table.identifier, path=node.path, language=language, dialect=scope.dialect
        )
        problems = [*node.problems, *self.checks.problems.get(self._key(model.name), ())]
        try:
            model = replace(model, text=self._text(node))
            problems += unknown_configs(node, self.reading) if node.kind != "operation" else ()
            refuse_errors(problems)
            refuse_bad_name(model, lambda _: node.position("schema"))
            written = {"materialized": "script"} if node.kind == "operation" else model_settings(node, self.reading)
            written = self._without_secrets(written)
            checks = tuple(check for check, _ in self.checks_of(model.name))
            stamp = seed_stamp(config.root, node.path) if language == "seed" else ""

            key = repr((scope.stamp, stamp, model, written, checks, waits_for, node, self.reading.parent_tables(node)))
            key += repr(list(self.nodes)) if node.kind == "operation" else ""

            def load_key(loaded: Model) -> str:
                return "" if stamp is None else digest_of_text(f"{key}{scope_of(config).answers(loaded.lookups)}")

            if known and known.load_key and not known.broken and known.load_key == load_key(known):
                return known, problems
            # A secret that reached its settings through YAML is concealed like one in its SQL.
            model = replace(model, environment_variables=self._secrets_in(key))
            model = self._completed(replace(model, settings=_settings(node, written, checks)), node, config, waits_for)
            return replace(model, load_key=load_key(model)), problems
        except HeadwaterError as failure:
            return replace(model, broken=True, settings=Settings()), list(failure.problems)

    def _text(self, node: DbtNode) -> str:
        """Return the text that errors in a node's SQL are shown in."""
        if node.kind == "source":
            # Its location may hold a secret, and a model's text is stored as it is.
            return "\n" * (node.properties.line - 1) + f"- name: {node.name}"
        has_file = node.kind in ("model", "snapshot") and node.path.lower().endswith((".sql", ".py"))
        return self.reading.scope.root.text(node.path) if has_file else node.template

    def _without_secrets(self, settings: dict[str, Any]) -> dict[str, Any]:
        """Hide secrets in the settings that only describe, which are stored and shown as they are."""
        hidden = settings | {key: self._hidden(settings[key]) for key in _DESCRIBING if key in settings}
        if isinstance(columns := settings.get("columns"), dict):
            hidden["columns"] = {
                name: self._without_secrets(each) if isinstance(each, dict) else each for name, each in columns.items()
            }
        return hidden

    def _hidden(self, value: T) -> T:
        return reduce(without_secret, list(self.reading.values.memo.secrets), value)

    def _secrets_in(self, text: str) -> tuple[str, ...]:
        """Return the names under which `conceal` knows the secrets that reached a text."""
        read = self.reading.values.memo.secrets
        return tuple(dict.fromkeys(concealed_as(read[secret]) for secret in read if is_held(secret, text)))

    def _completed(self, model: Model, node: DbtNode, config: Config, waits_for: list[str]) -> Model:
        if model.language == "seed":
            columns = seed_columns(config.root, model)
            # dbt passes over a type or a description for a column that is not there.
            kept = {name: column for name, column in model.settings.columns.items() if name in spellings(columns)}
            settings = replace(model.settings, columns=kept)
            return replace(
                model, settings=settings, seed_columns=columns, file_digest=file_digest(config.root, model.path)
            )
        if model.language == "python":
            if (missing := self.reading.unknown_call(node)) or self.reading.scope.adapter != "duckdb":
                raise error(f"{model.name}: {missing or 'a Python model runs only on DuckDB'}", Position(model.path))
            seen = digest_of_text(f"{code_digest(model.path, model.text)}{node.config.values}")
            model = replace(model, file_digest=seen)
        else:
            model = _with_branches_noted(with_sql(model, scope_of(config))[0], config)
            if is_empty(model.sql) and not model.asking and node.kind != "operation":
                raise error("this model has no query", Position(model.path), "write a SELECT, or set `enabled: false`")
        unseen = (table.name for table in self._unseen_parents(model, node) if table.name != model.name)
        depends_on = (*model.settings.depends_on, *waits_for, *unseen)
        settings = replace(model.settings, depends_on=tuple(dict.fromkeys(depends_on)))
        return with_hooks_checked(replace(model, settings=settings), scope_of(config))

    def _unseen_parents(self, model: Model, node: DbtNode) -> list[Table]:
        """Return the parents that the compiler will not find in the model's SQL, such as a `ref` in a comment."""
        if model.asking and node.kind == "operation" and "on-run-end" in node.fqn:
            # It may ask about any table, by a name that it takes from `graph`.
            return [each.table for each in self.nodes.values() if each.kind in ("model", "seed", "snapshot")]
        parents = [] if model.asking else self.reading.parent_tables(node)
        if model.language == "python" or not parents:
            return parents
        code = blank_strings_and_comments(f"{model.sql}\n{model.incremental_sql or ''}", model.dialect)
        words = set(re.findall(r"\w+", code))
        return [each for each in parents if each.kind != "source" and each.identifier not in words]


def _has_unseen_effects(script: Model) -> bool:
    """Tell whether every model has to wait for a script, and be built after it.

    The compiler itself finds those that read a table which it writes, or call a function which it creates.
    """
    statements = blank_strings_and_comments(script.sql).split(";")
    return script.broken or bool(script.asking) or not all(map(_PLAIN_STATEMENT.match, statements))


def _settings(node: DbtNode, written: dict[str, Any], checks: tuple[Check, ...]) -> Settings:
    """Validate settings as those of any model's frontmatter are. A fault is shown where the node's config is."""
    try:
        layer = read_layer(node_of(written), SEED_KEYS if node.kind == "seed" else MODEL_KEYS)
        settings = combine([layer], materialized="seed" if node.kind == "seed" else "view", versioned=True)
    except HeadwaterError as failure:
        raise HeadwaterError(
            *(
                replace(each, message=f"{node.table.name}: {each.message}", position=node.position("materialized"))
                for each in failure.problems
            )
        ) from None
    return replace(settings, checks=(*checks, *settings.checks))


def _with_branches_noted(model: Model, config: Config) -> Model:
    """Mark a model whose SQL has another shape at another time, so that any edit of it counts as a change."""
    if "clock" not in model.run_values or model.asking or model.settings.incremental:
        return model
    try:
        shapes = {
            re.sub(r"'[^']*'|\d+", "", sql)
            for sql in (model.sql, render_for_run(model, config, RunValues(THIS, _ANOTHER_TIME)))
        }
    except HeadwaterError:
        shapes = set()
    if len(shapes) == 1 and not re.search(r"\{%-?\s*(?:el)?if\b[^%]*(?:run_started_at|modules\.datetime)", model.text):
        return model
    seen = digest_of_text(f"{model.text}{scope_of(config).answers(model.lookups)}")
    return replace(model, branches_on_time=True, file_digest=seen)
