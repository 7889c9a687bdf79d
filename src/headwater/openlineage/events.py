"""The OpenLineage events of one run: its own, and under it those of each model and of each model's checks."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from uuid import NAMESPACE_OID, uuid5

from openlineage.client import event_v2 as events
from openlineage.client.facet_v2 import InputDatasetFacet, RunFacet, error_message_run, nominal_time_run, parent_run
from openlineage.client.facet_v2 import data_quality_assertions_dataset as quality
from openlineage.client.facet_v2 import output_statistics_output_dataset as statistics

from headwater.openlineage.datasets import PRODUCER, Catalogue
from headwater.records import ModelResult

State = events.RunState


class RunEvents:
    def __init__(self, catalogue: Catalogue, nonce: str) -> None:
        self._catalogue = catalogue
        self._nonce = nonce
        self._job = catalogue.job(catalogue.project, "JOB")

    def of_run(self, state: State, at: datetime, error: str | None = None) -> Iterator[events.RunEvent]:
        yield self._event(state, at, self._job, _orchestrators_run() | self._error(error))

    def model_started(self, name: str, at: datetime) -> Iterator[events.RunEvent]:
        catalogue, node = self._catalogue, self._catalogue.graph.nodes[name]
        event = self._event(State.START, at, catalogue.job_of(node), self._parent())
        event.inputs, event.outputs = catalogue.inputs(node), catalogue.outputs(node, {})
        yield event

    def model_ended(
        self, state: State, result: ModelResult, at: datetime, stored: Mapping[str, str]
    ) -> Iterator[events.RunEvent]:
        catalogue, node = self._catalogue, self._catalogue.graph.nodes[result.name]
        facets = self._parent() | self._error(result.error)
        if result.intervals:
            ends = (result.intervals[0][0].isoformat(), result.intervals[-1][1].isoformat())
            facets["nominalTime"] = nominal_time_run.NominalTimeRunFacet(*ends, producer=PRODUCER)
        event = self._event(state, at, catalogue.job_of(node), facets)
        event.inputs, event.outputs = catalogue.inputs(node), catalogue.outputs(node, stored)
        for output in event.outputs if state == State.COMPLETE and result.rows is not None else ():
            written = statistics.OutputStatisticsOutputDatasetFacet(result.rows, producer=PRODUCER)
            output.outputFacets = {"outputStatistics": written}
        yield event

    def checked(self, result: ModelResult, at: datetime) -> Iterator[events.RunEvent]:
        """The facet belongs to a dataset that is read, so checks are a job of their own."""
        catalogue = self._catalogue
        bound = {check.label: check for check in catalogue.graph.nodes[result.name].checks}
        assertions = [
            quality.Assertion(
                catalogue.hide(each.name),
                each.status == "pass",
                column=bound[each.name].declared.column if each.name in bound else None,
                severity=bound[each.name].severity if each.name in bound else None,
            )
            for each in result.checks
        ]
        facets: dict[str, InputDatasetFacet] = {
            "dataQualityAssertions": quality.DataQualityAssertionsDatasetFacet(assertions, producer=PRODUCER)
        }
        job = catalogue.job(f"{catalogue.project}.{result.name}.checks", "TEST")
        has_failed = any(each.status == "fail" for each in result.checks)
        for state in (State.START, State.FAIL if has_failed else State.COMPLETE):
            event = self._event(state, at, job, self._parent())
            said = {} if state == State.START else facets
            event.inputs = [events.InputDataset(*catalogue.addresses[result.name], inputFacets=said)]
            yield event

    def _event(self, state: State, at: datetime, job: events.Job, facets: dict[str, RunFacet]) -> events.RunEvent:
        run = events.Run(self._id(job), facets)
        return events.RunEvent(eventType=state, eventTime=at.isoformat(), run=run, job=job, producer=PRODUCER)

    def _id(self, job: events.Job) -> str:
        return str(uuid5(NAMESPACE_OID, f"{self._nonce} {job.name}"))

    def _parent(self) -> dict[str, RunFacet]:
        return _under(self._job.namespace, self._job.name, self._id(self._job))

    def _error(self, message: str | None) -> dict[str, RunFacet]:
        if message is None:
            return {}
        facet = error_message_run.ErrorMessageRunFacet(self._catalogue.hide(message), "SQL", producer=PRODUCER)
        return {"errorMessage": facet}


def _under(namespace: str, job: str, run_id: str) -> dict[str, RunFacet]:
    run, parent = parent_run.Run(run_id), parent_run.Job(namespace, job)
    return {"parent": parent_run.ParentRunFacet(run, parent, producer=PRODUCER)}


def _orchestrators_run() -> dict[str, RunFacet]:
    """As `namespace/job/run`, where the namespace may have slashes of its own."""
    with suppress(ValueError):
        namespace, job, run_id = os.environ.get("OPENLINEAGE_PARENT_ID", "").rsplit("/", 2)
        return _under(namespace, job, run_id)
    return {}
