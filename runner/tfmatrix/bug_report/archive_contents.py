"""Choose what fits into a zip that GitHub takes, the most needed first, and write it."""

import contextlib
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from tfmatrix import disk
from tfmatrix.bug_report.privacy import Privacy
from tfmatrix.bug_report.reported_row import Subject
from tfmatrix.plan.modes import REFERENCE
from tfmatrix.report import markdown
from tfmatrix.report.model import Report
from tfmatrix.report.sentences import counted, listed
from tfmatrix.store import publish
from tfmatrix.store.documents import Arm, Evidence, Fixture
from tfmatrix.store.results import MANIFEST, Results

MOST_BYTES = 23_500_000  # GitHub takes 25 MB; the rest is for the manifest, the table and the figures
_MOST_UNPACKED = 90_000_000  # past 100 MB, a zip that compresses very well is refused when it is opened
_ENTRY_BYTES = 300
_LEVEL = 1  # floats compress no better at a slower one


@dataclass
class Packing:
    files: dict[Path, None] = field(default_factory=dict)
    arms: list[Arm] = field(default_factory=list)
    packed: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    size: int = 0
    unpacked: int = 0

    def add(self, paths: Iterable[Path]) -> bool:
        """All of them, or none."""
        new = [path for path in dict.fromkeys(paths) if path not in self.files]
        if not all(path.is_file() for path in new):
            return False
        size, unpacked = self.size, self.unpacked + _bytes(new)
        for path in new:
            if (
                unpacked > _MOST_UNPACKED
                or (size := size + len(zlib.compress(path.read_bytes(), _LEVEL)) + _ENTRY_BYTES) > MOST_BYTES
            ):
                return False
        self.files |= dict.fromkeys(new)
        self.size, self.unpacked = size, unpacked
        return True

    def offer(self, what: str, paths: Sequence[Path], privacy: Privacy | None = None) -> None:
        """Add them if they may go and fit, and keep the account either way."""
        if not all(path.is_file() for path in paths):
            self.left_out.append(f"{what}: not in these results")
        elif privacy and _bytes(paths) < _MOST_UNPACKED and any(privacy.found_in(p.read_bytes()) for p in paths):
            self.left_out.append(f"{what}: holds a home path, or the name of a user or host")
        elif self.add(paths):
            self.packed.append(f"{what} ({disk.size_words(_bytes(paths))})")
        else:
            self.left_out.append(f"{what} ({disk.size_words(_bytes(paths))}): too large")


def _bytes(paths: Iterable[Path]) -> int:
    return sum(path.stat().st_size for path in set(paths))


def is_shareable(place: str) -> bool:
    """Hidden files, such as .env, come along with a folder in `files` and are where secrets live."""
    path = PurePosixPath(place)
    return not path.is_absolute() and bool(path.parts) and not any(part.startswith(".") for part in path.parts)


def _groups_of_arms(report: Report, subject: Subject) -> Iterator[list[Arm]]:
    """The reported row's arms, then whole cells: its own, the baseline, one of each version, those that fail."""
    manifest, row = report.results.manifest, subject.row
    first = next(r.mode for r in report.rows if r.against == "repeat" and r.cell.id == row.cell.id)
    cells, modes = {row.cell.id, row.other[0]}, {row.mode, row.other[1], first, REFERENCE}
    yield [arm for arm in manifest.arms if arm.cell in cells and arm.mode in modes]
    failing = {r.cell.id for r in report.rows if r.fails}
    versions = {cell.axes["tensorflow"]: cell.id for cell in reversed(report.cells)}.values()
    ranks = {
        c.id: (c.id not in cells, c.id != manifest.baseline, c.id not in versions, c.id not in failing)
        for c in report.cells
    }
    for cell in sorted(ranks, key=ranks.__getitem__):
        yield [arm for arm in manifest.arms if arm.cell == cell]


