"""Open a run's results, from its folder or its zip."""

import contextlib
import dataclasses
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
from tfmatrix.store.documents import Arm, CellRecord, Damaged, Evidence, Fixture, Manifest

MANIFEST = "manifest.json"

_VALUE_TYPE = np.dtype("<f8")


@dataclass(frozen=True, eq=False)
class LoadedArm:
    """An arm's evidence, in memory. Its full tensors stay in the store."""

    id: str
    evidence: Evidence
    values: NDArray[np.float64]
    fixture: Fixture | None
    store: ContentStore
    look: "LoadedArm | None" = None  # its second look


def load_evidence(store: ContentStore, digest: str, fixture: Fixture | None) -> LoadedArm:
    evidence = store.get(Evidence, digest)
    values = load_values(store, evidence, digest)
    return LoadedArm(id=digest, evidence=evidence, values=values, fixture=fixture, store=store)


def load_values(store: ContentStore, evidence: Evidence, digest: str) -> NDArray[np.float64]:
    """Read the sketches of some evidence. `digest` is that of the document that holds it."""
    data = store.blob(evidence.values) if evidence.values else b""

    count, spare_bytes = divmod(len(data), _VALUE_TYPE.itemsize)
    if spare_bytes or not _spans_fit(evidence, count):
        raise Damaged(f"the evidence {digest[:12]} is damaged; get a fresh copy or run again")
    return np.frombuffer(data, _VALUE_TYPE)


def _spans_fit(evidence: Evidence, count: int) -> bool:
    """Tell whether every sketch lies within the evidence's `count` values."""
    for tensor in evidence.tensors.values():
        for summary in tensor.runs + tensor.start:
            for start, end in summary.spans():
                if not 0 <= start <= end <= count:
                    return False
    return True


def _labels_by_id(cells: list[CellRecord]) -> dict[str, str]:
    texts = labels([cell.selectable for cell in cells])

    found = {}
    for cell, text in zip(cells, texts, strict=True):
        found[cell.id] = f"{text} (emulated)" if cell.emulated else text
    return found


class Results:
    """A manifest, and the store that holds what it refers to."""

    def __init__(self, manifest: Manifest, store: ContentStore) -> None:
        self.manifest = manifest
        self.store = store
        self.cells = {cell.id: cell for cell in manifest.cells}
        self.cases = {case.name: case for case in manifest.cases}
        self.arms = {(arm.case, arm.cell, arm.mode): arm for arm in manifest.arms}

        arms_are_known = all(arm.case in self.cases and arm.cell in self.cells for arm in manifest.arms)
        if not arms_are_known or manifest.baseline not in self.cells:
            raise Damaged(f"{store.root / MANIFEST} is damaged; get a fresh copy or run again")
        self.labels = _labels_by_id(manifest.cells)

        # Many rows share a fixture or an arm, but all of a large run's would not fit in memory.
        self.fixture = functools.lru_cache(maxsize=8)(functools.partial(store.get, Fixture))
        self._load = functools.lru_cache(maxsize=16)(self._read)

    def _read(self, evidence_digest: str, fixture_digest: str | None) -> LoadedArm:
        fixture = self.fixture(fixture_digest) if fixture_digest else None
        return load_evidence(self.store, evidence_digest, fixture)

    def load(self, arm: Arm) -> LoadedArm:
        first = self._load(arm.evidence, arm.fixture)
        if arm.look is None:
            return first
        return dataclasses.replace(first, look=self._load(arm.look, arm.fixture))

    def find(self, case: str, cell: str, mode: str) -> LoadedArm | None:
        arm = self.arms.get((case, cell, mode))
        if arm is None:
            return None
        return self.load(arm)

    def only_case(self) -> str:
        """Name the case for a command that was given none."""
        if len(self.cases) != 1:
            raise Problem(f"the results have several cases; name one with --case: {', '.join(self.cases)}")
        return next(iter(self.cases))

    def has_run(self, arm: Arm) -> bool:
        return self.store.get(Evidence, arm.evidence).status != "not-run"


@contextlib.contextmanager
def opened_folder(path: Path, *markers: str) -> Iterator[Path]:
    """Give the folder with one of the files `markers`: `path` itself, or its zip unpacked for the block's length."""
    if not path.exists():
        raise Problem(f"{path} does not exist; name the folder that `tfmatrix run` wrote, or its zip")
    if path.is_dir():
        yield path
        return

    with tempfile.TemporaryDirectory(prefix="tfmatrix-") as scratch:
        archive.unpack(path, Path(scratch))
        yield _only_folder_with(markers, Path(scratch), path)


def _only_folder_with(markers: tuple[str, ...], root: Path, zip_file: Path) -> Path:
    """Find the results in an unpacked zip, which may have folders around them, and earlier results inside them."""
    folders: set[Path] = set()
    for name in markers:
        folders.update(file.parent for file in root.rglob(name))
    outermost = sorted(folder for folder in folders if folders.isdisjoint(folder.parents))

    if len(outermost) > 1:
        names = ", ".join(folder.relative_to(root).as_posix() for folder in outermost)
        raise Problem(f"{zip_file} holds several results ({names}); unpack it, and name one of them or merge them")
    return outermost[0] if outermost else root


@contextlib.contextmanager
def open_results(path: Path) -> Iterator[Results]:
    with opened_folder(path, MANIFEST) as folder:
        if not (folder / MANIFEST).is_file():
            raise Problem(f"{path} holds no {MANIFEST}; name the folder that `tfmatrix run` wrote, or its zip")
        manifest = Manifest.decode((folder / MANIFEST).read_bytes(), str(path / MANIFEST))
        yield Results(manifest, ContentStore(folder))
