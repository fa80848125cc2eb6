"""Shrink the cache, dropping first what was used longest ago."""

import shutil
from pathlib import Path

from tfmatrix import disk
from tfmatrix.store.cache import BUILT, Cache
from tfmatrix.store.content import BLOBS, FOLDERS, INDEX
from tfmatrix.store.documents import Fixture


def sizes(cache: Cache) -> dict[str, int]:
    built = sum(disk.tree_size(cache.root / kind) for kind in BUILT)
    return {"environments": built, "fixtures and evidence": disk.tree_size(cache.root) - built}


def _needs(cache: Cache, entry: Path) -> tuple[bool, set[Path]]:
    """Whether an entry is a fixture, and the paths that it keeps alive."""
    for kind in FOLDERS if entry.is_file() else ():
        if found := cache.look_up(kind, entry.name):
            blobs = {cache.blob_path(digest) for digest in found[1].blobs()}
            return kind is Fixture, {entry, cache.document_path(kind, found[0]), *filter(Path.exists, blobs)}
    return False, {entry} if entry.is_dir() else set()


def trim(cache: Cache, budget: int) -> None:
    """Fixtures go last: they are what makes a later run comparable with an earlier one."""
    entries = [path for kind in (*BUILT, INDEX) for path in (cache.root / kind).glob("*")]
    ranked = sorted(((*_needs(cache, path), path.stat().st_mtime) for path in entries), key=lambda e: (not e[0], -e[2]))
    kept: set[Path] = set()
    for _, paths, _ in ranked:
        cost = sum(disk.tree_size(path) if path.is_dir() else path.stat().st_size for path in paths - kept)
        if cost <= budget:
            budget -= cost
            kept |= paths
    for kind in (*BUILT, INDEX, BLOBS, "scratch", "bases", *FOLDERS.values()):
        for path in set((cache.root / kind).glob("*")) - kept:
            shutil.rmtree(path) if path.is_dir() else path.unlink()
