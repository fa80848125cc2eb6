"""Chooses what fits into a zip that GitHub takes, the most needed first, and writes it."""

import zipfile
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from tfmatrix import disk
from tfmatrix.bug_report.privacy import Privacy
from tfmatrix.bug_report.reported_row import Check, Subject, is_source
from tfmatrix.plan import axes
from tfmatrix.plan.modes import REFERENCE
from tfmatrix.plan.private_files import is_private
from tfmatrix.report.model import Report
from tfmatrix.report.overview import as_markdown
from tfmatrix.report.phrases import counted, listed
from tfmatrix.store import own_files, publish
from tfmatrix.store.content import FOLDERS, INDEX, ContentStore
from tfmatrix.store.documents import Arm, CaseRecord, CellRecord, Evidence, Figures, Fixture
from tfmatrix.store.results import MANIFEST, Results

MOST_BYTES = 23_500_000  # GitHub takes 25 MB; the rest is for the manifest, the table and the figures
_MOST_UNPACKED = 90_000_000  # past 100 MB, a zip that compresses very well is refused when it is opened
_ENTRY_BYTES = 300
_LEVEL = 1  # floats compress no better at a slower one
_MOST_CELLS_NAMED = 8
_READABLE_BY_ALL = 0o644 << 16  # as a zip stores a file's mode


def is_shareable(place: str) -> bool:
    """Say whether a file may go. Its place may come from someone else's results."""
    path = PurePosixPath(place)
    if path.is_absolute() or not path.parts:
        return False
    return ".." not in path.parts and not is_private(place)


@dataclass
class Packing:
    files: dict[Path, None] = field(default_factory=dict)  # a set that keeps its order
    arms: list[Arm] = field(default_factory=list)
    packed: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    size: int = 0
    unpacked: int = 0

    def add(self, paths: Iterable[Path]) -> bool:
        """Add all of them or none, and say which."""
        new = [path for path in dict.fromkeys(paths) if path not in self.files]
        if not _all_exist(new):
            return False
        unpacked = self.unpacked + _bytes(new)
        if unpacked > _MOST_UNPACKED:
            return False

        size = self.size
        for path in new:
            size += len(zlib.compress(path.read_bytes(), _LEVEL)) + _ENTRY_BYTES
            if size > MOST_BYTES:
                return False

        self.files.update(dict.fromkeys(new))
        self.size = size
        self.unpacked = unpacked
        return True

    def offer(self, what: str, paths: Sequence[Path], privacy: Privacy | None = None) -> None:
        """Add them if they may go and fit, and keep the account either way."""
        if not _all_exist(paths):
            self.left_out.append(f"{what}: not in these results")
            return

        size = _bytes(paths)
        if privacy and size < _MOST_UNPACKED and any(privacy.found_in(path.read_bytes()) for path in paths):
            self.left_out.append(f"{what}: holds a home path, or the name of a user or host")
        elif self.add(paths):
            self.packed.append(f"{what} ({disk.size_words(size)})")
        else:
            self.left_out.append(f"{what} ({disk.size_words(size)}): too large")

    def add_arms(self, results: Results, arms: Sequence[Arm]) -> None:
        """Add all of them or none."""
        paths = []
        for arm in arms:
            paths += _files_of(results, arm)
        if self.add(paths):
            self.arms += [arm for arm in arms if arm not in self.arms]


def _all_exist(paths: Iterable[Path]) -> bool:
    return all(path.is_file() for path in paths)


def _bytes(paths: Iterable[Path]) -> int:
    return sum(path.stat().st_size for path in set(paths))


def _files_of(results: Results, arm: Arm) -> list[Path]:
    """List the files that an arm's verdicts need, and its cell's lock."""
    store = results.store
    paths = []
    for digest in arm.all_evidence():
        paths.append(store.document_path(Evidence, digest))
        evidence = store.get(Evidence, digest)
        paths += map(store.blob_path, sorted(evidence.blobs() - evidence.full_tensors()))

    if arm.fixture:
        paths.append(store.document_path(Fixture, arm.fixture))

    lock = results.cells[arm.cell].lock_for(arm.mode)
    if lock and store.blob_path(lock).exists():
        paths.append(store.blob_path(lock))
    return paths


# ---- What goes in


def plan(report: Report, subject: Subject, privacy: Privacy, recorded: Sequence[str]) -> Packing:
    """Choose the zip's files. `recorded` are the blobs of the full tensors that the script quotes."""
    results = report.results
    store = results.store
    case = subject.case
    packing = Packing()

    packing.add_arms(results, _arms_of_row(report, subject))
    if is_source(case):
        packing.offer(f"the case's code, {case.entry}", [store.blob_path(case.files[case.entry])])
    packing.add(map(store.blob_path, recorded))

    for cell in _cells_by_need(report, subject):
        packing.add_arms(results, [arm for arm in results.manifest.arms if arm.cell == cell.id])

    _offer_case_files(packing, store, case, privacy)
    if subject.arm.fixture:
        _offer_fixture(packing, store, subject.arm.fixture, privacy)
    _offer_full_outputs(packing, results)
    _account_for_arms(packing, results)
    return packing


