"""Write out a remembered matrix, with the pins and locks that only the cache had."""

import copy
from pathlib import Path

from tfmatrix import disk
from tfmatrix.checking import memory
from tfmatrix.checking.memory import Remembered
from tfmatrix.environments import locks
from tfmatrix.plan import starter, support
from tfmatrix.plan.axes import TENSORFLOW
from tfmatrix.plan.cells import FROM_REQUIREMENTS


def matrix_text(remembered: Remembered) -> str:
    """Write the matrix so that it names its files of pins as neighbours."""
    table = copy.deepcopy(remembered.table)
    for axes in (table["matrix"], *table["cell"]):
        source = axes[TENSORFLOW.name]
        if isinstance(source, dict):
            source[FROM_REQUIREMENTS] = Path(source[FROM_REQUIREMENTS]).name
    return starter.toml_document(table)


def companions(remembered: Remembered) -> dict[Path, Path]:
    """List the files that go with the matrix: where each belongs beside it, and where it is now."""
    found = {}
    matrix = remembered.matrix(platform=None)
    for cell in support.with_converters(matrix.cells, matrix.cases):
        environment = cell.environment
        if environment.path:
            found[Path(environment.path.name)] = environment.path

        lock = memory.lock_folder(Path(remembered.folder)) / locks.lock_name(environment)
        if lock.exists():
            found[locks.FOLDER / lock.name] = lock
    return found


def copy_in(files: dict[Path, Path]) -> None:
    for place, source in files.items():
        if not place.exists():
            disk.write(place, source.read_bytes())
