"""Files named by the SHA-256 of their content. The cache and a results folder are both such stores."""

import contextlib
import functools
import os
import re
import shutil
from pathlib import Path
from typing import TypeVar, cast

from tfmatrix import digests, disk
from tfmatrix.store.documents import DIGEST_PATTERN, Damaged, Document, Evidence, Figures, Fixture

D = TypeVar("D", bound=Document)

FOLDERS: dict[type[Document], str] = {Evidence: "evidence", Fixture: "fixtures", Figures: "figures"}
BLOBS = "blobs"
INDEX = "index"  # a file for each key, which holds the digest of a document


class ContentStore:
    def __init__(self, root: Path) -> None:
        self.root = root

    def blob_path(self, digest: str) -> Path:
        return self.root / BLOBS / digest

    def document_path(self, kind: type[Document], digest: str) -> Path:
        return self.root / FOLDERS[kind] / f"{digest}.json"

    def index_path(self, key: str) -> Path:
        return self.root / INDEX / key

    def index_keys(self) -> list[str]:
        return [path.name for path in (self.root / INDEX).glob("*")]

    def _read(self, path: Path, digest: str) -> bytes:
        with contextlib.suppress(FileNotFoundError, IsADirectoryError, NotADirectoryError):
            data = path.read_bytes()
            if digests.of_bytes(data) == digest:
                return data
        raise Damaged(f"{path} is missing or damaged; get a fresh copy or run again")

    def blob(self, digest: str) -> bytes:
        return self._read(self.blob_path(digest), digest)

    def has_sound_blob(self, digest: str) -> bool:
        path = self.blob_path(digest)
        return path.is_file() and digests.of_file(path) == digest

    def put_blob(self, data: bytes, digest: str = "") -> str:
        digest = digest or digests.of_bytes(data)
        _write_unless_there(self.blob_path(digest), data)
        return digest

    def put_file(self, source: Path) -> str:
        digest = digests.of_file(source)
        if not self.has_sound_blob(digest):
            with disk.replacing(self.blob_path(digest)) as partial:
                shutil.copyfile(source, partial)
        return digest

    def get(self, kind: type[D], digest: str) -> D:
        path = self.document_path(kind, digest)
        data = self._read(path, digest)
        return cast(D, _decoded(kind, data, str(path)))

    def put(self, document: Document) -> str:
        data = document.encode()
        digest = digests.of_bytes(data)
        _write_unless_there(self.document_path(type(document), digest), data)
        return digest

    def look_up(self, kind: type[D], key: str) -> tuple[str, D] | None:
        """Return the digest and the document that are filed under `key`. A damaged entry counts as none."""
        with contextlib.suppress(OSError, ValueError, Damaged):
            digest = self.index_path(key).read_text()
            if re.fullmatch(DIGEST_PATTERN, digest):
                return digest, self.get(kind, digest)
        return None

    def file_under(self, key: str, digest: str) -> None:
        disk.write(self.index_path(key), digest)

    def take(self, path: Path) -> Path | None:
        """Bring another store's file here, as a hard link where possible. Return its new path, if it exists."""
        if not path.is_file():
            return None

        target = self.root / path.parent.name / path.name
        if target.exists() and _look_the_same(target, path):
            return target

        with disk.replacing(target) as partial:
            try:
                os.link(path, partial)
            except OSError:
                shutil.copy2(path, partial)
        return target


@functools.lru_cache(32)
def _decoded(kind: type[Document], data: bytes, path: str) -> Document:
    """Decode a document once, though a run opens each evidence three times: to reuse, to judge and to publish it."""
    return kind.decode(data, path)


def _look_the_same(one: Path, other: Path) -> bool:
    first = one.stat()
    second = other.stat()
    return first.st_size == second.st_size and first.st_mtime_ns == second.st_mtime_ns


def _write_unless_there(path: Path, data: bytes) -> None:
    """Write a file, but leave a sound one in place, so that hard links to it go on sharing its space."""
    with contextlib.suppress(FileNotFoundError):
        if path.read_bytes() == data:
            return
    disk.write(path, data)
