"""Fills in `${VAR}` and `${VAR:-default}` in `headwater.yml`."""

from __future__ import annotations

import io
import os
import re
from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from headwater.errors import error
from headwater.project.settings.fields import YamlNode, by_name, each
from headwater.project.settings.secret_names import looks_secret
from headwater.project.settings.yaml import scalar
from headwater.project.text_files import read_text

_REFERENCE = re.compile(r"\$\$\{|\$\{(?:([A-Za-z_]\w*)(?::-([^}]*))?\})?")


def read_environment(root: Path) -> dict[str, str]:
    """Return the environment's variables, over those of `.env`."""
    if not (root / ".env").is_file():
        return dict(os.environ)
    from dotenv.main import DotEnv

    # `dotenv_values` would let the file win over the environment in a `${NAME}` of its own.
    from_file = DotEnv(None, io.StringIO(read_text(root, ".env")), override=False).dict()
    return {name: value for name, value in from_file.items() if value is not None} | dict(os.environ)


def fill(node: YamlNode, environment: Mapping[str, str], path: tuple[str, ...] = ()) -> YamlNode:
    """Return the node with every reference in its values replaced. `path` has the keys that lead to it."""
    if isinstance(node.value, dict):
        children = by_name(node, lambda child: fill(child, environment, (*path, child.key)))
        return replace(node, value=children, filled_from=sum((c.filled_from for c in children.values()), ()))
    if isinstance(node.value, list):
        items = each(node, lambda item: fill(item, environment, path))
        return replace(node, value=list(items), filled_from=sum((item.filled_from for item in items), ()))
    return _fill_scalar(node, environment, hides_secrets=_only_describes(path)) if "${" in node.written else node


def _only_describes(path: tuple[str, ...]) -> bool:
    """Tell whether a value is a mere text, which is stored and shown in comments and pages."""
    match path:
        case ("defaults" | "sources", _, "columns", _, key, *_) | ("defaults" | "sources" | "exposures", _, key, *_):
            return key in ("description", "owner", "meta", "url")
    return False


def _fill_scalar(node: YamlNode, environment: Mapping[str, str], *, hides_secrets: bool) -> YamlNode:
    names = []

    def value_of(reference: re.Match[str]) -> str:
        name, default = reference.groups()
        if reference[0] == "$${":
            return "${"
        if not name:
            hint = "write ${NAME} or ${NAME:-default}, and $${ for the characters themselves"
            raise error("this `${` does not name an environment variable", node.position, hint)
        if default is not None and not environment.get(name):
            return default
        if name not in environment:
            hint = f"set it, put it in .env, or write ${{{name}:-default}}"
            raise error(f"the environment variable `{name}` is not set", node.position, hint)
        names.append(name)
        return "***" if hides_secrets and looks_secret(name) else environment[name]

    written = _REFERENCE.sub(value_of, node.written)
    value = scalar(written)
    quoted = node.file_text.startswith(("'", '"'), node.span[0])
    if quoted or not isinstance(value, int | float) or str(value).lower() != written.lower():
        value = written
    return replace(node, value=value, written=written, filled_from=tuple(names))
