"""The names that a template can use, and a record of those that it did."""

from __future__ import annotations

import re
from collections.abc import Mapping
from copy import deepcopy
from functools import cached_property
from typing import Any

from jinja2 import TemplateError, TemplateRuntimeError, TemplateSyntaxError, Undefined, UndefinedError, pass_context
from jinja2.runtime import Context
from jinja2.utils import missing
from msgspec.structs import replace

from headwater.errors import HeadwaterError, Position, did_you_mean, error
from headwater.project.model import RunValue
from headwater.project.secrets.derived import note_what_is_derived
from headwater.project.settings.config import Config
from headwater.project.settings.variables import typed_like
from headwater.project.templates.questions import AskError, Questions
from headwater.project.templates.sandbox import CURRENT, SANDBOX, Printable, Rendering, compiled, failing_lines, limited
from headwater.project.templates.scope import TemplateScope
from headwater.project.templates.table_names import TableText
from headwater.sql.dialects import COMMONLY_RESERVED, dialect_facts
from headwater.sql.quote import quote_identifier, quote_literal

_NOT_A_TEMPLATE = "if this is plain SQL, put `template: false` in the frontmatter"
_ASKING = ("run_query", "statement", "load_result", "adapter", "load_relation", "execute")
_NULL_IN_KEY = "'_dbt_utils_surrogate_key_null_'"


class _HintedError(TemplateRuntimeError):
    def __init__(self, message: str, hint: str) -> None:
        super().__init__(message)
        self.hint = hint


class _UndefinedVariableError(_HintedError):
    def __init__(self, message: str, hint: str, variable: str) -> None:
        super().__init__(message, hint)
        self.variable = variable


class _FalseText(str):
    """The word false in a variable that is text. It prints as it was typed, and fails an `if`."""

    __slots__ = ()

    def __bool__(self) -> bool:
        return False


