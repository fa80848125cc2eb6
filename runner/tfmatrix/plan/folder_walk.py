"""List what a folder holds for a script: all but hidden files, environments and what tfmatrix itself wrote."""

import os
import posixpath
import re
from dataclasses import dataclass, field
from pathlib import Path

from tfmatrix.plan.case_files import RESULTS_MARKER, FilesByPlace

# The system's own folders hold no data of the user's, and a container has its own.
SYSTEM_FOLDERS = ("/bin", "/boot", "/dev", "/etc", "/lib", "/lib64", "/proc", "/sbin", "/sys", "/usr", "/System")

_SKIPPED_NAME = re.compile(r"\..*|__pycache__|node_modules|site-packages|matrix\.toml|tfmatrix-\d+", re.DOTALL)
# A folder that holds all the names of one of these is an environment, or results.
_MARKS_OF_SKIPPED_FOLDERS = (
    {"pyvenv.cfg"},
    {"conda-meta"},
    {RESULTS_MARKER},
    {"manifest.json", "evidence", "blobs"},  # an artifact store may drop the marker
)
_LOCKS = ("images", "locks")
MOST_LISTED_FILES = 5000  # a folder of more, and with no code, is listed as one thing


@dataclass
class Tree:
    files: FilesByPlace = field(default_factory=dict)  # and the folders that are listed as one thing
    folders: set[str] = field(default_factory=set)  # a script may count on an empty one

    def add(self, other: "Tree") -> None:
        self.files.update(other.files)
        self.folders |= other.folders


def walk(path: Path, place: str) -> Tree:
    """List a file, or a folder with all below it, that is to be at `place`. What cannot be read is left out."""
    tree = Tree()
    if os.path.isdir(path):
        _add_folder(tree, path, place, above=())
    elif os.path.isfile(path) and os.access(path, os.R_OK):
        tree.files[place] = path
    return tree


def walk_own_folder(folder: Path, place: str) -> Tree:
    """List a script's own folder. It counts even if it is an environment too, as after `python -m venv .`."""
    tree = Tree(folders={place})
    _add_entries(tree, _entries(folder), place, above=(folder.resolve(),))
    return tree


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        return sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError:
        return []


def _add_folder(tree: Tree, folder: Path, place: str, above: tuple[Path, ...]) -> None:
    real = folder.resolve()
    is_loop = any(earlier.is_relative_to(real) for earlier in above)
    if is_loop or str(real) in SYSTEM_FOLDERS:
        return

    entries = _entries(folder)
    if _is_skipped(folder, {entry.name for entry in entries}):
        return

    inner = Tree()
    _add_entries(inner, entries, place, (*above, real))
    tree.folders.add(place)
    if len(inner.files) > MOST_LISTED_FILES and not any(name.endswith(".py") for name in inner.files):
        tree.files[place] = folder
    else:
        tree.add(inner)


def _is_skipped(folder: Path, names: set[str]) -> bool:
    if any(marks <= names for marks in _MARKS_OF_SKIPPED_FOLDERS):
        return True

    # A run writes its locks beside the matrix, and that must not count as a change to the script's folder.
    holds_only_locks = (folder.name, *names) == _LOCKS
    return holds_only_locks or folder.parts[-2:] == _LOCKS


def _add_entries(tree: Tree, entries: list[os.DirEntry[str]], place: str, above: tuple[Path, ...]) -> None:
    for entry in entries:
        if _SKIPPED_NAME.fullmatch(entry.name):
            continue
        inner = posixpath.normpath(posixpath.join(place, entry.name))
        if os.path.isdir(entry):
            _add_folder(tree, Path(entry), inner, above)
        elif os.path.isfile(entry) and os.access(entry, os.R_OK):
            tree.files[inner] = Path(entry)
