"""What runs in each process of `workers.py`, and how the two sides talk: a line of JSON for each message."""

from __future__ import annotations

import gc
import sys
from collections.abc import Iterable, Iterator
from importlib import import_module
from typing import IO, TypeVar

import msgspec

from headwater.compiler.drafts import CacheEntry, ModelDefinition, ModelDraft, ParentSchemas

Message = TypeVar("Message")

_OBJECTS_PER_COLLECTION = 100_000


def serve(most_trees: int) -> None:
    """Answer questions until the pipe closes. The garbage collector is off until there are more trees than it keeps."""
    import_module("headwater.compiler.parse")
    questions, answers, drafts = sys.stdin.buffer, sys.stdout.buffer, dict[str, ModelDraft]()

    def outlines() -> Iterator[CacheEntry]:
        for name, definition in receive(questions, dict[str, ModelDefinition]).items():
            drafts[name] = ModelDraft(definition, None)
            if len(drafts) == most_trees:
                gc.freeze()
                gc.set_threshold(_OBJECTS_PER_COLLECTION)
                gc.enable()
            elif len(drafts) > most_trees:
                drafts[name].forget_trees()
            yield drafts[name].known

    send(answers, outlines())
    while True:
        asked = receive(questions, dict[str, ParentSchemas])
        send(answers, (drafts.pop(name).entry(parent_schemas) for name, parent_schemas in asked.items()))


def send(pipe: IO[bytes], messages: Iterable[object]) -> None:
    for message in messages:
        pipe.write(msgspec.json.encode(message) + b"\n")
    pipe.flush()


def receive(pipe: IO[bytes], kind: type[Message]) -> Message:
    if not (line := pipe.readline()):
        raise EOFError
    return msgspec.json.decode(line, type=kind)
