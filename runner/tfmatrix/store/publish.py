"""Write results, or frozen fixtures, to a folder of their own."""

import contextlib
import json
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from tfmatrix import disk
from tfmatrix.errors import Problem
from tfmatrix.plan import kinds
from tfmatrix.plan.case_files import RESULTS_MARKER
from tfmatrix.store.content import BLOBS, FOLDERS, INDEX, ContentStore
from tfmatrix.store.documents import (
    CaseRecord,
    Damaged,
    Digest,
    Document,
    Evidence,
    Figures,
    Fixture,
    Manifest,
    refuse_newer,
)
from tfmatrix.store.results import MANIFEST, open_results, opened_folder

MARKER = RESULTS_MARKER
FROZEN = "frozen.json"
TABLE = "table.md"
PREVIOUS = "previous"

_LOCKS = "locks"
_CASES = "cases"
_OUR_FOLDERS = (BLOBS, INDEX, _LOCKS, _CASES, *FOLDERS.values())
_KEYS_OF_EVERY_MANIFEST = {"format", "tfmatrix", "arms"}
_LONGEST_FILE_NAME = 200


class Frozen(Document):
    """What `freeze` writes: a fixture for each case."""

    fixtures: dict[str, Digest]
    decisions: dict[str, Digest] = {}  # with `closer`, those that a case's second looks are pinned to


def check_ours(out: Path, document: str = MANIFEST) -> None:
    """Refuse, before any work, to write where other people's files are."""
    if not out.exists() or _is_empty_folder(out):
        return

    stored = _json_object(out / document)
    # An artifact store may drop the marker, as a hidden file.
    is_ours = (out / MARKER).exists() or stored.keys() >= _KEYS_OF_EVERY_MANIFEST
    if not is_ours:
        raise Problem(f"--out {out} exists and is not tfmatrix's; name a new or empty folder")

    if document == MANIFEST and (out / FROZEN).exists():
        raise Problem(f"--out {out} holds fixtures; name another folder")
    if document == FROZEN and (out / MANIFEST).exists():
        raise Problem(f"--out {out} holds results; name another folder")
    refuse_newer(stored.get("format"), str(out / document))


def _is_empty_folder(path: Path) -> bool:
    return path.is_dir() and all(entry.name == ".DS_Store" for entry in path.iterdir())


def _json_object(path: Path) -> dict[str, object]:
    """Read a JSON object from a file, or return an empty one if the file holds none."""
    with contextlib.suppress(OSError, ValueError):
        stored = json.loads(path.read_bytes())
        if isinstance(stored, dict):
            return stored
    return {}


def _document_files(store: ContentStore, kind: type[Document], digest: str) -> Iterator[Path]:
    yield store.document_path(kind, digest)
    for blob in sorted(store.get(kind, digest).blobs()):
        yield store.blob_path(blob)


def files_of(manifest: Manifest, store: ContentStore, figure_keys: Iterable[str]) -> Iterator[Path]:
    """List every file of `store` that the manifest refers to. Some are optional, and may not exist."""
    for evidence in dict.fromkeys(digest for arm in manifest.arms for digest in arm.all_evidence()):
        yield from _document_files(store, Evidence, evidence)
    for fixture in dict.fromkeys(arm.fixture for arm in manifest.arms):
        if fixture:
            yield from _document_files(store, Fixture, fixture)

    for case in manifest.cases:
        for blob in case.files.values():
            yield store.blob_path(blob)
    for cell in manifest.cells:
        if cell.lock:
            yield store.blob_path(cell.lock)

    for key in figure_keys:
        found = store.look_up(Figures, key)
        if found:
            digest, _ = found
            yield store.index_path(key)
            yield store.document_path(Figures, digest)


def readable_copies(manifest: Manifest) -> dict[str, str]:
    """List the paths under which people find the locks and the cases' source, each with its blob."""
    copies = {}
    for cell in manifest.cells:
        if cell.lock and cell.lock_name:
            copies[f"{_LOCKS}/{_safe_file_name(cell.lock_name)}"] = cell.lock

    for case in manifest.cases:
        kind = _kind_of(case)
        if kind.is_source and case.entry in case.files:
            copies[f"{_CASES}/{_safe_file_name(case.name)}{kind.suffixes[0]}"] = case.files[case.entry]
    return copies


