"""Give a process a view of the whole machine in which it may write anywhere, and no write reaches a real file.

A new root is put together from overlays, and the process moves into it. This guards against accidents. It does not hold
a program that means to get out.
"""

from __future__ import annotations

import contextlib
import itertools
import os
import shutil
import stat
from collections.abc import Sequence
from pathlib import Path

from . import mounts

# Where the writes go. A disk holds more, but not every file system can be the upper layer of an overlay.
ON_DISK = "disk"
IN_MEMORY = "memory"

_OF_THE_KERNEL = (Path("/proc"), Path("/sys"), Path("/dev"))
_SHARED_MEMORY = Path("/dev/shm")
# The first that the kernel takes is used. Only root may have the first, with which a folder can be renamed.
_OPTIONS = (",volatile,redirect_dir=on", ",volatile,userxattr", ",userxattr")
_LARGEST_LOOSE_COPY = 1 << 20


class _NewRoot:
    def __init__(self, store: Path, written_folders: Sequence[Path]) -> None:
        self.root = store / "root"
        self._store = store
        self._written_folders = written_folders
        self._numbers = itertools.count()
        self._points = mounts.points()

    def inside(self, path: Path) -> Path:
        return self.root / path.relative_to("/")

    def cover(self, path: Path) -> None:
        """Show a path, and all below it, in the new root."""
        try:
            status = path.lstat()
        except OSError:  # the user cannot reach it either
            return

        if stat.S_ISDIR(status.st_mode):
            self.inside(path).mkdir(parents=True, exist_ok=True)
            self._cover_folder(path)
        elif stat.S_ISREG(status.st_mode):
            self._cover_file(path, status.st_size)
        elif stat.S_ISLNK(status.st_mode) and not os.path.lexists(self.inside(path)):
            self.inside(path).symlink_to(os.readlink(path))

    def _cover_folder(self, folder: Path) -> None:
        below = self._mounts_right_below(folder)
        if folder in _OF_THE_KERNEL:
            mounts.bind(folder, self.inside(folder), with_mounts_below=True)
        elif self._try_overlay(folder):
            for point in below:
                self.cover(point)
        elif below:  # only root may lay an overlay on a folder that has mounts in it
            for entry in _entries(folder):
                self.cover(entry)
        elif os.access(folder, os.X_OK):
            mounts.bind_read_only(folder, self.inside(folder))

    def _cover_file(self, file: Path, size: int) -> None:
        """An overlay takes only folders, and this file lies in one that can have none."""
        target = self.inside(file)
        if size <= _LARGEST_LOOSE_COPY and os.access(file, os.R_OK | os.W_OK):
            shutil.copy2(file, target)
        else:
            target.touch()
            mounts.bind_read_only(file, target)

    def _mounts_right_below(self, folder: Path) -> list[Path]:
        below = {point for point in self._points if folder in point.parents}
        return sorted(point for point in below if below.isdisjoint(point.parents))

    def _try_overlay(self, folder: Path) -> bool:
        layers = self._store / str(next(self._numbers))
        upper = layers / "upper"
        work = layers / "work"
        upper.mkdir(parents=True)
        work.mkdir()

        try:
            _mount_overlay(folder, upper, work, self.inside(folder), self._written_in(folder))
        except OSError:
            return False
        finally:
            _open_up(work)
        return True

    def _written_in(self, folder: Path) -> list[Path]:
        return [path.relative_to(folder) for path in self._written_folders if folder in path.parents]


def _entries(folder: Path) -> list[Path]:
    try:
        return sorted(folder.iterdir())
    except OSError:
        return []


def _mount_overlay(lower: Path, upper: Path, work: Path, target: Path, written: Sequence[Path]) -> None:
    # The kernel does not copy up a folder that is not the user's own, such as /var/tmp, so these are there beforehand.
    for folder in written:
        (upper / folder).mkdir(parents=True, exist_ok=True)

    with contextlib.ExitStack() as stack:
        layers = []
        for name, path in {"lowerdir": lower, "upperdir": upper, "workdir": work}.items():
            descriptor = os.open(path, os.O_RDONLY)  # a comma or a colon in a path would end the option
            stack.callback(os.close, descriptor)
            layers.append(f"{name}=/proc/self/fd/{descriptor}")

        for options in _OPTIONS:
            with contextlib.suppress(OSError):
                return mounts.mount("overlay", target, "overlay", options=",".join(layers) + options)
        return mounts.mount("overlay", target, "overlay", options=",".join(layers))


def _open_up(work: Path) -> None:
    """The kernel leaves folders there that their owner could not remove."""
    for parent, names, _ in os.walk(work):
        for name in names:
            os.chmod(os.path.join(parent, name), 0o700)


def enter(store: Path, kind: str, real: Path, written_folders: Sequence[Path] = ()) -> None:
    """Move this process under overlays whose writes go to `store`. Only writes in the folder `real` are real."""
    store.mkdir(parents=True)
    mounts.make_private()
    new = _NewRoot(store, [Path("/var/tmp"), *written_folders])
    if kind == IN_MEMORY:
        mounts.mount("tmpfs", store, "tmpfs")

    new.cover(Path("/"))
    new.cover(_SHARED_MEMORY)
    new.inside(real).mkdir(parents=True, exist_ok=True)
    mounts.bind(real, new.inside(real))

    os.chroot(new.root)
    os.chdir("/")


def _absorbs_writes(folder: Path, kind: str) -> bool:
    """Try it in a fork, since a process that is refused halfway may no longer be able to write at all."""
    real = folder / "real"
    file = folder / "file"
    real.mkdir(parents=True)
    file.write_text("before")

    pid = os.fork()
    if not pid:
        status = 1
        try:
            enter(real / "store", kind, real, written_folders=[folder])
            file.write_text("after")
            status = 0
        finally:
            os._exit(status)

    _, status = os.waitpid(pid, 0)
    return status == 0 and file.read_text() == "before"


def working_kind(scratch: Path) -> str:
    """Find the kind of overlay that this machine allows. It is empty if there is none."""
    folder = scratch / "overlay-trial"
    for kind in (ON_DISK, IN_MEMORY):
        works = _absorbs_writes(folder, kind)
        shutil.rmtree(folder, ignore_errors=True)
        if works:
            return kind
    return ""
