"""Work out what goes to the cells with a captured script, though the matrix lists none of it."""

import dataclasses
import os
import posixpath
from dataclasses import dataclass
from pathlib import Path

from tfmatrix.plan import folder_walk, mentions, named_paths
from tfmatrix.plan.case_files import FilesByPlace
from tfmatrix.plan.folder_walk import Tree
from tfmatrix.plan.mentions import Mentions
from tfmatrix.plan.private_files import is_secret

MOST_COPIED_BYTES = 32_000_000
MOST_COPIED_FILES = 5000


@dataclass(frozen=True)
class Surroundings:
    """What a script finds around it in a cell. Results hold none of it, not even the names."""

    folders: list[str]
    copied: FilesByPlace
    in_place: FilesByPlace  # read where they are, so only a cell on this machine has them


@dataclass(frozen=True)
class ScriptFiles:
    own: FilesByPlace  # the modules that it imports and the small files that it names, which results keep
    surroundings: Surroundings
    start: str  # the place of the folder in which it starts


@dataclass(frozen=True)
class Script:
    path: Path
    place: str
    source: str | bytes
    arguments: list[str]
    matrix_folder: Path

    @property
    def folder(self) -> Path:
        return Path(os.path.abspath(self.path)).parent

    @property
    def folder_place(self) -> str:
        return posixpath.dirname(self.place) or "."


def find(script: Script, listed: FilesByPlace) -> ScriptFiles:
    """`listed` has the files that the case has already. They are sent whatever their size."""
    tree = folder_walk.walk_own_folder(script.folder, script.folder_place)
    mentioned = mentions.in_code(script.source)
    mentioned.texts |= mentions.in_arguments(script.arguments)
    used = _follow_mentions(script, tree, mentioned)

    candidates = {}
    for place, path in tree.files.items():
        is_unused_secret = is_secret(place) and place not in used
        if place not in listed and not is_unused_secret:
            candidates[place] = path

    small = _choose_copied(candidates, used)
    own = {}
    copied = {}
    in_place = {}
    for place, path in candidates.items():
        if place not in small:
            in_place[place] = path
        elif place in used and not is_secret(place) and not place.startswith(("../", f"{named_paths.HOME}/")):
            own[place] = path
        else:
            copied[place] = path
    return ScriptFiles(own, Surroundings(sorted(tree.folders), copied, in_place), _start_of(script, mentioned))


def _follow_mentions(script: Script, tree: Tree, mentioned: Mentions) -> set[str]:
    """Find the places of the files that the script uses. `tree` and `mentioned` grow by what those lead to."""
    used = {script.place}
    followed = Mentions()
    while True:
        new = dataclasses.replace(
            mentioned, modules=mentioned.modules - followed.modules, texts=mentioned.texts - followed.texts
        )
        if not new.modules and not new.texts:
            return used
        followed.add(new)
        tree.add(_outside_own_folder(script, new))

        for place in _places_of(mentioned, tree) - used:
            used.add(place)
            path = tree.files[place]
            if not path.is_file():
                continue
            if path.suffix == ".py":
                mentioned.add(mentions.in_code(path.read_bytes()))
            elif path.suffix in mentions.SETTINGS_SUFFIXES:
                mentioned.add(mentions.in_settings(path))


def _places_of(mentioned: Mentions, tree: Tree) -> set[str]:
    """Match by the end of a path, since a script joins the rest, or adds it to `sys.path`, as it runs."""
    endings = [f"/{module}.py" for module in mentioned.modules]
    endings += [f"/{module}/__init__.py" for module in mentioned.modules]
    names = {posixpath.basename(text) for text in mentioned.texts}

    places = set()
    for place in tree.files:
        is_imported = place.endswith(".py") and f"/{place}".endswith(tuple(endings))
        if is_imported or posixpath.basename(place) in names:
            places.add(place)
    return places


def _outside_own_folder(script: Script, mentioned: Mentions) -> Tree:
    """List what is named by an absolute path, or from the matrix's folder, the script's parent folder or the home."""
    other_bases = [(script.matrix_folder, ".")]
    if mentioned.uses_own_path:
        other_bases.append((script.folder.parent, posixpath.join(script.folder_place, "..")))
    if mentioned.uses_home:
        other_bases.append((Path.home(), named_paths.HOME))

    tree = named_paths.absolute(mentioned.texts)
    for text in filter(named_paths.is_relative, sorted(mentioned.texts)):
        if text.startswith("../"):
            tree.add(named_paths.relative(text, script.folder, script.folder_place))
        if not named_paths.matches(text, script.folder):
            for base, base_place in other_bases:
                tree.add(named_paths.relative(text, base, base_place))

    for module in sorted(mentioned.modules):
        for base, base_place in other_bases:
            if _has_module(base, module) and not _has_module(script.folder, module):
                top = module.partition("/")[0]
                tree.add(named_paths.relative(top, base, base_place))
                tree.add(named_paths.relative(f"{top}.py", base, base_place))
    return tree


def _has_module(folder: Path, module: str) -> bool:
    return os.path.isfile(folder / f"{module}.py") or os.path.isfile(folder / module / "__init__.py")


def _choose_copied(files: FilesByPlace, used: set[str]) -> set[str]:
    """Take what the script is known to use, then other code, then the rest, each from the smallest up."""
    sizes = {}
    for place, path in files.items():
        if path.is_file() and not place.startswith("/"):
            sizes[place] = path.stat().st_size

    def rank(place: str) -> tuple[bool, bool, int]:
        return place not in used, not place.endswith(".py"), sizes[place]

    chosen: set[str] = set()
    room = MOST_COPIED_BYTES
    for place in sorted(sizes, key=rank):
        if sizes[place] <= room and len(chosen) < MOST_COPIED_FILES:
            chosen.add(place)
            room -= sizes[place]
    return chosen


def _start_of(script: Script, mentioned: Mentions) -> str:
    """A script starts in its own folder, unless its paths show that it is run as `python src/train.py`."""
    for texts in (mentions.in_arguments(script.arguments), mentioned.texts):
        paths = list(filter(named_paths.is_relative, texts))
        from_own_folder = [text for text in paths if named_paths.matches(text, script.folder)]
        from_matrix = [text for text in paths if named_paths.matches(text, script.matrix_folder)]
        if len(from_matrix) > len(from_own_folder):
            return "."
        if len(from_own_folder) > len(from_matrix):
            break
    return script.folder_place
