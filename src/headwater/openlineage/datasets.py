"""Models as OpenLineage describes them: a job, the datasets that it reads, and the one that it writes."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from msgspec import Struct
from openlineage.client import event_v2 as events
from openlineage.client.facet_v2 import (
    DatasetFacet,
    JobFacet,
    documentation_dataset,
    job_type_job,
    schema_dataset,
    sql_job,
)
from openlineage.client.facet_v2 import column_lineage_dataset as lineage

from headwater.graph.columns import UNKNOWN, Hop, hops_into, shared_hops
from headwater.graph.graph import Graph, Node
from headwater.graph.tags import declared_columns
from headwater.lineage.values import ColumnTrace
from headwater.sql.columns import ColumnMap

PRODUCER = "urn:headwater"

_INDIRECT = {"window": "WINDOW", "filters": "FILTER", "joins": "JOIN", "group_by": "GROUP_BY", "sort": "SORT"}
_REMOTE = re.compile(r"(?P<scheme>\w+)://(?:[^/]*:[^/]*@)?(?P<bucket>[^/?]*)/*(?P<key>.*?)(?:\?.*=.*)?$", re.S)
"""A password before the bucket and a signature after the key are left out."""
_WITH_CONTAINER = ("abfs", "abfss", "wasb", "wasbs")
"""In these an `@` follows the container's name. In any other it follows a user or a token."""


class DatasetDescriber(Struct, frozen=True, kw_only=True):
    """Makes the OpenLineage jobs and datasets for the nodes of a graph."""

    graph: Graph
    namespace: str
    """The namespace of the jobs."""
    project: str
    addresses: Mapping[str, tuple[str, str]]
    """For each node, the namespace and the name of its dataset."""
    hide: Callable[[str], str]

    def job(self, name: str, kind: str, facets: Mapping[str, JobFacet] | None = None) -> events.Job:
        job_type = job_type_job.JobTypeJobFacet("BATCH", "HEADWATER", kind, producer=PRODUCER)
        return events.Job(self.namespace, name, {"jobType": job_type, **(facets or {})})

    def job_of(self, node: Node) -> events.Job:
        """Return a model's job, with its SQL."""
        model, facets = node.model, {}
        if model and model.language == "sql":
            # Placeholders stand for what only a run knows, and would read as real dates.
            query = model.text if model.run_values else model.sql
            facets["sql"] = sql_job.SQLJobFacet(self.hide(query.strip()), model.dialect, producer=PRODUCER)
        return self.job(f"{self.project}.{node.name}", "MODEL", facets)

    def inputs(self, node: Node) -> list[events.InputDataset]:
        """Return the datasets that a model reads. A script is no dataset; the source that it writes is."""
        parents = [self.graph.nodes[name] for name in node.parents if self.graph.nodes[name].materialized != "script"]
        return [
            events.InputDataset(
                *self.addresses[parent.name], facets=self._described(parent, {}) if parent.source else {}
            )
            for parent in parents
        ]

    def outputs(self, node: Node, stored: Mapping[str, str]) -> list[events.OutputDataset]:
        """Return the datasets that a model writes. `stored` has the columns' types in the warehouse, if known."""
        written = [node]
        if node.materialized == "script":
            written = [table for table in self.graph.nodes.values() if table.source and node.name in table.parents]
        return [
            events.OutputDataset(
                *self.addresses[table.name], facets=self._described(table, stored) | self._lineage(table)
            )
            for table in written
        ]

    def _described(self, node: Node, stored: Mapping[str, str]) -> dict[str, DatasetFacet]:
        declared = ColumnMap({name: settings.type for name, settings in declared_columns(node).items()})
        traced = {column.name: declared.get(column.name) or column.type for column in node.columns}
        descriptions = ColumnMap({name: self.hide(text) for name, text in node.column_descriptions.items()})
        fields = [
            schema_dataset.SchemaDatasetFacetFields(name, type_, descriptions.get(name))
            for name, type_ in (stored or traced).items()
            if name != UNKNOWN
        ]
        facets: dict[str, DatasetFacet] = {}
        if fields:
            facets["schema"] = schema_dataset.SchemaDatasetFacet(fields, producer=PRODUCER)
        if node.description:
            text = self.hide(node.description)
            facets["documentation"] = documentation_dataset.DocumentationDatasetFacet(text, producer=PRODUCER)
        return facets

    def _lineage(self, node: Node) -> dict[str, DatasetFacet]:
        if not node.parents:
            return {}
        fields = {
            column.name: lineage.Fields(self._fields(hops_into(node, column), column))
            for column in node.columns
            if column.name != UNKNOWN
        }
        shared = self._fields(shared_hops(node), None)
        return {"columnLineage": lineage.ColumnLineageDatasetFacet(fields, shared, producer=PRODUCER)}

    def _fields(self, hops: Iterable[Hop], into: ColumnTrace | None) -> list[lineage.InputField]:
        ways: dict[tuple[str, str], list[tuple[str, str]]] = defaultdict(list)
        for hop in hops:
            if hop.column not in (None, UNKNOWN) and hop.table in self.addresses:
                ways[hop.table, str(hop.column)].append(_way(hop, into))
        return [
            lineage.InputField(
                *self.addresses[table], column, [lineage.Transformation(*way) for way in dict.fromkeys(found)]
            )
            for (table, column), found in ways.items()
        ]


def files_address(root: Path, path: str) -> tuple[str, str]:
    """Return the namespace and the name of a source's files: `file` and a path, or a bucket and a key."""
    if remote := _REMOTE.match(path):
        scheme, bucket = remote["scheme"], remote["bucket"]
        return f"{scheme}://{bucket if scheme in _WITH_CONTAINER else bucket.rpartition('@')[2]}", remote["key"]
    return "file", (root / path).as_posix()


def _way(hop: Hop, into: ColumnTrace | None) -> tuple[str, str]:
    """Translate a hop's role to OpenLineage's transformation type and subtype."""
    if into is None or hop.role in _INDIRECT:
        return "INDIRECT", _INDIRECT[hop.role]
    if (hop.table, hop.column) in into.aggregates:
        return "DIRECT", "AGGREGATION"
    return "DIRECT", "IDENTITY" if into.kind == "direct" else "TRANSFORMATION"
