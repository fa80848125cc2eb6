"""Work out, from the file that the user named, its entry of `cases` and the code that it runs."""

import ast
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tfmatrix.checking import imports
from tfmatrix.checking.pins import Pins
from tfmatrix.errors import Problem
from tfmatrix.plan import notebooks, python_files, starter
from tfmatrix.plan.starter import Entry

_ARGS = "args"
# The flags of `check` that a script is unlikely to have too.
_OUR_FLAGS = ("--old", "--new", "--with", "--mode", "--format", "--unprotected", "--env")


@dataclass(frozen=True)
class Subject:
    """The file that is checked."""

    entry: Entry
    args: Sequence[str]
    code: ast.Module | None  # None for a saved model

    @property
    def path(self) -> Path:
        return Path(self.entry.place)

    @property
    def folders(self) -> list[Path]:
        """List the folders in which its own modules and its project's pins may lie."""
        return list(dict.fromkeys([self.path.parent, Path()]))

    def table(self) -> dict[str, Any]:
        table = self.entry.table()
        if self.args:
            table[_ARGS] = list(self.args)
        return table

    def imports(self, suppliers: Sequence[Pins]) -> imports.Imports:
        if self.code is None:
            return imports.Imports(mentions_keras=not self.path.is_dir())
        return imports.find(self.code, self.folders, suppliers)

    def files_to_list(self, own_modules: Sequence[Path]) -> list[str]:
        """List the user's modules that reach a cell only through `files`. A script takes its folder along."""
        folder = self.path.parent.resolve()
        listed = []
        for module in own_modules:
            if not (self.entry.kind.is_captured and module.resolve().is_relative_to(folder)):
                listed.append(module.as_posix())
        return listed

    def note_on_misplaced_flags(self) -> str:
        """Point out flags that look like ours, and that the script never mentions."""
        texts = [node.value for node in ast.walk(self.code or ast.Pass()) if isinstance(node, ast.Constant)]
        for word in self.args:
            flag, _, _ = word.partition("=")
            if flag in _OUR_FLAGS and flag not in texts and flag.removeprefix("--") not in texts:
                return f"{flag} went to {self.path.name}. If it was meant for tfmatrix, put it before the file"
        return ""


def read(file: Path, args: Sequence[str]) -> Subject:
    entry = starter.entry_for(file)
    if args and _ARGS not in entry.kind.options:
        raise Problem(
            f"{file} is a {entry.kind.name}, which takes no arguments, and {args[0]} follows it; "
            "name one file, and put tfmatrix's own flags before it"
        )

    if not entry.kind.is_source:
        return Subject(entry, args, code=None)
    if file.suffix == notebooks.SUFFIX:
        return Subject(entry, args, _code_of_notebook(file))
    return Subject(entry, args, python_files.parse(file))


def _code_of_notebook(path: Path) -> ast.Module:
    try:
        return ast.parse(notebooks.as_script(path).source)
    except SyntaxError as error:
        raise Problem(f"{path} is not valid Python: {error.msg}, in `{(error.text or '').strip()}`") from None
