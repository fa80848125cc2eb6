"""Open a run's results, from its folder or its zip."""

import contextlib
import functools
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tfmatrix.errors import Problem
from tfmatrix.plan.labels import labels
from tfmatrix.store import archive
from tfmatrix.store.content import ContentStore
from tfmatrix.store.documents import Arm, Damaged, Evidence, Fixture, Manifest

MANIFEST = "manifest.json"


@dataclass(frozen=True, eq=False)
class LoadedArm:
    """An arm's evidence, in memory. Its full tensors stay on the shelf."""

    id: str
    evidence: Evidence
    values: NDArray[np.float64]
    fixture: Fixture | None
    store: ContentStore


def load_evidence(store: ContentStore, digest: str, fixture: Fixture | None) -> LoadedArm:
    evidence = store.get(Evidence, digest)
    data = store.blob(evidence.values) if evidence.values else b""
    spans = [s for t in evidence.tensors.values() for run in t.runs + t.start for s in (run.sketch, run.second) if s]
    if len(data) % 8 or not all(0 <= start <= end <= len(data) // 8 for start, end in spans):
        raise Damaged(f"the evidence {digest[:12]} is damaged; get a fresh copy or run again")
    return LoadedArm(digest, evidence, np.frombuffer(data, "<f8"), fixture, store)


class Results:
    def __init__(self, manifest: Manifest, store: ContentStore) -> None:
        self.manifest, self.store = manifest, store
        self.cells = {cell.id: cell for cell in manifest.cells}
        self.cases = {case.name: case for case in manifest.cases}
        self.arms = {(arm.case, arm.cell, arm.mode): arm for arm in manifest.arms}
        known = all(arm.case in self.cases and arm.cell in self.cells for arm in manifest.arms)
        if not known or manifest.baseline not in self.cells:
            raise Damaged(f"{store.root / MANIFEST} is damaged; get a fresh copy or run again")
        names = labels([cell.selectable for cell in manifest.cells])
        self.labels = {
            cell.id: name + (" (emulated)" if cell.emulated else "")
            for cell, name in zip(manifest.cells, names, strict=True)
        }
        self.fixture = functools.lru_cache(8)(functools.partial(store.get, Fixture))
        self._load = functools.lru_cache(16)(self._read)

    def _read(self, evidence: str, fixture: str | None) -> LoadedArm:
        return load_evidence(self.store, evidence, self.fixture(fixture) if fixture else None)

    def load(self, arm: Arm) -> LoadedArm:
        return self._load(arm.evidence, arm.fixture)

    def find(self, case: str, cell: str, mode: str) -> LoadedArm | None:
        arm = self.arms.get((case, cell, mode))
        return self.load(arm) if arm else None


@contextlib.contextmanager
def opened_folder(path: Path, *markers: str) -> Iterator[Path]:
    """The folder with one of the files `markers`: `path` itself, or its zip unpacked for the length of the block."""
    if not path.exists():
        raise Problem(f"{path} does not exist; name the folder that `tfmatrix run` wrote, or its zip")
    if path.is_dir():
        yield path
        return
    with tempfile.TemporaryDirectory(prefix="tfmatrix-") as scratch:
        archive.unpack(path, Path(scratch))
        found = sorted(
            (file for name in markers for file in Path(scratch).rglob(name)), key=lambda file: len(file.parts)
        )
        yield found[0].parent if found else Path(scratch)


@contextlib.contextmanager
def open_results(path: Path) -> Iterator[Results]:
    with opened_folder(path, MANIFEST) as folder:
        if not (folder / MANIFEST).is_file():
            raise Problem(f"{path} holds no {MANIFEST}; name the folder that `tfmatrix run` wrote, or its zip")
        yield Results(Manifest.decode((folder / MANIFEST).read_bytes(), str(path / MANIFEST)), ContentStore(folder))
