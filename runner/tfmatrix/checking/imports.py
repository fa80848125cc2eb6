"""Find what a file imports, itself and through the user's own modules.

An import that only shows when the code runs is not found here. The run reports it, and `planner.py` adds it then.
"""

import ast
import contextlib
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tfmatrix.checking import legacy_keras
from tfmatrix.checking.pins import Pins

_KERAS = "keras"
# Keras imports these only when one of its functions needs them, and its error does not name the module.
_NEEDED_BY_KERAS = {
    "ImageDataGenerator": ("PIL", "scipy"),
    "array_to_img": ("PIL",),
    "load_img": ("PIL",),
    "save_img": ("PIL",),
    "plot_model": ("pydot",),
    "TensorBoard": ("tensorboard",),
    "create_file_writer": ("tensorboard",),
}


@dataclass
class Imports:
    # The modules that are neither the user's nor Python's, in full, as in `sklearn.metrics`.
    third_party: set[str] = field(default_factory=set)
    # The user's own top-level modules and packages.
    own: list[Path] = field(default_factory=list)
    mentions_keras: bool = False
    chooses_legacy_keras: bool = False
    may_choose_legacy_keras: bool = False  # as it runs


def find(code: ast.Module, folders: Sequence[Path], suppliers: Sequence[Pins]) -> Imports:
    """`folders` are on the code's import path. `suppliers` may know of more code of the user's."""
    search = _Search(folders, suppliers)
    search.follow(code, folders[0])
    return search.found


class _Search:
    def __init__(self, folders: Sequence[Path], suppliers: Sequence[Pins]) -> None:
        self.found = Imports()
        self._folders = folders
        self._suppliers = suppliers
        self._seen: set[Path] = set()

    def follow(self, code: ast.Module, folder: Path) -> None:
        """Take in the imports of some code that lies in `folder`."""
        if legacy_keras.is_chosen_in(code):
            self.found.chooses_legacy_keras = True

        for node in ast.walk(code):
            if isinstance(node, ast.Constant) and node.value == legacy_keras.VARIABLE:
                self.found.may_choose_legacy_keras = True
            if isinstance(node, ast.Attribute) and node.attr == _KERAS:
                self.found.mentions_keras = True

            if isinstance(node, ast.ImportFrom) and node.level:
                package = folder.joinpath(*[".."] * (node.level - 1))
                for module in _modules_named_by(node):
                    self._follow_files(package, module)
            else:
                for module in _modules_named_by(node):
                    self._take(module)

    def _take(self, module: str) -> None:
        top, _, _ = module.partition(".")
        own = self._own_module(module)
        if own is None:
            if top not in sys.stdlib_module_names:
                self.found.third_party.add(module)
            if _KERAS in module:
                self.found.mentions_keras = True
            return

        if own not in self.found.own:
            self.found.own.append(own)
        self._follow_files(own.parent, module)

    def _own_module(self, module: str) -> Path | None:
        """Find the file or folder of a module's top level, if it is the user's own."""
        top, _, _ = module.partition(".")
        for folder in self._folders:
            if (folder / f"{top}.py").is_file():
                return folder / f"{top}.py"
            if any(_files_of(folder, module)):  # a folder with no such code, such as `datasets`, hides nothing
                return folder / top

        if top in sys.stdlib_module_names:
            return None
        for supplier in self._suppliers:
            if own := supplier.own_code(top):
                return own
        return None

    def _follow_files(self, folder: Path, module: str) -> None:
        for file in _files_of(folder, module):
            if file.resolve() in self._seen:
                continue
            self._seen.add(file.resolve())
            with contextlib.suppress(SyntaxError, ValueError, OSError):  # the run reports it, if it is imported
                self.follow(ast.parse(file.read_bytes()), file.parent)


def _modules_named_by(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.Import):
        for alias in node.names:
            yield alias.name
    elif isinstance(node, ast.ImportFrom):
        for alias in node.names:  # each may be a module, or a name in one
            yield ".".join(filter(None, [node.module, alias.name]))
    elif isinstance(node, ast.Attribute):
        yield from _NEEDED_BY_KERAS.get(node.attr, ())
    elif isinstance(node, ast.Name):
        yield from _NEEDED_BY_KERAS.get(node.id, ())


def _files_of(folder: Path, module: str) -> Iterator[Path]:
    """List the files that importing a module from this folder runs."""
    for part in module.split("."):
        for file in (folder / part / "__init__.py", folder / f"{part}.py"):
            if file.is_file():
                yield file
                break
        folder = folder / part
