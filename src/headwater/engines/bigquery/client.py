"""Google's client for BigQuery: running a job, trying again, and what its failures mean.

A request is repeated under its first id, so BigQuery runs it once. A job is started again, under a new id, only when
BigQuery says that the job itself has failed. A failure that leaves the outcome open is a lost connection.
"""

from __future__ import annotations

import re
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from google.api_core import exceptions
from google.api_core.retry import Retry
from google.auth import exceptions as auth_errors
from google.auth.transport.requests import AuthorizedSession
from google.cloud import bigquery

from headwater.digests import digest
from headwater.engines.bigquery.recursion import with_recursion_on_top
from headwater.engines.bigquery.sign_in import Account
from headwater.engines.protocol import ConnectionLostError, DeniedError, EngineError, InvalidQueryError, MissingError
from headwater.errors import error
from headwater.sql.names import Relation
from headwater.sql.text import offset_at
from headwater.sql.tokens.lexer import lex, split_statements

PATIENCE = 120.0
"""For how many seconds a request that gets no answer is repeated. One that gets a passing error has five times that."""
PAUSES = (1, 2, 4, 8, 16, 32)
"""In seconds, before each new start of a job that failed. A table takes five changes in ten seconds."""

Answer = TypeVar("Answer")

_PATIENCE_AT_FIRST = 3.0
_PASSING = ("rateLimitExceeded", "backendError", "internalError", "badGateway")
_OF_A_FAILED_JOB = ("jobRateLimitExceeded", "jobBackendError", "jobInternalError")
_LONGEST_STATEMENT = 1_024_000
_SECONDS_TO_CONNECT_AND_ANSWER = (10, 240)
_LABEL_LENGTH = 63
_JOB_IN_ADDRESS = re.compile(r"/(?:queries|jobs)/([\w-]+)(?:\?|$)")
_ERROR_POSITION = re.compile(r" at \[(\d+):(\d+)\]")
_NO_ANSWER = (OSError, auth_errors.TransportError)
_REQUEST_FAILED = (exceptions.GoogleAPIError, auth_errors.GoogleAuthError, OSError)


class ConflictError(EngineError):
    """The object exists already, or has been changed since it was read."""


_ERRORS = {
    "notFound": MissingError,
    "accessDenied": DeniedError,
    "duplicate": ConflictError,
    "invalidQuery": InvalidQueryError,
}


class _Transport(AuthorizedSession):
    """An HTTP session that reports which job it waits for, so that the job can be cancelled.

    The quick way to run a query does not give the job's id until it has ended.
    """

    def __init__(self, credentials: Any, waiting_for: Callable[[str], None]) -> None:
        super().__init__(credentials)  # type: ignore[no-untyped-call]
        self._waiting_for = waiting_for
        self._silent_since: float | None = None

    def seconds_of_silence(self) -> float:
        """Note that a request got no answer, and return for how long none has."""
        self._silent_since = since = self._silent_since or time.monotonic()
        return time.monotonic() - since

    def request(self, method: str, url: str, *arguments: Any, **options: Any) -> Any:  # type: ignore[override]
        if method == "GET" and (job := _JOB_IN_ADDRESS.search(url)):
            self._waiting_for(job[1])
        options["timeout"] = options.get("timeout") or _SECONDS_TO_CONNECT_AND_ANSWER
        response = super().request(method, url, *arguments, **options)  # type: ignore[no-untyped-call]
        self._silent_since = None
        return response


