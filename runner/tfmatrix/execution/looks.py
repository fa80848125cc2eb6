"""The jobs of a second look, which runs an arm once more with its ReLU and max-pool decisions pinned."""

import dataclasses

from tfmatrix.errors import NotRun, Unsupported
from tfmatrix.execution.executor import Executor
from tfmatrix.execution.jobs import Job
from tfmatrix.store.documents import Evidence
from tfmatrix.worker.shared.messages import Pin


def can_decide(arm: Job) -> bool:
    """Say whether an arm can learn its own decisions. Those in code that XLA compiles can only be pinned."""
    return arm.mode is not None and arm.mode.without_xla is None


def decide(executor: Executor, arm: Job) -> str:
    """Take the look that learns an arm's decisions, or those of the nearest mode that can. Returns its evidence."""
    mode = arm.mode
    if mode and mode.without_xla:
        mode = mode.without_xla
    return _take(executor, dataclasses.replace(arm, task=Pin(), mode=mode))


def follow(executor: Executor, arm: Job, decisions: str) -> str:
    """Take an arm's look with given decisions. Returns its evidence."""
    return _take(executor, dataclasses.replace(arm, task=Pin(decisions)))


def decisions_in(executor: Executor, look: str) -> str | None:
    """Return the digest of the decisions that a look was pinned to, or None if it failed."""
    pinning = executor.cache.get(Evidence, look).pinning
    if pinning is None:
        return None
    return pinning.decisions


def _take(executor: Executor, job: Job) -> str:
    try:
        return executor.evidence(job)
    except (NotRun, Unsupported) as reason:
        return executor.cache.put(Evidence(status="not-run", detail=f"it did not run, since {reason}"))
