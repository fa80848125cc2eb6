"""The cache folder: stored content, built environments, and scratch space that cleans up after a killed run."""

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
SCRATCH = "scratch"
DOWNLOADS = "downloads"  # a file for each address, which holds the digest of a blob

_SIZE_FILE = ".tfmatrix-size"  # in a built folder: how many bytes it had when it was built
_SIZE_DIGITS = 16  # fixed, so that the file's own size is known
_RESERVED_BYTES = 4 * 2**20


def default_root() -> Path:
    chosen = os.environ.get("TFMATRIX_CACHE") or _users_caches() / "tfmatrix"
    return Path(chosen).expanduser().absolute()


def _users_caches() -> Path:
    if os.environ.get("XDG_CACHE_HOME"):
        return Path(os.environ["XDG_CACHE_HOME"])
    if sys.platform == "darwin":
        return Path.home() / "Library/Caches"
    return Path.home() / ".cache"


class Cache(ContentStore):
    """Everything is below one folder of our own, so `TFMATRIX_CACHE` may name a folder that holds other things."""

    def __init__(self, root: Path | None = None) -> None:
        super().__init__((root or default_root()) / f"tfmatrix-{FORMAT}")
        self.run_id = uuid.uuid4().hex[:12]
        self.scratch = self.root / SCRATCH / self.run_id

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        """Give this run its scratch folder for the length of the block, and clear away what killed runs left."""
        run_lock = self.scratch.with_suffix(".lock")
        with disk.locked(self.root / "lock", shared=True), disk.locked(run_lock):
            self.scratch.mkdir()
            self._clear_dead_runs()
            try:
                yield
            finally:
                with contextlib.suppress(OSError):
                    self._clear_dead_runs()  # a killed run's installer may still have been writing at our start
                shutil.rmtree(self.scratch, ignore_errors=True)
                run_lock.unlink(missing_ok=True)

    @contextlib.contextmanager
    def room_kept(self) -> Iterator[None]:
        """Hold some space during the block, so that the table can still be written if the disk fills."""
        room = self.scratch / "room"
        with contextlib.suppress(OSError):
            disk.write(room, os.urandom(_RESERVED_BYTES))  # a file system may compress zeros
        try:
            yield
        finally:
            room.unlink(missing_ok=True)

    def is_running(self, run_id: str) -> bool:
        """Tell whether a run still holds its lock. The lock file of one that does not is removed."""
        lock = self.scratch.with_name(f"{run_id}.lock")
        try:
            with disk.locked(lock, wait=False):
                lock.unlink()
            return False
        except BlockingIOError:
            return True

    def _other_runs(self) -> list[Path]:
        return [path for path in self.scratch.parent.iterdir() if path.is_dir() and path != self.scratch]

    def _clear_dead_runs(self) -> None:
        dead = [path for path in self._other_runs() if not self.is_running(path.name)]
        if not dead:
            return

        # A half-written file does not say whose it is. So list them first, and remove them only if no other run is
        # alive after that.
        partials = list(self.root.glob(f"*/{disk.PARTIAL}*"))
        if set(self._other_runs()) <= set(dead):
            for partial in partials:
                partial.unlink(missing_ok=True)

        for path in dead:
            shutil.rmtree(path, ignore_errors=True)

    def built(self, kind: str, name: str, build: Callable[[Path], None]) -> Path:
        """Return the folder that `build` fills. It is made once, and again if it is damaged."""
        folder = self.root / kind / name
        with disk.locked(folder.with_name(f"{name}.lock")):
            if not _is_intact(folder):
                fresh = self.scratch / f"{kind}-{name}"
                shutil.rmtree(fresh, ignore_errors=True)
                fresh.mkdir()

                build(fresh)
                size = disk.tree_size(fresh)
                (fresh / _SIZE_FILE).write_text(str(size).zfill(_SIZE_DIGITS))

                # Another run may be using the folder, so it is gone only between two renames.
                if folder.exists():
                    shutil.move(folder, self.scratch / f"damaged-{uuid.uuid4().hex}")
                fresh.rename(folder)
            os.utime(folder)  # trimming drops first what was used longest ago
        return folder


def _is_intact(folder: Path) -> bool:
    """Any Python that imports from the folder may add bytecode to it, which does no harm."""
    try:
        size_when_built = int((folder / _SIZE_FILE).read_text()) + _SIZE_DIGITS
        gained = disk.tree_size(folder) - size_when_built
        return gained == 0 or gained == _size_of_later_bytecode(folder)
    except (OSError, ValueError):
        return False


def _size_of_later_bytecode(folder: Path) -> int:
    built_at = (folder / _SIZE_FILE).stat().st_mtime_ns
    files = [path.stat() for path in folder.rglob("__pycache__/*")]
    return sum(file.st_size for file in files if file.st_mtime_ns > built_at)