def _needs(results: Results, arm: Arm) -> Iterator[Path]:
    store = results.store
    yield store.document_path(Evidence, arm.evidence)
    if values := store.get(Evidence, arm.evidence).values:
        yield store.blob_path(values)
    if arm.fixture:
        yield store.document_path(Fixture, arm.fixture)
    if lock := results.cells[arm.cell].lock:
        yield from filter(Path.exists, [store.blob_path(lock)])


def _add_arms(packing: Packing, report: Report, groups: Iterable[list[Arm]]) -> None:
    for arms in groups:
        if packing.add(path for arm in arms for path in _needs(report.results, arm)):
            packing.arms += [arm for arm in arms if arm not in packing.arms]


def plan(report: Report, subject: Subject, privacy: Privacy, recorded: Sequence[str]) -> Packing:
    """`recorded` are the blobs of the full tensors that the script quotes."""
    results, case, packing = report.results, subject.case, Packing()
    blob, groups = results.store.blob_path, _groups_of_arms(report, subject)
    _add_arms(packing, report, [next(groups)])
    if case.kind != "model":
        packing.offer(f"the case's code, {case.entry}", [blob(case.files[case.entry])])
    packing.add(map(blob, recorded))
    _add_arms(packing, report, groups)
    for place, digest in sorted(case.files.items(), key=lambda item: not item[0].endswith(".py")):
        if not is_shareable(place):
            packing.left_out.append(f"the hidden file {place}")
        elif place != case.entry or case.kind == "model":
            packing.offer(f"the file {place}", [blob(digest)], privacy)
    if fixture := subject.arm.fixture:
        for what, arrays in (("inputs", fixture.inputs), ("weights", fixture.variables)):
            if arrays:
                words = f"the fixture's {what}, {counted(len(arrays), 'tensor')}"
                packing.offer(words, [blob(array.blob) for array in arrays.values()], privacy)
    digests = {digest for arm in packing.arms for digest in results.load(arm).evidence.full_tensors()}
    if full := [path for path in map(blob, sorted(digests)) if path.exists()]:
        packing.offer("the full outputs, which no verdict needs", full)
    lacking = dict.fromkeys(results.labels[arm.cell] for arm in results.manifest.arms if arm not in packing.arms)
    packing.packed.append(f"the evidence of {len(packing.arms)} of {counted(len(results.manifest.arms), 'arm')}")
    if lacking:
        packing.left_out.insert(0, f"arms of {listed([f'[{label}]' for label in lacking], 8)}: too large")
    return packing


def write(target: Path, whole: Report, packing: Packing, more: dict[str, bytes]) -> None:
    results = whole.results
    arms = [arm for arm in results.manifest.arms if arm in packing.arms]
    manifest, store = results.manifest.model_copy(update={"arms": arms}), results.store
    kept = Results(manifest, store)
    rows = [r for r in whole.rows if {(r.case, r.cell.id, r.mode), (r.case, *r.other)} <= kept.arms.keys()]
    report = Report(kept, rows)
    every = publish.files_of(manifest, store, (row.comparison.figures_key for row in report.rows))
    figures = [path for path in every if path.parent.name in ("index", "figures")]
    copies = {
        n: store.blob(d) for n, d in publish.readable_copies(manifest).items() if store.blob_path(d) in packing.files
    }
    entries = {MANIFEST: manifest.encode(), publish.TABLE: markdown.render(report).encode(), **copies, **more}
    with contextlib.closing(zipfile.ZipFile(target, "w")) as archive:
        for name, data in entries.items():
            _put(archive, name, data)
        for path in packing.files | dict.fromkeys(figures):
            _put(archive, f"{path.parent.name}/{path.name}", path.read_bytes())


def _put(archive: zipfile.ZipFile, name: str, data: bytes) -> None:
    """With no date, so that the same results give the same zip."""
    entry = zipfile.ZipInfo(name)
    entry.external_attr = 0o644 << 16
    archive.writestr(entry, data, zipfile.ZIP_DEFLATED, _LEVEL)
