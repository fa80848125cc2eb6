"""Parses a case's code, without running it, so that it can go into the middle of a script."""

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from tfmatrix.bug_report.script import syntax
from tfmatrix.bug_report.script.syntax import Binding, Edit
from tfmatrix.errors import Problem

# In a script, `__file__` would be the script's own path. `parts/before_case.py` sets this name to the case's.
CASE_FILE = "CASE_FILE"

_IMPORTS_OF_EVERY_SCRIPT = ("import numpy as np", "import tensorflow as tf")
_PACKAGES_WITHOUT_VARIABLES = ("typing", "collections", "tensorflow", "keras")
_KEYS_WITHOUT_VARIABLES = ("WRAP", "SAME")
_TOO_MANY_BLANK_LINES = re.compile(r"\n{4,}(?=def |class |@|\w+ = )")


@dataclass(frozen=True)
class CaseSource:
    body: str = ""  # without what the script has already, or must not run
    futures: list[str] = field(default_factory=list)  # its `from __future__` imports, which must come first
    names: set[str] = field(default_factory=set)  # all that it binds at the top level
    holders: list[str] = field(default_factory=list)  # those of them that may hold variables, in order
    constants: dict[str, object] = field(default_factory=dict)  # those of them that it sets to a literal
    needs: tuple[str, ...] = ()  # the names that the script must define for it


def uses_own_path(code: str) -> bool:
    """Say whether the code reads `__file__`. Code that is not valid Python never gets so far."""
    try:
        return "__file__" in syntax.names_read(ast.parse(code))
    except (SyntaxError, ValueError):
        return False


def read(code: str, entry: str) -> CaseSource:
    try:
        tree = ast.parse(code)
    except (SyntaxError, ValueError) as error:
        raise Problem(f"{entry} is not valid Python ({error}); mend the case and run it again") from None

    kept = []
    futures = []
    dropped_lines: set[int] = set()
    for node in tree.body:
        if _is_left_out(node) and not _starts_beside_another(node, tree.body):
            dropped_lines.update(range(node.lineno, syntax.last_line(node) + 1))
            if _is_future(node):
                futures.append(ast.unparse(node))
        else:
            kept.append(node)

    bindings: list[Binding] = []
    for node in kept:
        bindings += syntax.bindings(node)
    constants = _constants(kept)
    path_edits = _path_edits(kept)
    return CaseSource(
        body=_without_lines(syntax.edited(code, path_edits), dropped_lines),
        futures=futures,
        names={binding.name for binding in bindings},
        holders=_holders(bindings, constants),
        constants=constants,
        needs=(CASE_FILE,) if path_edits else (),
    )


def _is_future(node: ast.stmt) -> bool:
    return isinstance(node, ast.ImportFrom) and node.module == "__future__"


def _is_left_out(node: ast.stmt) -> bool:
    if isinstance(node, ast.If):
        return ast.unparse(node.test) == "__name__ == '__main__'"
    if isinstance(node, ast.Import):
        return ast.unparse(node) in _IMPORTS_OF_EVERY_SCRIPT
    return _is_future(node)


def _starts_beside_another(node: ast.stmt, statements: Sequence[ast.stmt]) -> bool:
    """Say whether its first line also holds another statement, which would go with that line."""
    on_that_line = [other for other in statements if other.lineno <= node.lineno <= syntax.last_line(other)]
    return len(on_that_line) > 1


def _path_edits(statements: Sequence[ast.stmt]) -> list[Edit]:
    edits = []
    for statement in statements:
        for node in ast.walk(statement):
            if isinstance(node, ast.Name) and node.id == "__file__":
                edits.append(Edit(node.lineno, node.col_offset, syntax.end_column(node), CASE_FILE))
    return edits


def _without_lines(code: str, numbers: set[int]) -> str:
    kept = [line for number, line in enumerate(code.split("\n"), 1) if number not in numbers]
    return _TOO_MANY_BLANK_LINES.sub("\n\n\n", "\n".join(kept).strip("\n"))


def _constants(statements: Sequence[ast.stmt]) -> dict[str, object]:
    found: dict[str, object] = {}
    for node in statements:
        if isinstance(node, ast.Assign | ast.AnnAssign) and isinstance(node.value, ast.Constant):
            for binding in syntax.bindings(node):
                found[binding.name] = node.value.value
    return found


def _may_hold_variables(binding: Binding) -> bool:
    if isinstance(binding.node, ast.ImportFrom):
        return not (binding.node.module or "").startswith(_PACKAGES_WITHOUT_VARIABLES)
    return isinstance(binding.node, ast.Name | ast.Global)


def _holders(bindings: Sequence[Binding], constants: dict[str, object]) -> list[str]:
    """List the names in which the script looks for variables. One that starts as None may get a model later."""
    found = []
    for binding in bindings:
        name = binding.name
        is_plain_value = bool(constants.get(name)) or name in _KEYS_WITHOUT_VARIABLES
        if _may_hold_variables(binding) and not is_plain_value and name not in found:
            found.append(name)
    return found
