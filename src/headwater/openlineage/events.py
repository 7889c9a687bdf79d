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

from headwater.openlineage.datasets import PRODUCER, DatasetDescriber
from headwater.records import ModelResult

State = events.RunState


class RunEvents:
    def __init__(self, describer: DatasetDescriber, nonce: str) -> None:
        self._describer = describer
        self._nonce = nonce
        self._job = describer.job(describer.project, "JOB")

    def of_run(self, state: State, time: datetime, error: str | None = None) -> Iterator[events.RunEvent]:
        """Make the event for the start or the end of the whole run."""
        yield self._event(state, time, self._job, _orchestrators_run() | self._error(error))

    def model_started(self, name: str, time: datetime) -> Iterator[events.RunEvent]:
        describer, node = self._describer, self._describer.graph.nodes[name]
        event = self._event(State.START, time, describer.job_of(node), self._parent())
        event.inputs, event.outputs = describer.inputs(node), describer.outputs(node, {})
        yield event

    def model_ended(
        self, state: State, result: ModelResult, time: datetime, stored: Mapping[str, str]
    ) -> Iterator[events.RunEvent]:
        describer, node = self._describer, self._describer.graph.nodes[result.name]
        facets = self._parent() | self._error(result.error)
        if result.intervals:
            ends = (result.intervals[0][0].isoformat(), result.intervals[-1][1].isoformat())
            facets["nominalTime"] = nominal_time_run.NominalTimeRunFacet(*ends, producer=PRODUCER)
        event = self._event(state, time, describer.job_of(node), facets)
        event.inputs, event.outputs = describer.inputs(node), describer.outputs(node, stored)
        for output in event.outputs if state == State.COMPLETE and result.rows is not None else ():
            written = statistics.OutputStatisticsOutputDatasetFacet(result.rows, producer=PRODUCER)
            output.outputFacets = {"outputStatistics": written}
        yield event

    def checked(self, result: ModelResult, time: datetime) -> Iterator[events.RunEvent]:
        """Make the events for a model's checks. They are a job of their own, as the facet belongs to an input."""
        describer = self._describer
        bound = {check.label: check for check in describer.graph.nodes[result.name].checks}
        assertions = [
            quality.Assertion(
                describer.hide(outcome.name),
                outcome.status == "pass",
                column=bound[outcome.name].declared.column if outcome.name in bound else None,
                severity=bound[outcome.name].severity if outcome.name in bound else None,
            )
            for outcome in result.checks
        ]
        facets: dict[str, InputDatasetFacet] = {
            "dataQualityAssertions": quality.DataQualityAssertionsDatasetFacet(assertions, producer=PRODUCER)
        }
        job = describer.job(f"{describer.project}.{result.name}.checks", "TEST")
        has_failed = any(outcome.status == "fail" for outcome in result.checks)
        for state in (State.START, State.FAIL if has_failed else State.COMPLETE):
            event = self._event(state, time, job, self._parent())
            input_facets = {} if state == State.START else facets
            event.inputs = [events.InputDataset(*describer.addresses[result.name], inputFacets=input_facets)]
            yield event

    def _event(self, state: State, time: datetime, job: events.Job, facets: dict[str, RunFacet]) -> events.RunEvent:
        run = events.Run(self._id(job), facets)
        return events.RunEvent(eventType=state, eventTime=time.isoformat(), run=run, job=job, producer=PRODUCER)

    def _id(self, job: events.Job) -> str:
        return str(uuid5(NAMESPACE_OID, f"{self._nonce} {job.name}"))

    def _parent(self) -> dict[str, RunFacet]:
        return _under(self._job.namespace, self._job.name, self._id(self._job))

    def _error(self, message: str | None) -> dict[str, RunFacet]:
        if message is None:
            return {}
        facet = error_message_run.ErrorMessageRunFacet(self._describer.hide(message), "SQL", producer=PRODUCER)
        return {"errorMessage": facet}


def _under(namespace: str, job: str, run_id: str) -> dict[str, RunFacet]:
    run, parent = parent_run.Run(run_id), parent_run.Job(namespace, job)
    return {"parent": parent_run.ParentRunFacet(run, parent, producer=PRODUCER)}


def _orchestrators_run() -> dict[str, RunFacet]:
    """Return the parent facet from OPENLINEAGE_PARENT_ID, `namespace/job/run`. The namespace may hold slashes."""
    with suppress(ValueError):
        namespace, job, run_id = os.environ.get("OPENLINEAGE_PARENT_ID", "").rsplit("/", 2)
        return _under(namespace, job, run_id)
    return {}