def _arms_of_row(report: Report, subject: Subject) -> list[Arm]:
    """List the arms without which the reported row would not be judged as it is."""
    row = subject.row
    rows_of_cell = [other for other in report.rows if other.cell.id == row.cell.id]
    first_mode = next(other.mode for other in rows_of_cell if Check(other.against) is Check.REPEAT)

    cells = {row.cell.id, subject.other_cell}
    modes = {row.mode, subject.other_mode, first_mode, REFERENCE}
    return [arm for arm in report.results.manifest.arms if arm.cell in cells and arm.mode in modes]


def _cells_by_need(report: Report, subject: Subject) -> list[CellRecord]:
    """Order the cells: the row's own, the baseline, one of each version, those that fail, and then the rest."""
    of_row = {subject.row.cell.id, subject.other_cell}
    baseline = report.results.manifest.baseline
    failing = {row.cell.id for row in report.rows if row.fails}

    first_by_version: dict[str, str] = {}
    for cell in report.cells:
        first_by_version.setdefault(cell.axes[axes.TENSORFLOW.name], cell.id)

    def need(cell: CellRecord) -> tuple[bool, ...]:
        return cell.id in of_row, cell.id == baseline, cell.id in first_by_version.values(), cell.id in failing

    return sorted(report.cells, key=need, reverse=True)


def _offer_case_files(packing: Packing, store: ContentStore, case: CaseRecord, privacy: Privacy) -> None:
    code_first = sorted(case.files, key=lambda place: not place.endswith(".py"))
    for place in code_first:
        was_offered = place == case.entry and is_source(case)
        if not is_shareable(place):
            packing.left_out.append(f"the hidden or private file {place}")
        elif not was_offered:
            packing.offer(f"the file {place}", [store.blob_path(case.files[place])], privacy)


def _offer_fixture(packing: Packing, store: ContentStore, fixture: Fixture, privacy: Privacy) -> None:
    for what, arrays in (("inputs", fixture.inputs), ("weights", fixture.variables)):
        if arrays:
            paths = [store.blob_path(array.blob) for array in arrays.values()]
            packing.offer(f"the fixture's {what}, {counted(len(arrays), 'tensor')}", paths, privacy)


def _offer_full_outputs(packing: Packing, results: Results) -> None:
    digests: set[str] = set()
    for arm in packing.arms:
        digests |= results.load(arm).evidence.full_tensors()

    paths = [path for path in map(results.store.blob_path, sorted(digests)) if path.exists()]
    if paths:
        packing.offer("the full outputs, which no verdict needs", paths)


def _account_for_arms(packing: Packing, results: Results) -> None:
    arms = results.manifest.arms
    packing.packed.append(f"the evidence of {len(packing.arms)} of {counted(len(arms), 'arm')}")

    labels = [f"[{results.labels[arm.cell]}]" for arm in arms if arm not in packing.arms]
    if labels:
        cells = listed(list(dict.fromkeys(labels)), _MOST_CELLS_NAMED)
        packing.left_out.insert(0, f"arms of {cells}: too large")


# ---- The zip


def write(target: Path, whole: Report, packing: Packing, more: dict[str, bytes]) -> None:
    """Write the zip, with the entries `more` in it too."""
    report = _packed_share(whole, packing)
    manifest = report.results.manifest
    store = report.results.store

    entries = {MANIFEST: manifest.encode(), publish.TABLE: as_markdown.render(report).encode()}
    for name, digest in own_files.readable_copies(manifest).items():
        if store.blob_path(digest) in packing.files:
            entries[name] = store.blob(digest)
    entries.update(more)

    paths = dict(packing.files)
    figures_keys = [row.comparison.figures_key for row in report.rows]
    for path in publish.files_of(manifest, store, figures_keys):
        if path.parent.name in (INDEX, FOLDERS[Figures]):
            paths[path] = None

    with zipfile.ZipFile(target, "w") as archive:
        for name, data in entries.items():
            _put(archive, name, data)
        for path in paths:
            _put(archive, f"{path.parent.name}/{path.name}", path.read_bytes())


def _packed_share(whole: Report, packing: Packing) -> Report:
    """Narrow a report to the packed arms, and to the rows that have both of theirs."""
    arms = [arm for arm in whole.results.manifest.arms if arm in packing.arms]
    results = Results(whole.results.manifest.model_copy(update={"arms": arms}), whole.results.store)

    rows = []
    for row in whole.rows:
        if (row.case, row.cell.id, row.mode) in results.arms and (row.case, *row.other) in results.arms:
            rows.append(row)
    return Report(results, rows)


def _put(archive: zipfile.ZipFile, name: str, data: bytes) -> None:
    """Add an entry with no date, so that the same results give the same zip."""
    entry = zipfile.ZipInfo(name)
    entry.external_attr = _READABLE_BY_ALL
    archive.writestr(entry, data, zipfile.ZIP_DEFLATED, _LEVEL)
