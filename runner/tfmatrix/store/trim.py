"""Shrink the cache, dropping first what was used longest ago."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from tfmatrix import disk
from tfmatrix.store.cache import BUILT, DOWNLOADS, SCRATCH, Cache
from tfmatrix.store.content import BLOBS, FOLDERS, INDEX
from tfmatrix.store.documents import Fixture

_TRIMMED_FOLDERS = (*BUILT, INDEX, BLOBS, SCRATCH, DOWNLOADS, "bases", *FOLDERS.values())


@dataclass(frozen=True)
class _Entry:
    """Something that is kept or dropped as a whole: a built folder, or a key with its document and blobs."""

    paths: set[Path]
    last_used: float
    is_fixture: bool = False


def sizes(cache: Cache) -> dict[str, int]:
    built = sum(disk.tree_size(cache.root / kind) for kind in BUILT)
    # The built folders may be links to another disk, which the size of the root would leave out.
    stored = sum(disk.tree_size(folder) for folder in cache.root.glob("*") if folder.name not in BUILT)
    return {"environments": built, "fixtures and evidence": stored}


def trim(cache: Cache, budget: int) -> None:
    """Keep the most valuable entries that fit in `budget` bytes, and remove all else."""
    kept: set[Path] = set()
    for entry in sorted(_entries(cache), key=_value, reverse=True):
        cost = sum(map(_size, entry.paths - kept))
        if cost <= budget:
            budget -= cost
            kept |= entry.paths

    for name in _TRIMMED_FOLDERS:
        for path in set((cache.root / name).glob("*")) - kept:
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()


def _value(entry: _Entry) -> tuple[bool, float]:
    """Rank fixtures above all else, since they are what makes a later run comparable with an earlier one."""
    return entry.is_fixture, entry.last_used


def _size(path: Path) -> int:
    if path.is_dir():
        return disk.tree_size(path)
    return path.stat().st_size


def _entries(cache: Cache) -> list[_Entry]:
    entries = []
    for name in (*BUILT, INDEX):
        for path in (cache.root / name).glob("*"):
            entry = _entry_at(path, cache)
            if entry:
                entries.append(entry)
    return entries


def _entry_at(path: Path, cache: Cache) -> _Entry | None:
    """Find what a path keeps alive. A lock file or a damaged key keeps nothing."""
    last_used = path.stat().st_mtime
    if path.is_dir():
        return _Entry({path}, last_used)

    for kind in FOLDERS:
        found = cache.look_up(kind, path.name)
        if not found:
            continue

        digest, document = found
        paths = {path, cache.document_path(kind, digest)}
        outside = getattr(document, "outside", None)
        for blob in filter(None, [*document.blobs(), outside]):
            if cache.blob_path(blob).exists():
                paths.add(cache.blob_path(blob))
        return _Entry(paths, last_used, is_fixture=kind is Fixture)
    return None
