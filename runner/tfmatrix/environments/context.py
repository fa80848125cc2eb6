"""Hold what locking and building an environment need."""

from dataclasses import dataclass, field
from pathlib import Path

from tfmatrix.children import ChildProcesses
from tfmatrix.progress import Progress
from tfmatrix.store.cache import Cache


@dataclass(frozen=True)
class BuildContext:
    """Each run has one of its own, so that ending one run's child processes cannot end another's."""

    project: Path  # the folder of the matrix file
    cache: Cache
    progress: Progress
    children: ChildProcesses = field(default_factory=ChildProcesses)
    lock_folder: Path | None = None  # where new locks go, if the project's folder has to stay as it is
