"""Find the files that a matrix names, and give each its place in a cell's working folder."""

import difflib
import glob
import os
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from tfmatrix.errors import Problem, nearest
from tfmatrix.plan.kinds import CaseKind

FilesByPlace = dict[str, Path]

RESULTS_MARKER = ".tfmatrix-results"
_SKIPPED_NAMES = ("__pycache__", ".git", ".venv", ".DS_Store", ".ipynb_checkpoints")
# A folder that holds one of these is a results folder or a virtual environment.
_SKIPPED_FOLDER_MARKERS = (RESULTS_MARKER, "pyvenv.cfg")
_GLOB_CHARACTERS = "*?["


@dataclass(frozen=True)
class SharedFiles:
    """What the key `files` sends along with every case."""

    files: FilesByPlace
    import_path: list[str]


def is_of_kind(path: Path, kind: CaseKind) -> bool:
    if kind.folder_marker:
        return path.suffix in kind.suffixes or any(path.glob(kind.folder_marker))
    return path.suffix in kind.suffixes and not path.is_dir()


def file_words(kinds: Sequence[CaseKind]) -> str:
    """List the files that these kinds can be, as in ".keras file, .h5 file or SavedModel folder"."""
    nouns: list[str] = []
    for kind in kinds:
        if kind.file_nouns:
            nouns += kind.file_nouns
        else:
            nouns += [f"{suffix} file" for suffix in kind.suffixes]

    *others, last = dict.fromkeys(nouns)
    if not others:
        return last
    return f"{', '.join(others)} or {last}"


def find(written: str, folder: Path, *, key: str, built_in: Collection[str] = ()) -> list[Path]:
    """Find what a path or glob names. `key` and the names of the `built_in` cases serve the message if nothing is."""
    for spelling in _spellings(written):
        if (folder / spelling).exists():
            return [folder / spelling]
        names = sorted(glob.glob(spelling, root_dir=folder, recursive=True))
        if names:
            return [folder / name for name in names]

    if is_glob(written, folder):
        raise Problem(f"{key}: {written} matches no file; globs are relative to the matrix file")
    raise Problem(f"{key}: {written} does not exist; {_advice_on_missing(written, folder, built_in)}")


def is_glob(written: str, folder: Path) -> bool:
    return any(character in written for character in _GLOB_CHARACTERS) and not (folder / written).exists()


def _spellings(written: str) -> list[str]:
    """List the ways to read a path, since systems differ in their slashes and in how they store accents."""
    with_slashes = written.replace("\\", "/")
    spellings = [written, unicodedata.normalize("NFC", with_slashes), unicodedata.normalize("NFD", with_slashes)]
    return [os.path.expanduser(spelling) for spelling in spellings]


def _advice_on_missing(written: str, folder: Path, built_in: Collection[str]) -> str:
    candidates = list(built_in)
    for neighbour in (folder / written).parent.glob("*"):
        candidates.append(str(Path(written).with_name(neighbour.name)))

    if difflib.get_close_matches(written.lower(), map(str.lower, candidates)):
        return nearest(written, candidates)
    if built_in:
        return f"paths are relative to the matrix file, and the built-in cases are {', '.join(built_in)}"
    return "paths are relative to the matrix file"


def place_of(path: Path, folder: Path) -> str:
    """Keep a file's place relative to the matrix. One from elsewhere goes beside it, and leaves no path behind."""
    path = Path(os.path.abspath(path))
    folder = Path(os.path.abspath(folder))
    if path.is_relative_to(folder):
        return path.relative_to(folder).as_posix()
    return path.name


def contents(path: Path, place: str) -> FilesByPlace:
    """List a file, or all the files of a folder, that is to be at `place`."""
    if not path.is_dir():
        return {place: path}

    found = {}
    for root, folders, names in os.walk(path, followlinks=True):
        if any(marker in names for marker in _SKIPPED_FOLDER_MARKERS):
            folders.clear()
            continue

        folders[:] = [name for name in _without_skipped(folders) if not _leads_back(Path(root, name), path)]
        for name in _without_skipped(names):
            file = Path(root, name)
            if file.is_file():
                found[(place / file.relative_to(path)).as_posix()] = file
    return found


def _leads_back(folder: Path, top: Path) -> bool:
    """Say whether a folder is a link to one that the walk from `top` came through, or to one around those."""
    if not folder.is_symlink():
        return False
    came_through = [parent.resolve() for parent in folder.parents if parent.is_relative_to(top)]
    return any(earlier.is_relative_to(folder.resolve()) for earlier in came_through)


def _without_skipped(names: Sequence[str]) -> list[str]:
    return sorted(set(names).difference(_SKIPPED_NAMES))


def joined(*groups: FilesByPlace) -> FilesByPlace:
    """Join groups of files, and refuse two different files for one place."""
    files: FilesByPlace = {}
    for group in groups:
        for place, path in group.items():
            earlier = files.setdefault(place, path)
            if earlier != path and not earlier.samefile(path):
                raise Problem(f"files: {earlier} and {path} would both be {place} in a cell; rename one")
    return files


def find_shared(written_paths: Sequence[str], folder: Path) -> SharedFiles:
    groups = []
    import_path = []
    for written in written_paths:
        for path in find(written, folder, key="files"):
            place = place_of(path, folder)
            groups.append(contents(path, place))

            is_package = (path / "__init__.py").exists()
            if is_package or path.suffix == ".py":
                import_path.append(Path(place).parent.as_posix())
            if path.is_dir():
                import_path.append(place)
    return SharedFiles(joined(*groups), import_path)
