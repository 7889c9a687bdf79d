"""Keeps the values of environment variables and passwords out of what is stored or shown.

What is stored goes through `conceal`, which replaces each value with a marker that holds its name and a digest.
`reveal` puts the value back if the environment still has it. What is shown goes through `redact`, which replaces
secrets with `***` for good. Both also cover the quoted spellings of a value, and the texts that templates made of it
(see `derived.py`). `redact` also covers the pieces that code may cut off a secret (see `pieces.py`).
"""

from __future__ import annotations

import re
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from hashlib import shake_128
from typing import Any
from urllib.parse import quote, unquote

from msgspec.structs import replace

from headwater.digests import digest_of_text
from headwater.errors import Problem
from headwater.project.model import Model
from headwater.project.secrets.pieces import encoded_forms, secret_pieces, slices_in, without_any_form
from headwater.project.settings.config import Config
from headwater.project.settings.secret_names import is_secret_variable, looks_secret
from headwater.sql.dialects import DIALECTS
from headwater.sql.quote import quote_identifier, quote_literal

SHORTEST_SECRET = 4
"""A shorter value keeps no secret, and would be found all over ordinary SQL."""
_HIDDEN = "***"
_MARKER = re.compile(r"<<env:([^:<>]+):([0-9a-f]{12})(?:_([0-9a-f]+))?>>")
"""The last part is for a text that was derived from the value: that text, enciphered with the value."""
_URL_PASSWORD = re.compile(r"://[^/\s:@]*:([^\s/]+)@")
_PARAMETER_PASSWORD = re.compile(r"(?i)(?:password|pwd|token|secret)\s*=\s*(?:'([^']*)'|([^\s&;']+))")
_NOTING = threading.Lock()
_DERIVED: dict[str, frozenset[str]] = {}
"""By a value, the texts that templates have made of it. It only grows, and lasts as long as the process."""


def note_derived(value: str, texts: Iterable[str]) -> None:
    """From now on, hide these texts wherever the value is hidden."""
    if found := {text for text in texts if len(text) >= SHORTEST_SECRET and text != value}:
        with _NOTING:
            _DERIVED[value] = _DERIVED.get(value, frozenset()) | found


def concealable(config: Config) -> dict[str, str]:
    """Return the values that `conceal` may hide, by name: the environment, and the secrets in variables."""
    return config.process_environment | _secrets_in_variables(config)


@lru_cache(maxsize=1)
def _secrets_in_variables(config: Config) -> dict[str, str]:
    """Return the variables that look secret as `var NAME`, and the secrets inside others as `var NAME secret N`."""
    found = {}
    for name, value in config.variables.items():
        if looks_secret(name):
            found[f"var {name}"] = str(value)
        else:
            inside = enumerate(secrets_among({name: value}, is_secret_variable), 1)
            found.update({f"var {name} secret {number}": secret for number, secret in inside})
    return found


def with_secrets_noted(models: list[Model], config: Config) -> list[Model]:
    """Add to each model's `environment_variables` the secrets that reach it through a variable or a hook."""
    secrets = {
        n: {form.lower() for form in known_forms(v)}
        for n, v in concealable(config).items()
        if len(v) >= SHORTEST_SECRET and looks_secret(n.removeprefix("var "))
    }

    def noted(model: Model) -> Model:
        hooks = (*model.settings.pre_sql, *model.settings.post_sql)
        if not (model.lookups or hooks):
            return model
        text = "".join((model.sql, model.incremental_sql or "", *hooks)).lower()
        found = {
            name
            for name, forms in secrets.items()
            if any(form in text for form in forms) or (hooks and name.startswith("var "))
        }
        return replace(model, environment_variables=tuple(sorted(found.union(model.environment_variables))))

    return [noted(model) for model in models] if secrets else models


def conceal(text: str, values: Mapping[str, str]) -> str:
    """Replace each variable's value, and what templates made of it, with markers that `reveal` undoes."""
    long_enough = [(name, value) for name, value in sorted(values.items()) if len(value) >= SHORTEST_SECRET]
    derived = {
        spelling: _derived_marker(name, value, spelling)
        for name, value in long_enough
        for spelling in _derived_spellings(value)
        if spelling in text
    }
    whole = {
        spelling: f"<<env:{name}:{_mark(name, spelling)}>>"
        for name, value in long_enough
        for spelling in _spellings(value)
    }
    return _replace_all(text, derived | whole)


def reveal(text: str, environment: Mapping[str, str]) -> str | None:
    """Return the text as it was before `conceal`, or None if one of its variables now has another value."""
    values = {}
    for name, mark, enciphered in set(_MARKER.findall(text)):
        value = environment.get(name, "")
        if enciphered:
            derived = _ciphered(bytes.fromhex(enciphered), value, mark).decode(errors="replace")
            if _mark(name, f"{value} {derived}") != mark:
                return None
            # The text may come from a cache, so that no template is rendered in this process.
            note_derived(value, [derived])
            values[name, mark] = derived
            continue
        spellings = {_mark(name, spelling): spelling for spelling in _spellings(value)}
        if mark not in spellings:
            return None
        values[name, mark] = spellings[mark]
    return _MARKER.sub(lambda marker: values[marker[1], marker[2]], text)


