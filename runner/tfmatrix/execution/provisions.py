"""What a case gets in a cell beyond its own files. It counts for reuse, and results hold none of it."""

import contextlib
import hashlib
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from tfmatrix import digests
from tfmatrix.execution import downloads
from tfmatrix.plan import named_paths
from tfmatrix.plan.case_files import FilesByPlace
from tfmatrix.plan.surroundings import Surroundings
from tfmatrix.store.content import ContentStore
from tfmatrix.worker.shared import wire
from tfmatrix.worker.shared.messages import InPlace, Layout

# Where nothing contains a script's writes, each job gets its own copy of this much of the data in place.
MOST_BYTES_COPIED_UNPROTECTED = 1_000_000_000


@dataclass(frozen=True)
class PackedFolder:
    layout: str  # the blob of its `Layout`
    blobs: frozenset[str]  # all that a worker needs for it
    state: str  # a digest that changes with any of its files
    in_place: list[InPlace]

    def exposed(self) -> list[str]:
        """List the relative paths through which an unprotected script can write to the user's files."""
        return [data.place for data in self.in_place if data.is_too_large_to_copy and not data.place.startswith("/")]


def pack(surroundings: Surroundings, variables: dict[str, str], store: ContentStore) -> PackedFolder:
    """`variables` are passed on to the script, and may name further data."""
    named = named_paths.absolute(variables.values())
    stamps = _Stamps()
    in_place = _in_place(named.files | surroundings.in_place, stamps)
    for path in downloads.users_files():
        stamps.add(path)

    copied = {place: store.put_file(path) for place, path in surroundings.copied.items()}
    layout = Layout(
        folders=sorted({*surroundings.folders, *named.folders}),
        copied=copied,
        programs=[place for place, path in surroundings.copied.items() if os.access(path, os.X_OK)],
        in_place=in_place,
    )
    digest = store.put_blob(wire.encode(layout))
    blobs = frozenset([digest, *copied.values()])
    return PackedFolder(digest, blobs, state=digests.of_data(digest, stamps.digest()), in_place=in_place)


class _Stamps:
    """Stands for files that are too large to hash on every run, by their sizes and times."""

    def __init__(self) -> None:
        self._hasher = hashlib.sha256()

    def add(self, path: Path) -> int:
        """Take in a file or a folder, and return its size."""
        size = 0
        for file in _files_at(path):
            with contextlib.suppress(OSError):
                status = os.stat(file)
                # No program can set the second of these times back.
                self._hasher.update(ascii([file, status.st_size, status.st_mtime_ns, status.st_ctime_ns]).encode())
                size += status.st_size
        return size

    def digest(self) -> str:
        return self._hasher.hexdigest()


def _files_at(path: Path) -> Iterator[str]:
    if not path.is_dir():
        yield str(path)
    for parent, _, names in os.walk(path):
        for name in names:
            yield os.path.join(parent, name)


def _in_place(files: FilesByPlace, stamps: _Stamps) -> list[InPlace]:
    sizes = {place: stamps.add(path) for place, path in files.items()}

    listed = []
    total = 0
    for place in sorted(sizes, key=sizes.__getitem__):
        if not place.startswith("/"):
            total += sizes[place]
        is_too_large = total > MOST_BYTES_COPIED_UNPROTECTED
        listed.append(InPlace(place, os.path.realpath(files[place]), sizes[place], files[place].is_dir(), is_too_large))
    return listed


def paths_in_place(folders: Iterable[PackedFolder]) -> list[str]:
    paths: set[str] = set()
    for folder in folders:
        paths.update(data.path for data in folder.in_place)
    return sorted(paths)
