"""Remember the matrix of each check, for the commands that come next.

It is kept in the user's own cache and found by a path, so nothing inside results decides what is run.
"""

import contextlib
import dataclasses
import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from tfmatrix import digests, disk
from tfmatrix.errors import Problem
from tfmatrix.plan.matrix import Matrix, plan
from tfmatrix.plan.reading import explain_invalid
from tfmatrix.plan.schema import Config
from tfmatrix.store.cache import Cache

_CHECKS = "checks"
_LOCKS = "locks"
_LAST = "last.json"
_DIGEST_LENGTH = 24


@dataclass(frozen=True, kw_only=True)
class Remembered:
    folder: str  # in which the check ran
    file: str  # relative to that folder
    table: dict[str, Any]  # the matrix, as its file would hold it
    versions: list[str]  # of TensorFlow on each side, the old one first
    any_release: dict[str, Any]  # the old side's settings, with packages that can go with other releases too

    def is_about(self, name: str | Path) -> bool:
        """Tell whether this is the path of the file that was checked, or its name as a case."""
        return os.path.relpath(name) == self.file or name == Path(self.file).stem

    def matrix(self, platform: str | None) -> Matrix:
        return planned(self.table, Path(self.folder), platform)

    def matrix_to_bisect(self, platform: str | None) -> Matrix:
        """The old side may have pins that suit no other release, so this has a cell of its own."""
        table = {**self.table, "matrix": self.any_release, "cell": [], "accept": []}
        return planned(table, Path(self.folder), platform)


def planned(table: dict[str, Any], folder: Path, platform: str | None) -> Matrix:
    """Plan a matrix that leaves `folder` as it is."""
    try:
        config = Config.model_validate(table)
    except ValidationError as error:
        raise Problem(explain_invalid(error)) from None
    return dataclasses.replace(plan(config, folder, platform), lock_folder=lock_folder(folder))


def place_for(path: Path) -> Path:
    """Name the folder of the cache that stands for a project's folder, or for a folder of results."""
    return Cache().root / _CHECKS / digests.of_bytes(os.fsencode(path.resolve()))[:_DIGEST_LENGTH]


def lock_folder(project: Path) -> Path:
    return place_for(project) / _LOCKS


def keep(remembered: Remembered, results: Path) -> None:
    text = json.dumps(dataclasses.asdict(remembered))
    for path in (results, Path(remembered.folder)):
        disk.write(place_for(path) / _LAST, text)


def recall(path: Path) -> Remembered | None:
    """Find the last check that ran in this folder, or that wrote its results there."""
    with contextlib.suppress(OSError, ValueError, TypeError):
        return Remembered(**json.loads((place_for(path) / _LAST).read_bytes()))
    return None
