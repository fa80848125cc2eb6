"""Fetch what the cases of a run download: once for all cells, and not at all if the user has the file."""

import contextlib
import dataclasses
import hashlib
import http.client
import os
import posixpath
import urllib.error
import urllib.parse
import urllib.request
import uuid
from collections.abc import Iterator
from pathlib import Path

from tfmatrix import digests, disk
from tfmatrix.errors import NotRun
from tfmatrix.execution.threads import MadeOnce
from tfmatrix.progress import Progress
from tfmatrix.store.cache import DOWNLOADS, Cache
from tfmatrix.worker.shared.messages import Delivery, Download, KerasFile

_SECONDS_OF_SILENCE = 60
_BLOCK_BYTES = 1 << 20
_MD5_DIGITS = 32
_KEPT_HEADERS = ("Content-Type", "Content-Encoding", "Content-Disposition")
_SECRET_HEADERS = ("authorization", "cookie")  # they do not follow a redirect


def _keras_homes() -> list[Path]:
    homes = [os.environ.get("KERAS_HOME"), "~/.keras"]
    return [Path(os.path.expanduser(home)) for home in homes if home]


def users_files() -> list[Path]:
    """List what Keras has downloaded for the user."""
    found = []
    for home in _keras_homes():
        found += sorted(path for path in home.glob("*/*") if os.path.isfile(path))
    return found


def _has_hash(path: Path, expected: str) -> bool:
    if not expected:
        return True
    hasher = hashlib.md5(usedforsecurity=False) if len(expected) == _MD5_DIGITS else hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            hasher.update(block)
    return hasher.hexdigest() == expected


def _in_keras_homes(folder: str, names: list[str]) -> Iterator[Path]:
    """A worker chooses these names, so they may not lead out of Keras's home."""
    for home in _keras_homes():
        for name in names:
            place = posixpath.normpath(posixpath.join(folder, name))
            if not place.startswith(("/", "..")) and os.path.isfile(home / place) and os.access(home / place, os.R_OK):
                yield home / place


class Downloader:
    """Safe to call from many threads."""

    def __init__(self, cache: Cache, progress: Progress, fresh: bool) -> None:
        self.is_closed = False
        self._cache = cache
        self._progress = progress
        self._fresh = fresh
        self._deliveries: MadeOnce[Delivery] = MadeOnce()

    def fetch(self, download: Download) -> Delivery:
        """Put the file in the cache, or say why it cannot be had."""
        try:
            delivery = self._deliveries.get(download.url, lambda: self._obtain(download))
        except NotRun as reason:
            return Delivery(download.job, download.name, reason=str(reason))
        return dataclasses.replace(delivery, job=download.job, name=download.name)

    def _obtain(self, download: Download) -> Delivery:
        wanted = download.keras_file
        if wanted and not wanted.is_forced:
            for path in self._candidates(download.url, wanted):
                if _has_hash(path, wanted.hash):
                    return Delivery(download.job, download.name, blob=self._cache.put_file(path))

        try:
            delivery = self._download(download)
        except urllib.error.HTTPError as error:
            reason = f"the server answered {error.code} {error.reason}"
            return Delivery(download.job, download.name, status=error.code, reason=reason)
        except urllib.error.URLError as error:
            raise NotRun(getattr(error.reason, "strerror", None) or str(error.reason)) from None
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise NotRun(getattr(error, "strerror", None) or type(error).__name__) from None

        if wanted:  # Keras would keep it too
            disk.write(self._note_of(download.url), delivery.blob)
        return delivery

    def _note_of(self, url: str) -> Path:
        """Find the file that holds the digest of an earlier run's download."""
        return self._cache.root / DOWNLOADS / digests.of_data(url)

    def _candidates(self, url: str, wanted: KerasFile) -> Iterator[Path]:
        yield from _in_keras_homes(wanted.folder, wanted.names)

        earlier = ""
        with contextlib.suppress(OSError, ValueError):
            earlier = self._note_of(url).read_text()
        if earlier and not self._fresh and self._cache.has_sound_blob(earlier):
            yield self._cache.blob_path(earlier)

        if wanted.hash:  # a data set may have another name in each version of Keras
            yield from _in_keras_homes(wanted.folder, [path.name for path in users_files()])

    def _download(self, download: Download) -> Delivery:
        parts = urllib.parse.urlsplit(download.url)
        if parts.scheme not in ("http", "https"):
            raise NotRun("only http and https are fetched")

        request = urllib.request.Request(download.url)
        for name, value in download.headers.items():
            if name.lower() in _SECRET_HEADERS:
                request.add_unredirected_header(name, value)
            else:
                request.add_header(name, value)

        partial = self._cache.scratch / f"download-{uuid.uuid4().hex}"
        with (
            self._progress.doing(f"downloading {posixpath.basename(parts.path)} from {parts.hostname}"),
            urllib.request.urlopen(request, timeout=_SECONDS_OF_SILENCE) as response,
        ):
            self._save(response, partial)

        digest = self._cache.put_file(partial)
        partial.unlink()
        headers = {name: response.headers[name] for name in _KEPT_HEADERS if name in response.headers}
        return Delivery(download.job, download.name, blob=digest, headers=headers)

    def _save(self, response: http.client.HTTPResponse, target: Path) -> None:
        with target.open("wb") as file:
            while not self.is_closed and (block := response.read1(_BLOCK_BYTES)):
                file.write(block)
        if self.is_closed or response.length:  # the count of bytes that were promised and have not come
            raise NotRun("the download was cut short")
