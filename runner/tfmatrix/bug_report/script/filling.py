"""Reads a file of `parts`, takes the branches that apply and fills in the values. `parts/__init__.py` has the rules."""

import ast
import operator
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from tfmatrix.bug_report.script import syntax
from tfmatrix.bug_report.script.literals import INDENT, Code, literal
from tfmatrix.bug_report.script.syntax import Edit

_PARTS = Path(__file__).parent / "parts"
_FIELD = re.compile(r"\bgiven\.([\w.]+)")
_CONDITION = re.compile(r"(not )?given\.([\w.]+)")
_PASTE = re.compile(r"paste\((given\.[\w.]+)\)")
_NOTE_FOR_MYPY = re.compile(r"  # type: ignore.*")


@dataclass(frozen=True)
class Statement:
    """A top-level statement of a script, with the comments above it."""

    text: str
    tree: ast.Module
    follows_blank_line: bool

    @property
    def node(self) -> ast.stmt:
        return self.tree.body[0]

    @property
    def is_import(self) -> bool:
        return isinstance(self.node, ast.Import | ast.ImportFrom)

    @property
    def is_function(self) -> bool:
        return isinstance(self.node, ast.FunctionDef)


def statements(part: str, given: object) -> list[Statement]:
    """Give the statements of a part, for the values in `given`."""
    return statements_in(_PARTS / f"{part}.py", given)


def statements_in(file: Path, given: object) -> list[Statement]:
    source = file.read_text(encoding="utf-8")
    source = _with_branches_taken(source, given)
    source = _without_annotations(source)
    lines = source.split("\n")

    found = []
    end_of_previous = 0
    for node in ast.parse(source).body:
        own_lines = lines[end_of_previous : syntax.last_line(node)]
        end_of_previous = syntax.last_line(node)
        if _is_only_for_linters(node):
            continue
        text = _with_values(_without_stray_blank_lines(own_lines), given)
        if text:
            found.append(Statement(text, ast.parse(text), follows_blank_line=not own_lines[0]))
    return found


def laid_out(statements: Iterable[Statement], after: str = "") -> str:
    """Join statements, with two blank lines around a function. `after` is the text that they follow."""
    text = after
    previous = None
    for statement in statements:
        if not text:
            gap = ""
        elif statement.is_function or (previous and previous.is_function):
            gap = "\n\n\n"
        elif statement.follows_blank_line or not previous:
            gap = "\n\n"
        else:
            gap = "\n"
        text += gap + statement.text
        previous = statement
    return text


def _is_only_for_linters(node: ast.stmt) -> bool:
    if isinstance(node, ast.ImportFrom):
        is_from_another_part = node.level > 0
        return is_from_another_part or node.module == "__future__"
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)  # the file's docstring


# ---- Branches


def _decision(node: ast.If, given: object) -> bool | None:
    """Say whether the body of an `if` applies, or give None if only the running script can tell."""
    if not isinstance(node.test, ast.Attribute | ast.UnaryOp):
        return None
    condition = _CONDITION.fullmatch(ast.unparse(node.test))
    if not condition:
        return None

    negation, field = condition.groups()
    value = operator.attrgetter(field)(given)
    if isinstance(value, Code):
        return None
    if negation:
        return not value
    return bool(value)


def _first_line(node: ast.If, lines: list[str]) -> int:
    """Find where an `if` starts, with the comments above it."""
    number = node.lineno
    while lines[number - 2].lstrip().startswith("#"):
        number -= 1
    return number


def _branch(node: ast.If, is_true: bool, lines: list[str]) -> range:
    """Find the numbers of the lines in the branch of an `if` that applies."""
    after_body = syntax.last_line(node.body[-1]) + 1
    after_all = syntax.last_line(node) + 1
    if is_true:
        return range(node.lineno + 1, after_body)
    if _has_elif(node):
        return range(after_body, after_all)

    for number in range(after_body, after_all):
        if lines[number - 1].lstrip().startswith("else:"):
            return range(number + 1, after_all)
    return range(0)


def _has_elif(node: ast.If) -> bool:
    return bool(node.orelse) and node.orelse[0].col_offset == node.col_offset


def _with_branches_taken(source: str, given: object) -> str:
    lines = source.split("\n")
    dropped: set[int] = set()
    for node in ast.walk(ast.parse(source)):
        if not isinstance(node, ast.If):
            continue
        is_true = _decision(node, given)
        if is_true is None:
            continue

        branch = _branch(node, is_true, lines)
        whole = range(_first_line(node, lines), syntax.last_line(node) + 1)
        dropped.update(set(whole) - set(branch))
        if is_true or not _has_elif(node):  # an `elif` moves its own branch when its turn comes
            for number in branch:
                lines[number - 1] = lines[number - 1].removeprefix(INDENT)

    return "\n".join(line for number, line in enumerate(lines, 1) if number not in dropped)


def _without_stray_blank_lines(lines: list[str]) -> list[str]:
    """Drop the blank lines that only set apart what has gone: at the start of a block, or after another."""
    kept: list[str] = []
    for line in lines:
        is_after_code = bool(kept) and bool(kept[-1]) and not kept[-1].endswith(":")
        if line or is_after_code:
            kept.append(line)
    return kept


# ---- Annotations


def _annotations(tree: ast.Module, lines: list[str]) -> Iterator[Edit]:
    for node in ast.walk(tree):
        if isinstance(node, ast.arg) and node.annotation:
            start = node.col_offset + len(node.arg)
            end = syntax.end_column(node)
            if lines[node.lineno - 1].startswith(" = ", end):
                yield Edit(node.lineno, start, end + len(" = "), "=")
            else:
                yield Edit(node.lineno, start, end)
        elif isinstance(node, ast.FunctionDef) and node.returns:
            yield Edit(node.returns.lineno, node.returns.col_offset - len(" -> "), syntax.end_column(node.returns))
        elif isinstance(node, ast.AnnAssign):
            yield Edit(node.lineno, syntax.end_column(node.target), syntax.end_column(node.annotation))


def _without_annotations(source: str) -> str:
    edits = _annotations(ast.parse(source), source.split("\n"))
    return _NOTE_FOR_MYPY.sub("", syntax.edited(source, edits))


# ---- Values


def _with_values(lines: list[str], given: object) -> str:
    return "\n".join(_line_with_values(line, given) for line in lines)


def _line_with_values(line: str, given: object) -> str:
    """Replace the fields in one pass, so that no text from the results is ever taken for a field."""
    indentation = line.removesuffix(line.lstrip())

    def value(field: re.Match[str]) -> str:
        text = literal(operator.attrgetter(field[1])(given))
        return text.replace("\n", "\n" + indentation)

    return _FIELD.sub(value, _PASTE.sub(r"\1", line))
