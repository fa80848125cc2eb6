"""The cache folder: a shelf, built environments, and scratch space that cleans up after a killed run."""

import contextlib
import os
import shutil
import sys
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path

from tfmatrix import disk
from tfmatrix.store.content import ContentStore
from tfmatrix.store.documents import FORMAT

BUILT = ("environments", "pythons")
_SIZE = ".tfmatrix-size"
_ROOM = 4 << 20


def default_root() -> Path:
    usual = Path.home() / ("Library/Caches" if sys.platform == "darwin" else ".cache")
    chosen = os.environ.get("TFMATRIX_CACHE") or Path(os.environ.get("XDG_CACHE_HOME") or usual) / "tfmatrix"
    return Path(chosen).expanduser().absolute()


class Cache(ContentStore):
    """Everything is below one folder of our own, so `TFMATRIX_CACHE` may name a folder that holds other things."""

    def __init__(self, root: Path | None = None) -> None:
        super().__init__((root or default_root()) / f"tfmatrix-{FORMAT}")
        self.run_id = uuid.uuid4().hex[:12]
        self.scratch = self.root / "scratch" / self.run_id

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        with disk.locked(self.root / "lock", shared=True), disk.locked(self.scratch.with_suffix(".lock")):
            self.scratch.mkdir()
            self._sweep()
            try:
                yield
            finally:
                with contextlib.suppress(OSError):
                    self._sweep()  # a killed run's installer may still have been writing at our start
                shutil.rmtree(self.scratch, ignore_errors=True)
                self.scratch.with_suffix(".lock").unlink(missing_ok=True)

    @contextlib.contextmanager
    def room_kept(self) -> Iterator[None]:
        """Hold some space during the block, so that the table can still be written if the disk fills."""
        room = self.scratch / "room"
        with contextlib.suppress(OSError):
            disk.write(room, os.urandom(_ROOM))  # a file system may compress zeros
        try:
            yield
        finally:
            room.unlink(missing_ok=True)

    def is_running(self, run_id: str) -> bool:
        lock = self.scratch.with_name(f"{run_id}.lock")
        try:
            with disk.locked(lock, wait=False):
                lock.unlink()
            return False
        except BlockingIOError:
            return True

    def _other_runs(self) -> list[Path]:
        return [path for path in self.scratch.parent.iterdir() if path.is_dir() and path != self.scratch]

    def _sweep(self) -> None:
        dead = [path for path in self._other_runs() if not self.is_running(path.name)]
        partials = list(self.root.glob(f"*/{disk.PARTIAL}*")) if dead else []
        if set(self._other_runs()) <= set(dead):  # asked after the listing, so that none of them is a live run's
            for partial in partials:
                partial.unlink(missing_ok=True)
        for path in dead:
            shutil.rmtree(path, ignore_errors=True)

    def built(self, kind: str, name: str, build: Callable[[Path], None]) -> Path:
        """The folder that `build` fills, made once. One that has lost or gained bytes is made again."""
        folder = self.root / kind / name
        with disk.locked(folder.with_name(f"{name}.lock")):
            if not _is_intact(folder):
                fresh = self.scratch / f"{kind}-{name}"
                shutil.rmtree(fresh, ignore_errors=True)
                fresh.mkdir()
                build(fresh)
                (fresh / _SIZE).write_text(f"{disk.tree_size(fresh):016}")
                shutil.rmtree(folder, ignore_errors=True)
                fresh.rename(folder)
            os.utime(folder)
        return folder


def _is_intact(folder: Path) -> bool:
    try:
        return int((folder / _SIZE).read_text()) + 16 == disk.tree_size(folder)
    except (OSError, ValueError):
        return False
