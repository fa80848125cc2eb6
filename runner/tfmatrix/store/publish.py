"""Write results, or frozen fixtures, to a folder of their own."""

import contextlib
import json
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from tfmatrix import disk
from tfmatrix.errors import Problem
from tfmatrix.store.content import BLOBS, FOLDERS, INDEX, ContentStore
from tfmatrix.store.documents import Damaged, Digest, Document, Evidence, Figures, Fixture, Manifest, refuse_newer
from tfmatrix.store.results import MANIFEST, open_results, opened_folder

MARKER = ".tfmatrix-results"
FROZEN = "frozen.json"
TABLE = "table.md"
PREVIOUS = "previous"
_OURS = (BLOBS, INDEX, "locks", "cases", *FOLDERS.values())


class Frozen(Document):
    """What `freeze` writes: a fixture for each case."""

    fixtures: dict[str, Digest]


def check_ours(out: Path, document: str = MANIFEST) -> None:
    """Refuse, before any work, to write where other people's files are."""
    if not out.exists():
        return
    if out.is_dir() and not any(path.name != ".DS_Store" for path in out.iterdir()):
        return
    stored: object = None
    with contextlib.suppress(OSError, ValueError):
        stored = json.loads((out / document).read_bytes())
    # An artifact store may drop the marker, as a hidden file.
    if not (out / MARKER).exists() and not (
        isinstance(stored, dict) and {"format", "tfmatrix", "arms"} <= stored.keys()
    ):
        raise Problem(f"--out {out} exists and is not tfmatrix's; name a new or empty folder")
    if (out / (FROZEN if document == MANIFEST else MANIFEST)).exists():
        raise Problem(f"--out {out} holds {'fixtures' if document == MANIFEST else 'results'}; name another folder")
    if isinstance(stored, dict):
        refuse_newer(stored.get("format"), str(out / document))


def _document_files(store: ContentStore, kind: type[Document], digest: str) -> Iterator[Path]:
    yield store.document_path(kind, digest)
    yield from map(store.blob_path, sorted(store.get(kind, digest).blobs()))


def files_of(manifest: Manifest, store: ContentStore, figure_keys: Iterable[str]) -> Iterator[Path]:
    """Every file of `shelf` that the manifest refers to. Some are optional, and may not exist."""
    for evidence in dict.fromkeys(arm.evidence for arm in manifest.arms):
        yield from _document_files(store, Evidence, evidence)
    for fixture in dict.fromkeys(arm.fixture for arm in manifest.arms if arm.fixture):
        yield from _document_files(store, Fixture, fixture)
    yield from (store.blob_path(digest) for case in manifest.cases for digest in case.files.values())
    yield from (store.blob_path(cell.lock) for cell in manifest.cells if cell.lock)
    for key in figure_keys:
        if found := store.look_up(Figures, key):
            yield from (store.index_path(key), store.document_path(Figures, found[0]))


def readable_copies(manifest: Manifest) -> dict[str, str]:
    """Paths under which people find the locks and the cases' source, with their blobs."""

    def plain(name: str) -> str:
        return re.sub(r"[^\w.+ -]", "_", name).lstrip(".")[:200]

    copies = {f"locks/{plain(cell.lock_name)}": cell.lock for cell in manifest.cells if cell.lock and cell.lock_name}
    sources = [case for case in manifest.cases if case.kind != "model" and case.entry in case.files]
    return copies | {f"cases/{plain(case.name)}.py": case.files[case.entry] for case in sources}


def _write(out: Path, files: Iterable[Path], texts: dict[str, bytes]) -> None:
    """Add the new files, switch to them, and only then drop the old: the folder is whole at every moment."""
    with disk.locked(out / MARKER):
        target = ContentStore(out)
        wanted = {target.take(path) for path in dict.fromkeys(files)}
        for name, data in texts.items():
            disk.write(out / name, data)
            wanted.add(out / name)
        for path in (*out.glob(f"{disk.PARTIAL}*"), *(path for name in _OURS for path in (out / name).glob("*"))):
            if path not in wanted and path.is_file():
                path.unlink()


def keep_previous(out: Path) -> Path | None:
    """Before an incomplete run replaces complete results, set those aside."""
    try:
        with open_results(out) as old:
            if any(old.store.get(Evidence, arm.evidence).status == "not-run" for arm in old.manifest.arms):
                return None
            shutil.rmtree(out / PREVIOUS, ignore_errors=True)
            keys = [path.name for path in (out / INDEX).glob("*")]
            table = (out / TABLE).read_text() if (out / TABLE).exists() else ""
            publish(old.manifest, old.store, keys, out / PREVIOUS, table)
            return out / PREVIOUS
    except Problem:
        return None


def publish(manifest: Manifest, store: ContentStore, figure_keys: Iterable[str], out: Path, table: str) -> None:
    check_ours(out)
    copies = {name: blob for name, blob in readable_copies(manifest).items() if store.blob_path(blob).exists()}
    texts = {name: store.blob(blob) for name, blob in copies.items()}
    _write(out, files_of(manifest, store, figure_keys), {**texts, MANIFEST: manifest.encode(), TABLE: table.encode()})


def publish_fixtures(fixtures: dict[str, str], store: ContentStore, out: Path) -> None:
    check_ours(out, FROZEN)
    files = (path for digest in fixtures.values() for path in _document_files(store, Fixture, digest))
    _write(out, files, {FROZEN: Frozen(fixtures=fixtures).encode()})


def import_fixtures(source: Path, names: Sequence[str], store: ContentStore) -> dict[str, str]:
    """Copy to `shelf` the fixtures that `freeze` or an earlier run left for these cases."""
    with opened_folder(source, FROZEN, MANIFEST) as folder:
        if (folder / FROZEN).is_file():
            found = Frozen.decode((folder / FROZEN).read_bytes(), str(source / FROZEN)).fixtures
        else:
            with open_results(folder) as results:
                arms = sorted(results.manifest.arms, key=lambda arm: arm.cell == results.manifest.baseline)
                found = {arm.case: arm.fixture for arm in arms if arm.fixture}
        theirs, taken = ContentStore(folder), {}
        for name in filter(found.__contains__, names):
            fixture = theirs.get(Fixture, found[name])
            try:
                for digest in fixture.blobs():
                    store.put_blob(theirs.blob(digest), digest)
            except Damaged:
                raise Problem(
                    f"--fixtures {source} lacks the bytes of {name}'s fixture; use the full results"
                ) from None
            taken[name] = store.put(fixture)
        return taken
