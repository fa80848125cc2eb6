"""A script that does not train."""

from __future__ import annotations

from ...loaders.case import Case
from ...server.failure import CaseError
from ...server.job import Job


def load(job: Job) -> Case:
    raise CaseError('the script does not train; list it as { script = "…" }')
