"""Gives the JSON Schema of `headwater.yml`, a model's frontmatter or a seed's settings, for editors.

A schema says which keys there are and what each holds. What only the whole project can tell is left to `compile`.
"""

from __future__ import annotations

from headwater.project.settings.config import Config, ProjectFile
from headwater.project.settings.declare import Schema, keys_of, mapping, plain_schema
from headwater.project.settings.model import MODEL_KEYS, SEED_KEYS


def json_schema(kind: str) -> Schema:
    """Return the schema for `project`, `model` or `seed`."""
    title, keys = {
        "project": ("headwater.yml", keys_of(Config, ProjectFile())),
        "model": ("A model's frontmatter", MODEL_KEYS),
        "seed": ("A seed's settings", SEED_KEYS),
    }[kind]
    schema = plain_schema(mapping(keys).schema)
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": title, **schema}
