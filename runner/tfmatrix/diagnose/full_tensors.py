"""Fetch the full tensors that a cluster's workers kept back, for the rows that fail.

No verdict needs them, but the words on a failure quote their values. The workers have gone by the time that a row is
judged, so its arms run once more. Blobs are named by their content, so only the very same values are taken.
"""

import contextlib
import dataclasses
from collections.abc import Sequence

from tfmatrix.errors import NotRun, Unsupported
from tfmatrix.execution.arms import arm_job
from tfmatrix.execution.run import Run
from tfmatrix.execution.threads import in_parallel
from tfmatrix.judge.rows import Row
from tfmatrix.store.documents import Arm, Evidence
from tfmatrix.store.results import Results
from tfmatrix.worker.shared import names


def _digests_of(evidence: Evidence, wanted: set[str]) -> set[str]:
    found: set[str] = set()
    for recording in filter(None, [evidence, evidence.counterpart, *evidence.further]):
        for name in wanted & recording.tensors.keys():
            tensor = recording.tensors[name]
            found.update(run.digest for run in (tensor.runs[0], *tensor.start[:1]) if run.digest)
    return found & evidence.full_tensors()


def _missing(results: Results, rows: Sequence[Row]) -> dict[Arm, set[str]]:
    missing: dict[Arm, set[str]] = {}
    for row in rows:
        if row.verdict != "diverges":
            continue
        differing = {finding.name for finding in row.comparison.findings if finding.verdict != "identical"}
        for cell, mode in ((row.cell.id, row.mode), row.other):
            arm = results.arms[row.case, cell, mode]
            evidence = results.store.get(Evidence, arm.evidence)
            for digest in _digests_of(evidence, {member for name in differing for member in names.members(name)}):
                if evidence.machine and not results.store.blob_path(digest).exists():
                    missing.setdefault(arm, set()).add(digest)
    return missing


def fetch(current: Run, results: Results, rows: Sequence[Row]) -> bool:
    """Say whether any were missing."""
    executor = current.executor
    cells = {cell.id: cell for cell in current.cells}
    missing = _missing(results, rows)

    def run_again(arm: Arm) -> None:
        with contextlib.suppress(NotRun, Unsupported):  # the row then does without its element-wise figures
            job = arm_job(executor, cells[arm.cell], results.cases[arm.case], arm.mode, arm.fixture)
            executor.perform(dataclasses.replace(job, wanted_tensors=tuple(sorted(missing[arm]))))

    if missing:
        with executor.progress.doing("fetching the full tensors of the rows that diverge"):
            in_parallel(run_again, missing, executor.workers.most_in_clusters())
    return bool(missing)
