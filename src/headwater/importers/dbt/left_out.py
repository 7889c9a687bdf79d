"""Lists what a dbt project has and its import has not, so that nothing goes missing in silence."""

from __future__ import annotations

import re
from collections.abc import Mapping

from headwater.errors import Position
from headwater.importers.converted import Report
from headwater.project.dbt.files.secrets import Variable
from headwater.project.dbt.reading.project import Reading

_NO_EQUAL = {
    "semantic_models": "keep the semantic layer in dbt, over the same tables",
    "metrics": "keep the semantic layer in dbt, or write the metric as a model",
    "saved_queries": "write the query as a model",
    "functions": "create the function in a model with `materialized: script`",
}
_LOST_FACTS = re.compile(r"\b(?:model\.(?:depends_on|refs|sources|raw_code)|target\.profile_name)\b")
_RELATIVE_FILE = re.compile(r"""'(?!/|\w+:)[^']*[./][^']*'""")


def report_left_out(reading: Reading, settled: Mapping[Variable, Position], report: Report) -> None:
    root = reading.scope.root
    for document in reading.documents[root.name]:
        for key in filter(document.get, _NO_EQUAL):
            report.unconverted(f"`{key}` have no equal", document.position(key), _NO_EQUAL[key])
        for group in document.mappings("groups"):
            message = "of a group, only its name is kept, in its models' `meta`"
            report.note(message, group.position(), "set their `owner`")
    for file in root.files("functions", ".sql", ".py"):
        report.unconverted("a function has no equal", Position(file.path), _NO_EQUAL["functions"])
    for file in root.files("analyses", ".sql"):
        report.unconverted("an analysis is left out", Position(file.path), "run it with `headwater query`")
    if (root.root / "selectors.yml").is_file():
        report.unconverted("named selectors have no equal", Position("selectors.yml"), "use tags and selectors")
    for node in (node for node in reading.nodes if node.kind == "source" and _RELATIVE_FILE.search(node.template)):
        message = "this source reads files from the project's folder, which are not copied"
        report.note(message, node.properties.position(), "copy them, or correct the path in models/sources/")
    own = [(node.template, Position(node.path)) for node in reading.nodes if node.table.is_enabled]
    own += (
        (each.block.body, Position(each.path, each.block.line)) for each in reading.scope.macros[root.name].values()
    )
    for text, position in own:
        if lost := _LOST_FACTS.search(text):
            report.note(f"`{lost[0]}` is empty in the new project", position, "compare with `headwater verify`")
    for (function, name), position in settled.items():
        message = f"a config reads {function}('{name}'), and is written down with the value that this has now"
        report.note(message, position, "to change it, edit the new files' settings, or import again")
