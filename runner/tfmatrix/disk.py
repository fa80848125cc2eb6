"""Writes that happen whole or not at all, and locks that end with their process."""

import contextlib
import fcntl
import itertools
import os
import uuid
from collections.abc import Iterator
from pathlib import Path

# The start of the name of a file that is still being written.
PARTIAL = ".partial-"
_THIS_PROCESS = uuid.uuid4().hex  # several machines may write to one folder
_PARTIAL_NUMBERS = itertools.count()


@contextlib.contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yields a path to make a file at. The file becomes `target` if the block succeeds."""
    folder = target.parent
    if not os.path.isdir(folder):
        folder.mkdir(parents=True, exist_ok=True)
    partial = folder / f"{PARTIAL}{_THIS_PROCESS}{os.getpid():x}-{next(_PARTIAL_NUMBERS):x}"
    try:
        yield partial
        os.replace(partial, target)
    finally:
        partial.unlink(missing_ok=True)


def write(target: Path, data: bytes | str) -> None:
    """Writes a file whole or not at all."""
    if isinstance(data, str):
        data = data.encode()
    with replacing(target) as partial:
        partial.write_bytes(data)


@contextlib.contextmanager
def locked(path: Path, shared: bool = False, wait: bool = True) -> Iterator[None]:
    """Holds a lock for the length of the block. It raises BlockingIOError if the lock is taken and `wait` is false."""
    operation = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
    if not wait:
        operation |= fcntl.LOCK_NB

    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        fcntl.flock(file, operation)
        yield


def tree_size(folder: Path | str) -> int:
    """Adds up the bytes of the files in a folder, without following links. A folder that is gone has none."""
    total = 0
    with contextlib.suppress(FileNotFoundError, NotADirectoryError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                total += tree_size(entry.path)
            else:
                total += entry.stat(follow_symlinks=False).st_size
    return total


def size_words(size: float) -> str:
    """Gives a count of bytes in a unit that suits it."""
    for unit in ("bytes", "kB", "MB"):
        if size < 1000:
            return f"{size:.0f} {unit}"
        size /= 1000
    return f"{size:.1f} GB"