def _kind_of(case: CaseRecord) -> kinds.CaseKind:
    """Look up a case's kind. One that only a later release knows is taken for a case file."""
    return kinds.KINDS.get(case.kind, kinds.CASE)


def _safe_file_name(name: str) -> str:
    """Make a name from a manifest, which may be someone else's, into one that stays inside its folder."""
    return re.sub(r"[^\w.+ -]", "_", name).lstrip(".")[:_LONGEST_FILE_NAME]


def _write(out: Path, files: Iterable[Path], texts: dict[str, bytes]) -> None:
    """Add the new files, switch to them, and only then drop the old: the folder is whole at every moment."""
    with disk.locked(out / MARKER):
        target = ContentStore(out)
        wanted = set()
        for path in dict.fromkeys(files):
            wanted.add(target.take(path))

        for name, data in texts.items():
            disk.write(out / name, data)
            wanted.add(out / name)

        for path in _our_files(out):
            if path not in wanted and path.is_file():
                path.unlink()


def _our_files(out: Path) -> list[Path]:
    paths = list(out.glob(f"{disk.PARTIAL}*"))
    for name in _OUR_FOLDERS:
        paths += (out / name).glob("*")
    return paths


def keep_previous(out: Path) -> Path | None:
    """Set complete results aside before an incomplete run replaces them. Return where they are, if there were any."""
    previous = out / PREVIOUS
    try:
        with open_results(out) as old:
            if not all(old.has_run(arm) for arm in old.manifest.arms):
                return None

            shutil.rmtree(previous, ignore_errors=True)
            table = ""
            if (out / TABLE).exists():
                table = (out / TABLE).read_text()
            publish(old.manifest, old.store, old.store.index_keys(), previous, table)
    except Problem:
        return None
    return previous


def publish(manifest: Manifest, store: ContentStore, figure_keys: Iterable[str], out: Path, table: str) -> None:
    """Write results to the folder `out`."""
    check_ours(out)

    texts = {}
    for name, blob in readable_copies(manifest).items():
        if store.blob_path(blob).exists():
            texts[name] = store.blob(blob)
    texts[MANIFEST] = manifest.encode()
    texts[TABLE] = table.encode()

    _write(out, files_of(manifest, store, figure_keys), texts)


def publish_fixtures(fixtures: dict[str, str], decisions: dict[str, str], store: ContentStore, out: Path) -> None:
    """Write fixtures and decisions, given by the names of their cases, to the folder `out`."""
    check_ours(out, FROZEN)

    files = [store.blob_path(digest) for digest in decisions.values()]
    for digest in fixtures.values():
        files += _document_files(store, Fixture, digest)
    _write(out, files, {FROZEN: Frozen(fixtures=fixtures, decisions=decisions).encode()})


def import_fixtures(source: Path, names: Sequence[str], store: ContentStore) -> dict[str, str]:
    """Copy to `store` the fixtures that `freeze` or an earlier run left for these cases, and return their digests."""
    with opened_folder(source, FROZEN, MANIFEST) as folder:
        if (folder / FROZEN).is_file():
            offered = Frozen.decode((folder / FROZEN).read_bytes(), str(source / FROZEN)).fixtures
        else:
            offered = _fixtures_of_results(folder)

        theirs = ContentStore(folder)
        taken = {}
        for name in names:
            if name not in offered:
                continue
            fixture = theirs.get(Fixture, offered[name])
            try:
                for blob in fixture.blobs():
                    store.put_blob(theirs.blob(blob), blob)
            except Damaged:
                raise Problem(
                    f"--fixtures {source} lacks the bytes of {name}'s fixture; use the full results"
                ) from None
            taken[name] = store.put(fixture)
        return taken


def _fixtures_of_results(folder: Path) -> dict[str, str]:
    """Find each case's fixture. Merged results may have several, and then the baseline's wins."""
    in_any_cell = {}
    in_baseline = {}
    with open_results(folder) as results:
        for arm in results.manifest.arms:
            if not arm.fixture:
                continue
            in_any_cell[arm.case] = arm.fixture
            if arm.cell == results.manifest.baseline:
                in_baseline[arm.case] = arm.fixture
    return {**in_any_cell, **in_baseline}
