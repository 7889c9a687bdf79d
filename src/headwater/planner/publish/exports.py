"""Decides whether an export is due."""

from __future__ import annotations

from headwater.digests import digest
from headwater.planner.plan import Plan
from headwater.planner.upstream import Upstreams, tokens
from headwater.project.settings.exports import ExportForm
from headwater.records import Publication, Records


class ExportMarks:
    """Compares the data that an environment shows, once a plan is published, with what its exports were made of."""

    def __init__(self, plan: Plan, records: Records) -> None:
        self._request = plan.request
        self._versions = records.versions
        self._upstreams = Upstreams(plan.request, plan.source_tokens, records.versions, records.stores)

    def mark(self, publication: Publication, path: str, form: ExportForm) -> tuple[str, str]:
        """Return an entry for `Publication.exported`. The export is due unless that has it already."""
        version = self._versions[publication.version or ""]
        key = digest(path, form, version.id)
        # A view of a source always counts as new, and a plan takes in no new data.
        if version.holds_parents and not self._request.takes_data and key in publication.exported:
            return key, publication.exported[key]
        return key, digest(tokens(self._upstreams.of(version).stamps))
