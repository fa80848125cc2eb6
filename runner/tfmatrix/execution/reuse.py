"""When stored evidence may stand for a new run."""

import contextlib
import os
from collections.abc import Mapping
from typing import Any

from tfmatrix import digests
from tfmatrix.store.content import ContentStore
from tfmatrix.store.documents import Evidence, Fixture

_MACHINE = ("platform", "os", "libc", "cpu", "instruction_sets", "cores", "python_build")


def evidence_key(
    request: Mapping[str, Any],
    lock: str,
    backend: str,
    runtime: Mapping[str, str],
    machine: Mapping[str, Any],
    worker: str,
) -> str:
    """Covers all that could change an arm's evidence. The request holds the case, its files, fixture and settings."""
    return digests.of_data(request, lock, backend, runtime, {key: machine[key] for key in _MACHINE}, worker)


def holds_under(evidence: Evidence, limits: Mapping[str, float]) -> bool:
    """An arm that hit a limit runs again when that is raised, and any arm when it would now hit one."""
    if evidence.limit:
        return all(limits[name] == value for name, value in evidence.limit.items())
    return evidence.seconds <= limits["timeout"] and evidence.peak <= limits["memory"]


def _touch(store: ContentStore, key: str) -> None:
    with contextlib.suppress(OSError):  # `clean --keep` goes by this
        os.utime(store.index_path(key))


def _looks_sound(store: ContentStore, blob: str, written: int) -> bool:
    """Full tensors are too large to hash on every run, so only those that were written after their evidence are."""
    try:
        return store.blob_path(blob).stat().st_mtime_ns <= written or store.has_sound_blob(blob)
    except FileNotFoundError:
        return False


def stored_evidence(store: ContentStore, key: str, limits: Mapping[str, float]) -> str | None:
    found = store.look_up(Evidence, key)
    if not found or not holds_under(found[1], limits):
        return None
    digest, evidence = found
    if evidence.values and not store.has_sound_blob(evidence.values):
        return None
    written = store.document_path(Evidence, digest).stat().st_mtime_ns
    if not all(_looks_sound(store, blob, written) for blob in evidence.full_tensors()):
        return None
    _touch(store, key)
    return digest


def stored_fixture(store: ContentStore, key: str) -> str | None:
    found = store.look_up(Fixture, key)
    if not found or not all(map(store.has_sound_blob, found[1].blobs())):
        return None
    _touch(store, key)
    return found[0]
