"""Put a captured script's surroundings around it, in its job's own process."""

from __future__ import annotations

import contextlib
import dataclasses
import errno
import os
import posixpath
import shutil
from pathlib import Path

from ..shared import wire
from ..shared.messages import IN_PLACE_ROOT, Cause, Failure, InPlace, Layout, Request, RunAgain, Shelter
from . import mounts, overlay
from .folders import JobFolders

# A container mounts data read-only, and small files such as logs are often written where no error would be seen.
_BYTES_COPIED_IN_CONTAINER = 32_000_000
# What a write to data in place raises: in a container, and under an overlay if the file is of another owner or group.
_REFUSALS = (os.strerror(errno.EROFS), os.strerror(errno.EOVERFLOW))


class Surroundings:
    def __init__(self, shelter: Shelter, folders: JobFolders) -> None:
        self._shelter = shelter
        self._folders = folders
        self._layout: Layout = wire.decode((folders.blobs / shelter.layout).read_bytes())
        self._absent: list[InPlace] = []  # on this machine
        self._linked: list[InPlace] = []
        self._room_for_copies = _BYTES_COPIED_IN_CONTAINER if shelter.is_container else 0

    # ---- Before the script runs

    def set_up(self) -> None:
        if self._shelter.overlay:
            store = self._folders.overlay
            overlay.enter(store, self._shelter.overlay, self._folders.scratch, self._real_folders())

        for place in self._layout.folders:
            if self._may_change(place):
                with contextlib.suppress(OSError):
                    self._path_of(place).mkdir(parents=True, exist_ok=True)

        for place, digest in self._layout.copied.items():
            _copy(self._folders.blobs / digest, self._path_of(place))
        for place in self._layout.programs:
            self._path_of(place).chmod(0o755)

        for data in self._layout.in_place:
            self._bring(data)

    def tracked_paths(self) -> list[Path]:
        """List what the script finds outside its working folder, and whose state is in the key of its results."""
        places = [*self._layout.copied, *(data.path for data in self._layout.in_place)]
        return [Path(place) for place in places if place.startswith("/")]

    def _real_folders(self) -> list[Path]:
        """List the folders of this machine that the script may well write in."""
        names = {place for place in self._layout.folders if place.startswith("/")}
        names.update(posixpath.dirname(data.path) for data in self._layout.in_place)
        names.update(data.path for data in self._layout.in_place if data.is_folder)
        return [Path(os.path.realpath(name)) for name in names if os.path.isdir(name)]

    def _path_of(self, place: str) -> Path:
        if place.startswith("~/"):
            return self._folders.tmp / place[len("~/") :]
        return self._folders.work / place

    def _may_change(self, place: str) -> bool:
        return self._shelter.is_protected or not place.startswith("/")

    def _bring(self, data: InPlace) -> None:
        source = Path(IN_PLACE_ROOT + data.path if self._shelter.is_container else data.path)
        target = self._path_of(data.place)

        if not _is_there(data, source):
            self._absent.append(data)
            if self._may_change(data.place):
                self._leave_dead_link(target)
        elif data.place.startswith("/") and not self._shelter.is_container:
            self._leave_where_it_is(data, target)
        elif self._is_to_be_copied(data):
            self._room_for_copies -= data.size
            _copy(source, target)
        else:
            self._linked.append(data)
            self._link(data, source, target)

    def _leave_dead_link(self, target: Path) -> None:
        """A script that lists the folder then fails with the file's name, and does not go on with half of its data."""
        with contextlib.suppress(OSError):
            target.parent.mkdir(parents=True, exist_ok=True)
            target.symlink_to(self._folders.tmp / f"absent-{len(self._absent)}")

    def _leave_where_it_is(self, data: InPlace, target: Path) -> None:
        if data.place not in self._shelter.written:
            self._linked.append(data)
        elif self._shelter.overlay:
            copy = self._folders.overlay / f"copy-{self._shelter.written.index(data.place)}"
            _copy(target, copy)
            mounts.bind(copy, target)

    def _is_to_be_copied(self, data: InPlace) -> bool:
        if data.place in self._shelter.written:
            return True
        if not self._shelter.is_protected:  # a write through a link would reach the user's file
            return not data.is_too_large_to_copy
        return self._shelter.is_container and data.size <= self._room_for_copies

    def _link(self, data: InPlace, source: Path, target: Path) -> None:
        """A folder does not become a link, since `os.walk` and `rglob` would not go into it."""
        if not data.is_folder:
            target.parent.mkdir(parents=True, exist_ok=True)
            with contextlib.suppress(FileExistsError):
                target.symlink_to(source)
        elif self._shelter.overlay:
            target.mkdir(parents=True, exist_ok=True)
            mounts.bind(source, target, with_mounts_below=True)
        else:
            for parent, _, names in os.walk(source):
                folder = target / Path(parent).relative_to(source)
                folder.mkdir(parents=True, exist_ok=True)
                for name in names:
                    with contextlib.suppress(FileExistsError):
                        os.symlink(os.path.join(parent, name), folder / name)

    # ---- After it has run

    def note(self) -> str:
        if not self._absent:
            return ""
        if len(self._absent) == 1:
            return "a data file of the script's is not on this host, and the script ran without it"
        return f"{len(self._absent):,} data files of the script's are not on this host, and it ran without them"

    def reconsider(self, failure: Failure, request: Request) -> Failure | RunAgain:
        """Look for a cause of the failure in how the data was provided, which is no fault of TensorFlow's."""
        lacking = _named_in(failure.message, self._absent)
        if lacking:
            return Failure(Cause.NO_DATA, _advice_on(lacking[0]))

        if self._shelter.is_protected and any(words in failure.message for words in _REFUSALS):
            written = [data.place for data in _named_in(failure.message, self._linked)]
            if written:
                shelter = dataclasses.replace(self._shelter, written=self._shelter.written + written)
                return RunAgain(dataclasses.replace(request, shelter=shelter))
        return failure


def _is_there(data: InPlace, source: Path) -> bool:
    """Another host may share the file system, or the user may have copied the data to the same path."""
    if not os.access(source, os.R_OK):
        return False
    if data.is_folder:
        return source.is_dir()
    return source.stat().st_size == data.size


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if not source.is_dir():
        shutil.copyfile(source, target)
        return

    target.mkdir(exist_ok=True)
    for entry in source.iterdir():
        is_linked_folder = entry.is_symlink() and entry.is_dir()
        if os.access(entry, os.R_OK) and (entry.is_file() or entry.is_dir()) and not is_linked_folder:
            _copy(entry, target / entry.name)


def _named_in(message: str, listed: list[InPlace]) -> list[InPlace]:
    return [data for data in listed if posixpath.basename(data.place) in message]


def _advice_on(data: InPlace) -> str:
    advice = "copy it to the same path there, and let the cell read it"
    if data.place.startswith(("/", "~/", "../")):
        advice += ", or move it into the script's folder and list it in `files` in matrix.toml to have it sent"
    else:
        advice += ", or list it in `files` in matrix.toml to have it sent"
    return f"the cell's host does not have {data.place}, which is read in place; {advice}"