def redact(text: str, config: Config) -> str:
    """Hide passwords, the values of variables whose names look secret, and what templates made of those."""
    return redactor(config)(text)


def redactor(config: Config) -> Callable[[str], str]:
    """Return `redact` for many texts, once all templates are rendered."""
    options = (item.options for item in (config.connection, *config.connections.values()))
    secrets = {
        secret for item in (config.process_environment, config.variables, *options) for secret in secrets_among(item)
    }
    forms = {form for secret in secrets for form in (secret, unquote(secret), quote(secret, safe="", errors="replace"))}
    hidden = {spelling: _HIDDEN for form in forms if len(form) >= SHORTEST_SECRET for spelling in _spellings(form)}
    for value in list(_DERIVED):
        # Of a value that only holds a secret, as a URL does, the host's name is none.
        of_secret = (item for item in _derived_spellings(value) if value in secrets or _is_part(item, value, secrets))
        hidden.update(dict.fromkeys(of_secret, _HIDDEN))
    hidden.update({form: _HIDDEN for secret in secrets for form in encoded_forms(secret)})
    pieces = {piece for secret in secrets for piece in secret_pieces(secret)}
    hidden.update(dict.fromkeys(pieces, _HIDDEN))

    def hide(text: str) -> str:
        text = _replace_all(text, hidden)
        text = _replace_all(text, dict.fromkeys(slices_in(text, pieces), _HIDDEN))
        return _URL_PASSWORD.sub(lambda url: f"{url[0][: url.start(1) - url.start()]}{_HIDDEN}@", text)

    return hide


def redacted(problem: Problem, config: Config) -> Problem:
    """Return the problem with its texts passed through `redact`."""
    hint, subject = (text and redact(text, config) for text in (problem.hint, problem.subject))
    return replace(problem, message=redact(problem.message, config), hint=hint, subject=subject)


def without_secret(value: Any, secret: str) -> Any:
    """Return a plain value with `***` for a secret, its pieces, and what templates made of it, at any depth."""
    if isinstance(value, dict):
        return {without_secret(key, secret): without_secret(item, secret) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(without_secret(item, secret) for item in value)
    hidden = without_any_form(_replace_all(str(value), dict.fromkeys(_derived_spellings(secret), _HIDDEN)), secret)
    return value if hidden == str(value) or isinstance(value, bool | None) else hidden


def known_forms(secret: str) -> set[str]:
    """Return a secret and the texts that templates have made of it."""
    return {secret, *_DERIVED.get(secret, ())}


def secrets_among(values: Mapping[str, Any], is_secret: Callable[[str], bool] = looks_secret) -> Iterator[str]:
    """Yield the values whose names look secret, at any depth, and the passwords inside the others."""
    for name, value in values.items():
        if isinstance(value, dict):
            yield from secrets_among(value, is_secret)
        elif is_secret(name) and not isinstance(value, bool | None) and str(value).lower() not in ("true", "false"):
            yield str(value)
        for item in value if isinstance(value, list) else ():
            yield from secrets_among({"": item}, is_secret)
        if isinstance(value, str):
            yield from _URL_PASSWORD.findall(value)
            yield from (quoted or bare for quoted, bare in _PARAMETER_PASSWORD.findall(value))


def _spellings(value: str) -> set[str]:
    """Return the value as it is, in the other letter cases, and as it stands between quotes in each dialect."""
    if not value or re.fullmatch(r"[\w .:/+=-]*", value):
        return {value, value.upper(), value.lower()}
    quoted = {write(value, dialect) for dialect in DIALECTS for write in (quote_literal, quote_identifier)}
    return {value, *(re.sub(r"(?s)^[A-Za-z]*.(.*).$", r"\1", spelling) for spelling in quoted)}


def _derived_spellings(value: str) -> set[str]:
    return {spelling for text in _DERIVED.get(value, ()) for spelling in _spellings(text)}


def _is_part(text: str, value: str, secrets: Iterable[str]) -> bool:
    return any(text.lower() in secret.lower() for secret in secrets if secret in value)


def _derived_marker(name: str, value: str, text: str) -> str:
    """Return the marker for a text made of a value. Its digest covers the value, or a short piece could be guessed."""
    mark = _mark(name, f"{value} {text}")
    return f"<<env:{name}:{mark}_{_ciphered(text.encode(), value, mark).hex()}>>"


def _ciphered(data: bytes, value: str, mark: str) -> bytes:
    """Encipher the data, or decipher it."""
    stream = shake_128(f"{mark} {value}".encode(errors="replace")).digest(len(data))
    return bytes(byte ^ key for byte, key in zip(data, stream, strict=True))


def _mark(name: str, spelling: str) -> str:
    return digest_of_text(f"{name}={spelling}")[:12]


def _replace_all(text: str, replacements: Mapping[str, str]) -> str:
    """Replace in one pass and longest first, so that a value inside another value or a marker does no harm."""
    present = sorted((old for old in replacements if old in text), key=len, reverse=True)
    if not present:
        return text
    pattern = "|".join([_MARKER.pattern, *map(re.escape, present)])
    return re.sub(pattern, lambda found: replacements.get(found[0], found[0]), text)