class BigQueryClient:
    """Runs one job at a time. Requests that are not jobs may come from several threads."""

    def __init__(self, account: Account, timezone: str, run: Callable[[], str] = str) -> None:
        """`run` gives the name of the run at work, if there is one."""
        self.account = account
        self.model = ""
        self._transport = _Transport(account.credentials, self._waiting_for)
        self.api = bigquery.Client(
            account.billing_project,
            account.credentials,
            _http=self._transport,
            location=account.location,
            client_options={"api_endpoint": account.endpoint} if account.endpoint else None,
        )
        self._properties = {"time_zone": timezone}
        if account.billing_project != account.project:
            self._properties["dataset_project_id"] = account.project
        self._run = run
        self._job: str | None = None
        self._is_interrupted = False
        self._is_lost = False

    @property
    def retry(self) -> Retry:
        """The policy for a request: Google's own reasons to repeat one, and any failure of the server."""
        return _retry(self._is_worth_repeating, PATIENCE * 5)

    def working_on(self, model: str) -> None:
        """Begin a model's work, which nothing has interrupted yet."""
        self.model, self._is_interrupted = model, False

    def labels(self) -> dict[str, str]:
        """Return the labels for a job, which name the run and the model."""
        model = re.sub(r"[^a-z0-9_-]", "_", self.model.lower().replace(".", "-"))[:_LABEL_LENGTH]
        labels = {"application": "headwater", "run": self._run() and digest(self._run()), "model": model}
        return {key: value for key, value in labels.items() if value}

    def run(self, sql: str, *, dry: bool = False) -> Any:
        """Run a statement and return its rows. One that ends within ten seconds takes one request.

        A script that fails is not started again, as it may be half done.
        """
        sql = with_recursion_on_top(sql)
        config = self._config(sql)
        if dry:
            config.dry_run = True
        # The client's own `job_retry` would start a second job after a lost answer, and so write rows twice.
        return self._until_done(
            lambda: self.api.query_and_wait(sql, job_config=config, retry=self.retry, job_retry=None),  # type: ignore[arg-type]
            sql,
        )

    def run_as(self, job_id: str, sql: str) -> None:
        """Run a script once, as the job with this id."""
        config = self._config(sql)

        def submit(job_id: str) -> Any:
            return self.api.query(sql, config, job_id, retry=None, job_retry=None)  # type: ignore[arg-type]

        self._until_done(lambda: self._submitted(submit, job_id).result(retry=self.retry, job_retry=None), sql, ())

    def run_job(self, submit: Callable[[str], Any]) -> Any:
        """Run a load or a copy, and return the finished job. `submit` sends it once, under the id that it is given."""
        return self._until_done(lambda: self._submitted(submit, str(uuid.uuid4())).result(retry=self.retry))

    def call(self, request: Callable[[], Answer]) -> Answer:
        """Make a request that is not a job, and that has been given `retry`."""
        with self.translated():
            return request()

    @contextmanager
    def translated(self, sql: str = "") -> Iterator[None]:
        """Turn the client's errors into the protocol's."""
        if self._is_lost:
            raise self._lost("the server does not answer")
        try:
            yield
        except exceptions.RetryError as failure:
            raise self._lost(_message(failure.cause) or "the server does not answer") from None
        except _NO_ANSWER:
            raise self._lost("the server does not answer") from None
        except (auth_errors.GoogleAuthError, exceptions.Unauthorized):
            raise self._lost("its credentials were refused") from None
        except exceptions.GoogleAPICallError as failure:
            self.account.reached.set()
            message = _message(failure) or failure.message
            is_stale = isinstance(failure, exceptions.PreconditionFailed)
            kind = ConflictError if is_stale else _ERRORS.get(_detail(failure, "reason"), EngineError)
            raise kind(_ERROR_POSITION.sub("", message), sql, _offset(sql, message)) from None
        self.account.reached.set()

    def table(self, relation: Relation) -> Any:
        """Fetch the metadata of a table or view."""
        return self.call(lambda: self.api.get_table(self.reference(relation), retry=self.retry))

    def change(self, relation: Relation, changes: dict[str, Any]) -> Any:
        """Set these fields of a table's resource, and return the table. Doing it twice does no harm."""
        table = bigquery.Table.from_api_repr({"tableReference": self.reference(relation).to_api_repr(), **changes})
        return self.call(lambda: self.api.update_table(table, list(changes), retry=self.retry))

    def dataset(self, relation: Relation) -> bigquery.DatasetReference:
        """Return the API's name for the dataset of a table or view."""
        return bigquery.DatasetReference(relation.database or self.account.project, relation.schema)

    def reference(self, relation: Relation) -> bigquery.TableReference:
        """Return the API's name for a table or view."""
        return self.dataset(relation).table(relation.name)

    def interrupt(self) -> None:
        """Cancel the running job, now or as soon as its id is known, and repeat no request of it."""
        self._is_interrupted = True
        if self._job:
            with suppress(*_REQUEST_FAILED):
                self.api.cancel_job(self._job, retry=_retry(_is_passing, PATIENCE / 10))

    def cancel_run(self, run: str) -> None:
        """Cancel the unfinished jobs with a run's label, and wait until there are none."""
        waited = 0.0
        while jobs := [job for job in self._unfinished_jobs() if job.labels.get("run") == digest(run)]:
            if waited > PATIENCE:
                hint = "cancel it in BigQuery, or wait for it to end"
                raise EngineError(f"the job {jobs[0].job_id} of an earlier run is still at work", hint=hint)
            for job in jobs:
                with self.translated():
                    self.api.cancel_job(job.job_id, location=job.location, retry=self.retry)
            time.sleep(pause := PATIENCE / 100)
            waited += pause

    def _unfinished_jobs(self) -> list[Any]:
        """List everyone's, or without the right to do so, this account's. A job goes from pending to running."""

        def listed(*, all_users: bool) -> list[Any]:
            with self.translated():
                return [
                    job
                    for state in ("pending", "running")
                    for job in self.api.list_jobs(all_users=all_users, state_filter=state, retry=self.retry)
                ]

        with suppress(DeniedError):
            return listed(all_users=True)
        with suppress(DeniedError):
            return listed(all_users=False)
        return []

    def _config(self, sql: str) -> bigquery.QueryJobConfig:
        if len(sql) > _LONGEST_STATEMENT:
            raise EngineError(f"the statement has {len(sql):,} characters, and BigQuery takes {_LONGEST_STATEMENT:,}")
        config = bigquery.QueryJobConfig(labels=self.labels())
        config.connection_properties = [bigquery.ConnectionProperty(*each) for each in self._properties.items()]
        if self.account.maximum_bytes_billed:
            config.maximum_bytes_billed = self.account.maximum_bytes_billed
        return config

    def _submitted(self, submit: Callable[[str], Any], job_id: str) -> Any:
        try:
            job = self.retry(submit)(job_id)
        except exceptions.Conflict:
            # The request was repeated, and the first had arrived.
            job = self.api.get_job(job_id, retry=self.retry)
        self._waiting_for(job_id)
        return job

    def _until_done(
        self, attempt: Callable[[], Answer], sql: str = "", pauses: Sequence[float] | None = None
    ) -> Answer:
        """Run a job, and start it again after each pause for as long as it fails for a passing reason."""
        self._is_interrupted, left = False, iter(PAUSES if pauses is None else pauses)
        with self.translated(sql):
            while True:
                try:
                    return attempt()
                except exceptions.GoogleAPICallError as failure:
                    if not self._may_start_again(failure, sql) or (pause := next(left, None)) is None:
                        raise
                finally:
                    self._job = None
                time.sleep(pause)

    def _may_start_again(self, failure: exceptions.GoogleAPICallError, sql: str) -> bool:
        """Tell whether the job has failed, and for a passing reason. Raises if it may yet take effect."""
        if not (_is_passing(failure) or _detail(failure, "reason") in _OF_A_FAILED_JOB):
            return False
        reason = self._failure_of_job() if self._job else _detail(failure, "reason")
        if not reason or not (self._job or reason in _OF_A_FAILED_JOB):
            raise self._lost(_message(failure) or "the server does not answer") from None
        is_passing = reason in (*_PASSING, *_OF_A_FAILED_JOB)
        return is_passing and not self._is_interrupted and is_one_statement(sql)

    def _is_worth_repeating(self, failure: Exception) -> bool:
        if self._is_interrupted:
            return False
        if isinstance(failure, _NO_ANSWER):
            seconds = PATIENCE if self.account.reached.is_set() else min(PATIENCE / 10, _PATIENCE_AT_FIRST)
            return self._transport.seconds_of_silence() < seconds
        if not _is_passing(failure):
            return False
        self.account.reached.set()
        # A poll gives a failed job's error as its own, and would do so for ever.
        return not (self._job and self._failure_of_job())

    def _failure_of_job(self) -> str | None:
        """Return the reason in the job's own result. None if it has not failed, or if that cannot be had."""
        with suppress(*_REQUEST_FAILED):
            job = self.api.get_job(self._job or "", retry=_retry(_is_passing, PATIENCE / 10))
            return str(job.error_result.get("reason", "failed")) if job.error_result else None
        return None

    def _waiting_for(self, job: str) -> None:
        is_new, self._job = job != self._job, job
        if is_new and self._is_interrupted:
            self.interrupt()

    def _lost(self, reason: str) -> Exception:
        self._is_lost, name = True, self.account.connection
        if self.account.reached.is_set():
            return ConnectionLostError(f"lost the connection `{name}`: {reason}", hint="run again when it is back")
        return error(f"cannot connect to `{name}`: {reason}", hint="check the connection in headwater.yml")


