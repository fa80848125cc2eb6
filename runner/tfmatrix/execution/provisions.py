"""What a case gets in a cell beyond its own files. It counts for reuse, and results hold none of it."""

import os
from dataclasses import dataclass
from pathlib import Path

from tfmatrix import digests
from tfmatrix.plan.surroundings import Surroundings
from tfmatrix.store.content import ContentStore
from tfmatrix.worker.shared import wire
from tfmatrix.worker.shared.messages import Layout


@dataclass(frozen=True)
class PackedFolder:
    layout: str  # the blob of its `Layout`
    blobs: frozenset[str]  # all that a worker needs for it
    state: str  # a digest that changes with any of its files


def pack(surroundings: Surroundings, store: ContentStore) -> PackedFolder:
    copied = {place: store.put_file(path) for place, path in surroundings.copied.items()}
    layout = Layout(
        folders=surroundings.folders,
        copied=copied,
        programs=[place for place, path in surroundings.copied.items() if os.access(path, os.X_OK)],
        in_place={place: os.path.realpath(path) for place, path in surroundings.in_place.items()},
    )
    digest = store.put_blob(wire.encode(layout))
    stamps = [_stamp(path) for path in surroundings.in_place.values()]
    return PackedFolder(digest, frozenset([digest, *copied.values()]), state=digests.of_data(digest, stamps))


def _stamp(path: Path) -> list[int]:
    """Stand for a file that is too large to hash on every run. No program can set the last of these times back."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return []
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
