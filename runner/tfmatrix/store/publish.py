"""Write results, or frozen fixtures, to a folder of their own."""

import contextlib
import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from tfmatrix import disk
from tfmatrix.errors import Problem
from tfmatrix.plan.case_files import RESULTS_MARKER
from tfmatrix.plan.private_files import is_private
from tfmatrix.store import own_files
from tfmatrix.store.content import ContentStore
from tfmatrix.store.documents import (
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

_KEYS_OF_EVERY_MANIFEST = {"format", "tfmatrix", "arms"}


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
        for place, blob in case.files.items():
            if place == case.entry or not is_private(place):
                yield store.blob_path(blob)
    for cell in manifest.cells:
        yield from map(store.blob_path, cell.locks().values())

    for key in figure_keys:
        found = store.look_up(Figures, key)
        if found:
            digest, _ = found
            yield store.index_path(key)
            yield store.document_path(Figures, digest)


def _write(out: Path, files: Iterable[Path], copies: dict[str, bytes], texts: dict[str, bytes]) -> None:
    """Add the new files, switch to them, and only then drop the old: the folder is whole at every moment."""
    with disk.locked(out / MARKER):
        ours = own_files.in_folder(out)
        target = ContentStore(out)
        wanted = set()
        for path in dict.fromkeys(files):
            wanted.add(target.take(path))

        for name, data in copies.items():
            path = out / name
            if path.is_file() and path not in ours and path.read_bytes() != data:
                own_files.set_aside(path)

        for name, data in {**copies, **texts}.items():
            disk.write(out / name, data)
            wanted.add(out / name)

        for path in ours - wanted:
            if path.is_file():
                path.unlink()


def keep_previous(out: Path) -> Path | None:
    """Set complete results aside before an incomplete run replaces them. Return where they are, if there were any."""
    previous = out / PREVIOUS
    try:
        with open_results(out) as old:
            if not all(old.has_run(arm) for arm in old.manifest.arms):
                return None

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

    copies = {}
    for name, blob in own_files.readable_copies(manifest).items():
        if store.blob_path(blob).exists():
            copies[name] = store.blob(blob)

    texts = {MANIFEST: manifest.encode(), TABLE: table.encode()}
    _write(out, files_of(manifest, store, figure_keys), copies, texts)


def publish_fixtures(fixtures: dict[str, str], decisions: dict[str, str], store: ContentStore, out: Path) -> None:
    """Write fixtures and decisions, given by the names of their cases, to the folder `out`."""
    check_ours(out, FROZEN)

    files = [store.blob_path(digest) for digest in decisions.values()]
    for digest in fixtures.values():
        files += _document_files(store, Fixture, digest)
    _write(out, files, copies={}, texts={FROZEN: Frozen(fixtures=fixtures, decisions=decisions).encode()})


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
