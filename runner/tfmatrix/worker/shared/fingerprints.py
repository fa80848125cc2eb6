"""Sum up the state of a path outside a case's files, so that a later run can tell whether it has changed."""

from __future__ import annotations

import hashlib
import os

# The ways in which a job depends on a path.
READ = "read"  # on the bytes of a file, or on the names in a folder
NAMED = "named"  # its code names the path, and a library may read anything there without Python seeing it
ASKED = "asked"  # its code asks whether the path exists, or for its size

UNKNOWN = "unknown"  # the fingerprint of what cannot be summed up

_LARGEST_HASHED = 1 << 20  # a larger file is known by its size and its time
_MOST_FILES_IN_TREE = 5000


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _size_and_time(path: str) -> str:
    status = os.stat(path)
    return f"{status.st_size} bytes at {status.st_mtime_ns}"


def _of_file(path: str) -> str:
    if not os.path.isfile(path):  # a pipe or a device gives other bytes each time
        return UNKNOWN
    if os.path.getsize(path) > _LARGEST_HASHED:
        return _size_and_time(path)
    with open(path, "rb") as file:
        return _digest(file.read())


def _of_names(folder: str) -> str:
    names = sorted(set(os.listdir(folder)) - {"__pycache__"})
    return _digest(repr(names).encode())


def _of_tree(folder: str) -> str:
    files = []
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(set(folders) - {"__pycache__"})
        files += [os.path.join(parent, name) for name in sorted(names)]
        if len(files) > _MOST_FILES_IN_TREE:
            return UNKNOWN

    states = [(file, _size_and_time(file)) for file in files if os.path.isfile(file)]
    return _digest(repr(states).encode())


def of_path(path: str, way: str) -> str:
    try:
        if not os.path.isdir(path):
            return _of_file(path) if os.path.exists(path) else "absent"
        if way == ASKED:
            return "a folder"
        return _of_tree(path) if way == NAMED else _of_names(path)
    except OSError as error:
        return type(error).__name__
