"""What runs in each process of `pool.py`, and how the two sides talk: a line of JSON for each message."""

from __future__ import annotations

import gc
import pickle
import sys
from collections.abc import Iterable, Iterator
from importlib import import_module
from typing import IO, Any

import msgspec
from msgspec import Struct

from headwater.compiler.drafts import CacheEntry, ModelDefinition, ModelDraft, ParentSchemas
from headwater.project.model import Model

_OBJECTS_PER_COLLECTION = 100_000


class Load(Struct, tag=True):
    """Asks for the models in these files, with their templates rendered. An answer is a `Model`, or None."""

    pickled_config: bytes
    dialect: str
    paths: list[str]


class Parse(Struct, tag=True):
    """Asks for each model's outline, as a `CacheEntry`."""

    definitions: dict[str, ModelDefinition]


class Trace(Struct, tag=True):
    """Asks for the whole `CacheEntry` of models that this process has parsed."""

    parents: dict[str, ParentSchemas]


class Call(Struct, tag=True):
    """Asks for a function's result for each of some items. The function, the items and each answer are pickled."""

    pickled: bytes


Request = Load | Parse | Trace | Call


def serve(most_trees: int) -> None:
    """Answer requests until the pipe closes. The garbage collector is off until there are more trees than it keeps."""
    import_module("headwater.compiler.parsing.parse")
    requests, answers, drafts = sys.stdin.buffer, sys.stdout.buffer, dict[str, ModelDraft]()

    def outlines(definitions: dict[str, ModelDefinition]) -> Iterator[CacheEntry]:
        for name, definition in definitions.items():
            drafts[name] = ModelDraft(definition, None)
            if len(drafts) == most_trees:
                gc.freeze()
                _collect_garbage()
            elif len(drafts) > most_trees:
                drafts[name].forget_trees()
            yield drafts[name].known

    while True:
        match receive(requests, Request):
            case Load() as request:
                send(answers, _loaded(request))
            case Parse(definitions):
                send(answers, outlines(definitions))
            case Trace(parents):
                send(answers, (drafts.pop(name).entry(schemas) for name, schemas in parents.items()))
            case Call(pickled):
                _collect_garbage()
                function, items = pickle.loads(pickled)
                send(answers, (pickle.dumps(function(item)) for item in items))


def _loaded(request: Load) -> list[Model | None]:
    """Leave out a model that has read a secret, since only the process that renders it learns what it made of that."""
    from headwater.project.load import load_models
    from headwater.project.secrets.derived import values_read

    # A rendering's names refer to each other, and may hold large values.
    _collect_garbage()
    config = pickle.loads(request.pickled_config)
    models, _ = load_models(config, request.dialect, only=request.paths)
    by_path = {model.path: model for model in models if not values_read(config, model.lookups)}
    gc.disable()
    return [by_path.get(path) for path in request.paths]


def _collect_garbage() -> None:
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    gc.enable()


def send(pipe: IO[bytes], messages: Iterable[object]) -> None:
    for message in messages:
        pipe.write(msgspec.json.encode(message) + b"\n")
    pipe.flush()


def receive(pipe: IO[bytes], kind: Any) -> Any:
    if not (line := pipe.readline()):
        raise EOFError
    return msgspec.json.decode(line, type=kind)
