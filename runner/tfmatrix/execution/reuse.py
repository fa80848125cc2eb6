"""When stored evidence may stand for a new run."""

import contextlib
import os
from collections.abc import Mapping, Sequence

from tfmatrix import digests
from tfmatrix.execution import outside
from tfmatrix.plan.cells import Cell
from tfmatrix.store.content import ContentStore
from tfmatrix.store.documents import Evidence, Fixture
from tfmatrix.worker.shared.messages import Limits, Machine


def work_key(
    *, request: object, fixture: str | None, lock: str, backend: str, runtime: Mapping[str, str], worker: str
) -> str:
    """Digest all that could change a job's evidence, but for the machine. The request holds the case and the mode."""
    return digests.of_data(request, fixture, lock, backend, runtime, worker)


def evidence_key(work: str, machine: Machine, is_in_cluster: bool) -> str:
    """Memory changes no result; it only sets limits, which `holds_under` checks. But a node's is in its evidence."""
    return digests.of_data(work, vars(machine) | {"memory": machine.memory if is_in_cluster else 0, "free_memory": 0})


def holds_under(evidence: Evidence, limits: Limits) -> bool:
    """An arm that hit a limit runs again when that is changed, and any arm when it would now hit one."""
    if evidence.limit:
        return all(getattr(limits, name) == value for name, value in evidence.limit.items())
    return evidence.seconds <= limits.timeout and evidence.peak <= limits.memory


def _mark_as_used(store: ContentStore, key: str) -> None:
    with contextlib.suppress(OSError):  # `clean --keep` goes by this
        os.utime(store.index_path(key))


def _looks_sound(store: ContentStore, blob: str, evidence_written: int) -> bool:
    """Full tensors are too large to hash on every run, so only those that were written after their evidence are."""
    try:
        is_untouched = store.blob_path(blob).stat().st_mtime_ns <= evidence_written
    except FileNotFoundError:
        return False
    return is_untouched or store.has_sound_blob(blob)


def stored_evidence(store: ContentStore, key: str, limits: Limits, needs_full_tensors: bool = True) -> str | None:
    """Return the digest of the evidence under `key`, if it is whole and holds under these limits."""
    found = store.look_up(Evidence, key)
    if not found:
        return None
    digest, evidence = found
    if not holds_under(evidence, limits) or not outside.is_unchanged(store, evidence.outside):
        return None

    if not all(map(store.has_sound_blob, evidence.blobs() - evidence.full_tensors())):
        return None
    written = store.document_path(Evidence, digest).stat().st_mtime_ns
    if needs_full_tensors and not all(_looks_sound(store, blob, written) for blob in evidence.full_tensors()):
        return None

    _mark_as_used(store, key)
    return digest


def stored_fixture(store: ContentStore, key: str, cells: Sequence[Cell]) -> str | None:
    """Return the digest of the fixture under `key`, if it is whole and these cells would freeze it from the same."""
    found = store.look_up(Fixture, key)
    if not found:
        return None
    digest, fixture = found
    if not all(map(store.has_sound_blob, fixture.blobs())) or not outside.is_unchanged(store, fixture.outside, cells):
        return None

    _mark_as_used(store, key)
    return digest
