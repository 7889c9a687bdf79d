"""Finds the secrets that a rendering read, and what it made of them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import reduce

from headwater.project.dbt.files.scope import MISSING, Scope
from headwater.project.secrets.derived import Change, note_derived_from
from headwater.project.secrets.hide import SHORTEST_SECRET, known_forms, note_derived, secrets_among, without_secret
from headwater.project.settings.secret_names import is_secret_variable, looks_secret

Variable = tuple[str, str]
"""`var` or `env_var`, and a name."""


def variables_in(lookups: Iterable[str]) -> list[Variable]:
    """Return the variables among a rendering's lookups."""
    parts = (lookup.partition(":") for lookup in sorted(lookups))
    return [(kind, name) for kind, _, name in parts if kind in ("var", "env_var")]


def value_of(variable: Variable, scope: Scope, package: str) -> object:
    """Return what a variable is set to, as it is written, or MISSING."""
    function, name = variable
    return scope.variable(name, package) if function == "var" else scope.environment.get(name, MISSING)


def secrets_read(lookups: Iterable[str], scope: Scope, package: str) -> dict[str, Variable]:
    """Return each secret among what was looked up, with the variable that holds it."""
    return {
        secret: variable
        for variable in variables_in(lookups)
        if (value := value_of(variable, scope, package)) is not MISSING
        for secret in secrets_among({variable[1]: value}, is_secret_variable if variable[0] == "var" else looks_secret)
        if len(secret) >= SHORTEST_SECRET and "{{" not in secret
    }


def secrets_in_configs(
    known: Mapping[str, Variable], given: object, lookups: Collection[str], scope: Scope
) -> dict[str, Variable]:
    """Return the known secrets that a rendering may have read from a config: in what it was given, or in `graph`."""
    if not known:
        return {}
    text = "\n".join(_texts((given, scope.tables.graph() if scope.tables and "graph:" in lookups else ())))
    return {secret: known[secret] for secret in list(known) if is_held(secret, text)}


def is_held(secret: str, text: str) -> bool:
    """Tell whether a text holds a secret, or something that was made of it."""
    return any(form in text for form in known_forms(secret))


def concealed_as(variable: Variable) -> str:
    """Return the name under which `conceal` knows a variable."""
    function, name = variable
    return name if function == "env_var" else f"var {name}"


def note_what_was_made(
    secrets: dict[str, Variable],
    scope: Scope,
    package: str,
    template: str,
    made: object,
    again: Callable[[Scope], object],
) -> None:
    """Find what a rendering took from these secrets, and have it hidden too. `again` renders in another scope."""
    names = (name for function, name in secrets.values() if function == "var")
    variables = {**scope.variables, **{name: scope.variable(name, package) for name in names}}

    def other(change: Change) -> str:
        return "\n".join(_texts(again(scope.with_change(change, variables))))

    # What the template itself spells out is no secret, but this one may hold the configs that it was given.
    template = reduce(without_secret, secrets, template)
    note_derived_from(secrets, template, "\n".join(_texts(made)), other)
    for secret, variable in secrets.items():
        # What is stored is concealed by a variable's whole value, of which a URL's password is only a part.
        note_derived(str(value_of(variable, scope, package)), known_forms(secret))


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, dict | list | tuple):
        for item in value.items() if isinstance(value, dict) else value:
            yield from _texts(item)
    else:
        yield str(value)
