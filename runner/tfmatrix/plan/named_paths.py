"""Find the files outside a script's folder that its texts name."""

import glob
import os
import posixpath
import re
import tempfile
from collections.abc import Iterable
from pathlib import Path

from tfmatrix.plan import folder_walk
from tfmatrix.plan.folder_walk import SYSTEM_FOLDERS, Tree

HOME = "~"  # a place that starts with this is in the script's own home

_MOST_LEVELS_UP = 2  # so many folders above a cell's working folder are its own
_PLACEHOLDER = re.compile(r"[*?\[{%]")
# Scripts name these to put something there, and all sorts of things lie in them.
_COMMON_FOLDERS = ("/", "/tmp", "/var", "/var/tmp", "/home", "/Users", "/mnt", "/media", "/opt", "/run")


def matches(text: str, base: Path) -> list[str]:
    """List the paths from `base` that a text stands for. It may be a glob, a template or a checkpoint's prefix."""
    if os.path.exists(base / text):
        return [text]

    start = _PLACEHOLDER.split(text)[0]
    folder = posixpath.dirname(start)
    is_too_wide = start.endswith("/") and (_only_leads_up(folder) or _is_common(base / folder))
    if folder in ("", "/") or is_too_wide:
        return []
    return sorted(glob.glob(f"{glob.escape(start)}*", root_dir=base))


def _only_leads_up(path: str) -> bool:
    return set(Path(path).parts) <= {".."}


def _is_common(path: Path) -> bool:
    common = (*_COMMON_FOLDERS, tempfile.gettempdir(), os.path.expanduser(HOME))
    return os.path.abspath(path) in common


def _is_of_system(path: Path) -> bool:
    return any(path.is_relative_to(folder) for folder in SYSTEM_FOLDERS)


def is_relative(text: str) -> bool:
    return not text.startswith(("/", f"{HOME}/", "file://"))


def relative(text: str, base: Path, base_place: str) -> Tree:
    """List what a relative path names, given the folder that it starts from and the place of that."""
    tree = Tree()
    for found in matches(text, base):
        place = posixpath.normpath(posixpath.join(base_place, found))
        if _is_within_job(place) and not _only_leads_up(found) and not _is_hidden(found):
            tree.add(folder_walk.walk(base / found, place))

    # The folder of a file that the script is to write has to be there.
    folder = posixpath.dirname(text)
    place = posixpath.normpath(posixpath.join(base_place, folder))
    if folder and os.path.isdir(base / folder) and _is_within_job(place):
        tree.folders.add(place)
    return tree


def _is_within_job(place: str) -> bool:
    return place.split("/").count("..") <= _MOST_LEVELS_UP


def _is_hidden(path: str) -> bool:
    return any(part.startswith(".") and part != ".." for part in Path(path).parts)


def absolute(texts: Iterable[str]) -> Tree:
    """List what those of the texts name that are absolute paths, or start at the user's home."""
    tree = Tree()
    for text in sorted(texts):
        if text.startswith(f"{HOME}/"):
            tree.add(relative(text.removeprefix(f"{HOME}/").lstrip("/"), Path.home(), HOME))
        elif not is_relative(text):
            tree.add(_at_absolute_path(text.removeprefix("file://")))
    return tree


def _at_absolute_path(text: str) -> Tree:
    tree = Tree()
    if not text.startswith("/") or text.startswith("//") or _is_of_system(Path(text)):
        return tree

    for found in matches(text, Path("/")):
        if not _is_common(Path(found)):
            tree.add(folder_walk.walk(Path(found), posixpath.normpath(found)))

    nearest = next(path for path in (Path(text), *Path(text).parents) if os.path.isdir(path))
    if nearest != Path("/"):
        tree.folders.add(posixpath.normpath(nearest))
    return tree