def is_one_statement(sql: str) -> bool:
    """Tell whether SQL is no script, and so has done nothing if it failed."""
    return len(split_statements(lex(sql, "bigquery"))) <= 1


def _retry(is_worth_it: Callable[[Exception], bool], seconds: float) -> Retry:
    return Retry(is_worth_it, initial=0.25, maximum=PATIENCE / 4, timeout=seconds)


def _is_passing(failure: Exception) -> bool:
    if not isinstance(failure, exceptions.GoogleAPICallError):
        return isinstance(failure, _NO_ANSWER)
    is_of_server = isinstance(failure, exceptions.ServerError | exceptions.TooManyRequests)
    reason = _detail(failure, "reason")
    return reason in _PASSING or (is_of_server and reason not in (*_OF_A_FAILED_JOB, "notImplemented", "quotaExceeded"))


def _message(failure: Exception | None) -> str:
    return _detail(failure, "message") if isinstance(failure, exceptions.GoogleAPICallError) else ""


def _detail(failure: exceptions.GoogleAPICallError, key: str) -> str:
    return next((str(detail.get(key, "")) for detail in failure.errors if isinstance(detail, dict)), "")


def _offset(sql: str, message: str) -> int | None:
    found = _ERROR_POSITION.search(message)
    return found and offset_at(sql, int(found[1]), int(found[2]) - 1)
