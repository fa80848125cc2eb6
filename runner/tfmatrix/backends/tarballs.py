"""Stream folders as a tar archive, to an engine or a host that shares no file system with this machine."""

import os
import stat
import tarfile
from collections.abc import Iterator, Mapping
from pathlib import Path

_CHUNK_BYTES = 4 << 20


def stream(contents: Mapping[str, Path]) -> Iterator[bytes]:
    """Yield an archive in which each file or folder has its given name, and is owned by nobody in particular."""
    pending = bytearray()
    for name, path in contents.items():
        for block in _blocks(name, path):
            pending += block
            if len(pending) >= _CHUNK_BYTES:
                yield bytes(pending)
                pending.clear()

    end_of_archive = bytes(tarfile.RECORDSIZE)
    yield bytes(pending) + end_of_archive


def _blocks(name: str, path: Path) -> Iterator[bytes]:
    """Yield the part of the archive that holds a file, a link, or a folder with all that is in it."""
    header = _header(name, path)
    yield header.tobuf(tarfile.PAX_FORMAT)

    if header.isdir():
        for child in sorted(path.iterdir()):
            yield from _blocks(f"{name}/{child.name}", child)
    elif header.isfile():
        with path.open("rb") as file:
            while block := file.read(_CHUNK_BYTES):
                yield block
        padding = -header.size % tarfile.BLOCKSIZE
        yield bytes(padding)


def _header(name: str, path: Path) -> tarfile.TarInfo:
    status = path.lstat()
    header = tarfile.TarInfo(name)
    header.mtime = int(status.st_mtime)

    if status.st_mode & stat.S_IXUSR:
        header.mode = 0o755
    else:
        header.mode = 0o644

    if stat.S_ISLNK(status.st_mode):
        header.type = tarfile.SYMTYPE
        header.linkname = os.readlink(path)
    elif stat.S_ISDIR(status.st_mode):
        header.type = tarfile.DIRTYPE
    else:
        header.size = status.st_size
    return header