class TemplateContext:
    """Gives one rendering its variables, macros and functions, and records which it used."""

    def __init__(
        self,
        scope: TemplateScope,
        dialect: str,
        run_values: Mapping[str, tuple[RunValue, Any]],
        questions: Questions | None = None,
    ) -> None:
        """Without `questions`, the template cannot ask about tables."""
        self._questions = questions
        self._scope, self._config, self._dialect, self._run_values = scope, scope.config, dialect, run_values
        self._modules: dict[str, Any] = {}
        self._functions: dict[str, Any] = {
            **SANDBOX.globals,
            "var": self.var,
            "env_var": self.env_var,
            "ref": self.ref,
            "source": self.source,
            "surrogate_key": self.surrogate_key,
        }
        self.lookups: set[str] = set()
        self.used_run_values: set[RunValue] = set()
        self.environment_variables: set[str] = set()

    def render(self, path: str, template: str) -> tuple[str, tuple[int, ...]]:
        """Return the output, and for each of its lines the template's line. Any failure becomes a problem."""
        try:
            sql, lines = self._run(path, template)
        except Exception as failure:  # A template is a program: any exception in it is its author's to mend.
            self._note_secrets(path, template, str(failure))
            raise self._explained(failure, path, template) from None
        self._note_secrets(path, template, sql)
        return sql, lines

    def _run(self, path: str, template: str) -> tuple[str, tuple[int, ...]]:
        return Rendering(self._resolve, self._dialect).run(path, template)

    def _note_secrets(self, path: str, template: str, rendered: str) -> None:
        def render(config: Config) -> str:
            scope, questions = replace(self._scope, config=config), self._questions and self._questions.replayed()
            return TemplateContext(scope, self._dialect, self._run_values, questions)._run(path, template)[0]

        note_what_is_derived(self._config, self.lookups, template, rendered, render)

    def var(self, name: str, default: Any = missing) -> Any:
        value = self._variable(name)
        if value is missing and default is missing:
            raise _UndefinedVariableError(f"the variable `{name}` is not defined", self._undefined_hint(name), name)
        is_untyped = name in self._config.untyped_variables or name not in self._config.variables
        if is_untyped and isinstance(value, str) and _is_typed(default):
            try:
                return _for_template(typed_like(default, name, str(value)))
            except HeadwaterError as failure:
                giver = "a --var" if name in self._config.variables else "an environment variable"
                raise _HintedError(failure.problems[0].message, f"{giver} takes the type of this default") from None
        return _false_if_so_spelled(default) if value is missing else value

    def env_var(self, name: str, default: Any = missing) -> Any:
        value = self._environment_variable(name)
        if value is missing and default is missing:
            hint = f"set it, put it in .env, or write env_var('{name}', 'default')"
            raise _UndefinedVariableError(f"the environment variable `{name}` is not set", hint, name)
        return default if value is missing else value

    def ref(self, *names: str) -> str:
        """Return a model's name, quoted where it has to be."""
        if not 1 <= len(names) <= 2:
            raise TemplateRuntimeError("ref() takes a model's name, or its schema and its name")
        parts = [part for name in names for part in str(name).split(".")]
        if self._questions:
            self._questions.mention(tuple(part.lower() if _is_plain(part) else part for part in parts))
        text = ".".join(part if _is_plain(part) else quote_identifier(part, self._dialect) for part in parts)
        return TableText.of(text, parts)

    def source(self, schema: str, table: str) -> str:
        return self.ref(schema, table)

    def surrogate_key(self, *columns: Any) -> str:
        """Return an expression for the MD5 of the columns, as `dbt_utils` computes it."""
        listed = list(columns[0] if len(columns) == 1 and not isinstance(columns[0], str) else columns)
        if not listed:
            raise TemplateRuntimeError("surrogate_key() needs at least one column")
        facts = dialect_facts(self._dialect)
        texts = [f"coalesce(cast({column} as {facts.text_type}), {_NULL_IN_KEY})" for column in listed]
        if not facts.pipes_concatenate and len(texts) > 1:
            return facts.md5_hex.format("concat({})".format(", '-', ".join(texts)))
        return facts.md5_hex.format(" || '-' || ".join(texts))

    def _resolve(self, name: str) -> Any:
        self.lookups.add(f"macro:{name}")
        if file := self._scope.macros.get(name):
            if file.path not in self._modules:
                self._modules[file.path] = compiled(file.path, file.text).make_module()
            return getattr(self._modules[file.path], name, missing)
        if name in self._run_values:
            kind, value = self._run_values[name]
            self.used_run_values.add(kind)
            return value
        if name == "env":
            self.lookups.add("env:")
            return self._config.environment
        if name in self._functions:
            return self._functions[name]
        value = self._variable(name)
        return self._asking_names[name] if value is missing and name in _ASKING and self._questions else value

    @cached_property
    def _asking_names(self) -> Mapping[str, Any]:
        from headwater.project.templates.warehouse.names import warehouse_names

        assert self._questions is not None
        names = warehouse_names(self._questions, self._dialect)
        adapter, this = names["adapter"], self._run_values.get("this", (None, None))[1]
        by_parts = adapter.get_relation

        def get_relation(database: Any = None, schema: Any = None, identifier: Any = None) -> Any:
            is_own = (
                isinstance(this, TableText) and f"{schema}.{identifier}".lower() == f"{this.schema}.{this.name}".lower()
            )
            return adapter.load_relation(this) if is_own else by_parts(database, schema, identifier)

        adapter.get_relation = get_relation
        return names

    def _variable(self, name: str) -> Any:
        self.lookups.add(f"var:{name}")
        if name not in self._config.variables:
            return _false_if_so_spelled(self._environment_variable(name))
        self.environment_variables.update(self._config.variable_origins.get(name, ()))
        return _for_template(self._config.variables[name])

    def _environment_variable(self, name: str) -> Any:
        self.lookups.add(f"env_var:{name}")
        if name in self._config.process_environment:
            self.environment_variables.add(name)
        return self._config.process_environment.get(str(name), missing)

    def _undefined_hint(self, name: str) -> str:
        if re.fullmatch(r"(sl_)?(start|end)_(date|time)(_inclusive)?", name):
            return "only a model with `incremental` has an interval"
        if name == "config":
            return "settings go in the frontmatter: /*--- materialized: table ---*/"
        known = [*self._config.variables, *self._scope.macros, *self._functions, *self._run_values, *_ASKING, "env"]
        return did_you_mean(name, known) or f"add it under `vars` in headwater.yml, or pass --var {name}=..."

    def _explained(self, failure: Exception, path: str, template: str) -> HeadwaterError:
        """Return the error for a failed rendering, at the tag that failed."""
        texts = {file.path: file.text for file in self._scope.macros.values()} | {path: template}
        lines = [(file, line) for file, line in failing_lines(failure) if file in texts] or [(path, 0)]
        message, hint, word = f"this template fails: {failure}", None, ""
        if isinstance(failure, TemplateSyntaxError):
            lines.append((failure.filename or path, failure.lineno))
            message = f"invalid template: {(failure.message or '').rstrip('.')}"
            hint = _NOT_A_TEMPLATE if lines[-1][0] == path else None
        elif isinstance(failure, UndefinedError) and (found := re.fullmatch(r"'(\w+)' is undefined", str(failure))):
            word = found[1]
            message, hint = f"`{word}` is not defined", self._undefined_hint(word)
        elif isinstance(failure, RecursionError):
            message = "this template nests too deep, or a macro calls itself without end"
        elif isinstance(failure, TemplateError | AskError):
            message, hint = str(failure), failure.hint if isinstance(failure, _HintedError | AskError) else None
            message = re.sub(r"^'?headwater\.[\w.]+ object'?", "this value", message)
        file, line = lines[-1]
        if file != path:
            message += f" (in a macro that {path}:{lines[0][1]} calls)"
        position = tag_position(file, texts[file], line, word)
        if word and file == path and re.search(r"'\{\{\w", position.text):
            hint = f"{hint}; {_NOT_A_TEMPLATE}"
        if isinstance(failure, _UndefinedVariableError):
            return error(message, position, hint, code="undefined_variable", subject=failure.variable)
        return error(message, position, hint, code="undefined_name" if word else "general", subject=word or None)


