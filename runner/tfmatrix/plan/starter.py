"""Write a first matrix for a user's own file.

No environment exists yet in which the file could be imported, so what it is has to be guessed from its syntax. The
guess only goes into the matrix file, where the user can correct it.
"""

import ast
import json
import os
from dataclasses import dataclass
from pathlib import Path

from tfmatrix.errors import Problem
from tfmatrix.plan import case_files, kinds, modes
from tfmatrix.plan.kinds import CaseKind

_AXES_TEXT = """\
# Every combination is a cell. The first is the baseline, which the others are held against.
[matrix]
tensorflow = ["2.15.1", { version = "2.21.0", keras = "3.15.1" }, "2.22.0"]
onednn = [true, false]
"""


@dataclass(frozen=True)
class _Entry:
    """An entry of `cases`."""

    kind: CaseKind
    toml: str


def matrix_for(path: Path) -> str:
    """Return the text of a matrix whose only case is `path`."""
    entry = _entry_for(path)

    cases_line = f"cases = [{entry.toml}]"
    if entry.kind.init_remark:
        cases_line += f"  # {entry.kind.init_remark}"

    lines = [cases_line]
    if not entry.kind.runs_as_written:
        lines.append(f"modes = {_toml(list(modes.DEFAULT_MODES))}")
    return "\n".join([*lines, "", _AXES_TEXT])


def _toml(value: str | list[str]) -> str:
    return json.dumps(value, ensure_ascii=False)


def _entry_for(path: Path) -> _Entry:
    if not path.exists():
        raise Problem(f"{path} does not exist; name a saved model, a script or a case")

    place = _toml(Path(os.path.relpath(path)).as_posix())
    if path.suffix in kinds.CASE.suffixes:
        return _entry_for_python(path, place)

    other_kinds = [kind for kind in kinds.KINDS.values() if kind is not kinds.CASE]
    for kind in other_kinds:
        if case_files.is_of_kind(path, kind):
            return _Entry(kind, f"{{ {kind.name} = {place} }}")
    raise Problem(f"{path} is no {case_files.file_words([*other_kinds, kinds.CASE])}")


def _entry_for_python(path: Path, place: str) -> _Entry:
    try:
        module = ast.parse(path.read_bytes())
    except (SyntaxError, ValueError) as error:
        raise Problem(f"{path} is not valid Python: {error}") from None

    if _is_case(module):
        return _Entry(kinds.CASE, place)
    outputs = _toml(_likely_outputs(module))
    return _Entry(kinds.SCRIPT, f"{{ {kinds.SCRIPT.name} = {place}, outputs = {outputs} }}")


def _is_case(module: ast.Module) -> bool:
    """Tell whether a file defines a step() that its own top-level code does not use."""
    defines_step = any(isinstance(node, ast.FunctionDef) and node.name == "step" for node in module.body)
    uses_step = any(isinstance(node, ast.Name) and node.id == "step" for node in _top_level_nodes(module))
    return defines_step and not uses_step


def _likely_outputs(module: ast.Module) -> list[str]:
    """Guess a script's results: the variables that it prints, or else the one that it sets last."""
    assigned = []
    called = set()
    names_in_prints = []
    for node in _top_level_nodes(module):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            assigned.append(node.id)
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
            called.add(node.func.id)
            if node.func.id == "print":
                names_in_prints += _names_in(node)

    candidates = [name for name in names_in_prints if name in assigned]
    if assigned and not candidates:
        candidates = [assigned[-1]]

    # What is called is a model or a function, and not an array.
    return [name for name in dict.fromkeys(candidates) if name not in called]


def _top_level_nodes(module: ast.Module) -> list[ast.AST]:
    nodes: list[ast.AST] = []
    for statement in module.body:
        if not isinstance(statement, ast.FunctionDef | ast.ClassDef):
            nodes += ast.walk(statement)
    return nodes


def _names_in(tree: ast.AST) -> list[str]:
    return [node.id for node in ast.walk(tree) if isinstance(node, ast.Name)]
