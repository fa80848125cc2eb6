"""Joins the parts and the case into one file, with nothing in it that the case does not need."""

import ast
import sys
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from tfmatrix.bug_report.script import filling, syntax
from tfmatrix.bug_report.script.case_source import CaseSource
from tfmatrix.bug_report.script.filling import Statement, laid_out
from tfmatrix.bug_report.script.given import Given
from tfmatrix.bug_report.script.syntax import Edit


@dataclass(frozen=True)
class Outline:
    """The parts that follow `opening`, which alone runs before numpy and TensorFlow are imported."""

    before_case: tuple[str, ...]
    after_case: tuple[str, ...] = ()


_FOR_A_STEP = Outline(
    before_case=("settings", "data", "before_case"),
    after_case=("leaves", "own_inputs", "weights", "running", "judging", "checking_step"),
)
_FOR_A_FLAT_SCRIPT = Outline(
    before_case=("running_as_written", "data", "leaves", "judging", "checking_as_written"),
)
_WITH_THE_WORKER = Outline(before_case=("data", "judging", "checking_captured"))


def _outline_for(given: Given) -> Outline:
    if given.case.needs_worker:
        return _WITH_THE_WORKER
    if given.case.runs_as_written:
        return _FOR_A_FLAT_SCRIPT
    return _FOR_A_STEP


def script_text(docstring: str, given: Given, case: CaseSource) -> str:
    outline = _outline_for(given)
    opening = filling.statements("opening", given)
    before_case = _read(outline.before_case, given)
    after_case = _read(outline.after_case, given)

    everything = [*opening, *before_case, *after_case]
    needed = _needed_names(everything, wanted=case.needs)
    imports = _imports(everything, needed)

    top = "\n".join([docstring, "", *case.futures, *imports.standard])
    top = laid_out(_needed_code(opening, needed), after=top)
    if imports.others:
        top = "\n".join([top, "", *imports.others])
    top = laid_out(_needed_code(before_case, needed), after=top)
    if not after_case:
        return top + "\n"

    bottom = laid_out(_needed_code(after_case, needed), after="# ---- The check ----")
    new_names = _new_names(f"{top}\n{bottom}", taken=case.names)
    top = _renamed(top, new_names)
    bottom = _renamed(bottom, new_names)
    return f"{top}\n\n# ---- The case ----\n\n{case.body}\n\n\n{bottom}\n"


def module_text(docstring: str, statements: Sequence[Statement], wanted: Iterable[str]) -> str:
    """Write a module that defines the names `wanted`."""
    needed = _needed_names(statements, wanted)
    imports = _imports(statements, needed)
    top = "\n".join([docstring, "", *imports.standard, "", *imports.others])
    return laid_out(_needed_code(statements, needed), after=top) + "\n"


def _read(parts: Iterable[str], given: Given) -> list[Statement]:
    found = []
    for part in parts:
        found += filling.statements(part, given)
    return found


# ---- What is needed


def _defined_name(statement: Statement) -> str | None:
    """Give the name of a function or a constant. Any other statement is there for what it does, and has none."""
    node = statement.node
    if isinstance(node, ast.FunctionDef):
        return node.name
    if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name):
        return node.targets[0].id
    return None


def _is_needed(statement: Statement, needed: Collection[str]) -> bool:
    name = _defined_name(statement)
    return name is None or name in needed


def _needed_names(statements: Sequence[Statement], wanted: Iterable[str]) -> set[str]:
    """Follow the names from the statements that do something to all that they use."""
    needed = set(wanted)
    waiting = list(statements)
    while True:
        reached = [statement for statement in waiting if _is_needed(statement, needed)]
        if not reached:
            return needed
        for statement in reached:
            needed |= syntax.names_read(statement.tree)
            waiting.remove(statement)


def _needed_code(statements: Iterable[Statement], needed: Collection[str]) -> list[Statement]:
    return [statement for statement in statements if _is_needed(statement, needed) and not statement.is_import]


@dataclass(frozen=True)
class _Imports:
    standard: list[str]
    others: list[str]  # numpy and TensorFlow


def _imports(statements: Iterable[Statement], needed: Collection[str]) -> _Imports:
    """Gather the imports that are in use. Each import of a part that a script keeps binds one name."""
    standard = set()
    others = {}
    for statement in statements:
        node = statement.node
        if isinstance(node, ast.Import | ast.ImportFrom) and syntax.name_of_import(node.names[0]) in needed:
            is_plain = isinstance(node, ast.Import)
            if is_plain and syntax.name_of_import(node.names[0]) in sys.stdlib_module_names:
                standard.add(statement.text)
            else:
                others[statement.text] = (not is_plain, statement.text)
    return _Imports(standard=sorted(standard), others=sorted(others, key=others.__getitem__))


# ---- Names that the case uses too


def _new_names(script: str, taken: Collection[str]) -> dict[str, str]:
    """Give the script's own names others where the case has them. A module that both import is the same for both."""
    new_names = {}
    for node in ast.parse(script).body:
        if isinstance(node, ast.Import) and not node.names[0].asname:
            continue
        for binding in syntax.bindings(node):
            new_name = binding.name
            while new_name in taken:
                new_name += "_"
            if new_name != binding.name:
                new_names[binding.name] = new_name
    return new_names


def _renamed(script: str, new_names: dict[str, str]) -> str:
    edits = []

    def rename(name: str, line: int, column: int) -> None:
        if name in new_names:
            edits.append(Edit(line, column, column + len(name), new_names[name]))

    for node in ast.walk(ast.parse(script)):
        if isinstance(node, ast.Name):
            rename(node.id, node.lineno, node.col_offset)
        elif isinstance(node, ast.arg):
            rename(node.arg, node.lineno, node.col_offset)
        elif isinstance(node, ast.FunctionDef):
            rename(node.name, node.lineno, node.col_offset + len("def "))
        elif isinstance(node, ast.alias) and syntax.name_of_import(node) in new_names:
            new_name = new_names[syntax.name_of_import(node)]
            edits.append(Edit(node.lineno, node.col_offset, syntax.end_column(node), f"{node.name} as {new_name}"))
    return syntax.edited(script, edits)