def tag_position(path: str, text: str, line: int, word: str) -> Position:
    written = "".join(text.split("\n")[line - 1 : line]) if line else ""
    tag = re.search(r"\{[{%#].*?([}%#]\}|$)", written)
    found = re.compile(rf"\b{word}\b").search(written, tag.start() if tag else 0) if word else None
    start, end = mark.span() if (mark := found or tag) else (len(written) - len(written.lstrip()), len(written))
    return Position(path, line, start + 1, max(1, end - start), written)


def _false_if_so_spelled(value: Any) -> Any:
    return _FalseText(value) if isinstance(value, str) and value.lower() == "false" else value


def _for_template(value: Any) -> Any:
    """Return a copy of a variable's value, since a template may append to a list that the next must not see."""
    if type(value) is dict:
        return {key: _for_template(item) for key, item in value.items()}
    if type(value) is list:
        return [_for_template(item) for item in value]
    return _false_if_so_spelled(deepcopy(value))


def _is_typed(default: Any) -> bool:
    return isinstance(default, str | int | float | list | tuple | dict)


def _is_plain(name: str) -> bool:
    return bool(re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name)) and name.lower() not in COMMONLY_RESERVED


@pass_context
def _literal(context: Context, value: Any) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(_literal(context, item) for item in value)
    return quote_literal(str(value) if isinstance(value, Undefined | Printable) else value, CURRENT.get().dialect)


@pass_context
def _identifier(_: Context, name: Any) -> str:
    return quote_identifier(str(name), CURRENT.get().dialect)


SANDBOX.filters.update(literal=limited("literal", _literal), identifier=limited("identifier", _identifier))
