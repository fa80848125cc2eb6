"""Folders as a tar stream, which is how they reach an engine or a host that shares no file system with us."""

import os
import stat
import tarfile
from collections.abc import Iterator, Mapping
from pathlib import Path

_CHUNK = 4 << 20


def _entry(name: str, path: Path) -> Iterator[bytes]:
    status, info = path.lstat(), tarfile.TarInfo(name)
    info.mode, info.mtime = 0o755 if status.st_mode & 0o100 else 0o644, int(status.st_mtime)
    if stat.S_ISLNK(status.st_mode):
        info.type, info.linkname = tarfile.SYMTYPE, os.readlink(path)
    elif stat.S_ISDIR(status.st_mode):
        info.type = tarfile.DIRTYPE
    else:
        info.size = status.st_size
    yield info.tobuf(tarfile.PAX_FORMAT)
    if info.isdir():
        for child in sorted(path.iterdir()):
            yield from _entry(f"{name}/{child.name}", child)
    elif info.isfile():
        with path.open("rb") as file:
            while block := file.read(_CHUNK):
                yield block
        yield bytes(-info.size % tarfile.BLOCKSIZE)


def stream(contents: Mapping[str, Path]) -> Iterator[bytes]:
    """Each file or folder under its name, owned by nobody in particular."""
    pending = bytearray()
    for name, path in contents.items():
        for block in _entry(name, path):
            pending += block
            if len(pending) >= _CHUNK:
                yield bytes(pending)
                pending.clear()
    yield bytes(pending) + bytes(tarfile.RECORDSIZE)
