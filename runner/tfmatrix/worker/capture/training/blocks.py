"""Find the statements of a script that lie between two of its lines."""

from __future__ import annotations

import ast
from typing import NamedTuple

from .. import script

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


class Position(NamedTuple):
    block: list[ast.stmt]
    place: int  # of a statement in the block


def _last_line(node: ast.AST) -> int:
    return max(getattr(inner, "end_lineno", None) or getattr(inner, "lineno", 0) for inner in ast.walk(node))


def place_in(block: list[ast.stmt], line: int) -> int | None:
    """Say which statement of a block has a line, if any has."""
    for place, statement in enumerate(block):
        if statement.lineno <= line <= _last_line(statement):
            return place
    return None


def _blocks_in(statement: ast.stmt) -> list[list[ast.stmt]]:
    blocks = [getattr(statement, name, []) for name in ("body", "orelse", "finalbody")]
    for clause in (*getattr(statement, "handlers", ()), *getattr(statement, "cases", ())):
        blocks.append(clause.body)
    return blocks


def _path_to(block: list[ast.stmt], line: int) -> list[Position]:
    """List the nested statements that lead to a line, from the top of the function that it is in."""
    path: list[Position] = []
    blocks = [block]
    while blocks:
        block = blocks.pop()
        place = place_in(block, line)
        if place is None:
            continue

        statement = block[place]
        path.append(Position(block, place))
        if isinstance(statement, _DEFINITIONS):
            path = []
        opens_here = isinstance(statement, ast.With) and statement.lineno == line
        blocks = [] if opens_here else _blocks_in(statement)
    return path


class Stretch(NamedTuple):
    statements: list[ast.stmt]
    end: Position  # of the last of them


def between(path: str, first_line: int, last_line: int) -> Stretch | None:
    """List what runs from the statement at one line to that at another. None if the second does not follow the first.

    If the first lies deeper, as in an inner loop, it is taken to be that loop's last round.
    """
    module = ast.parse(script.read_source(path), path)
    first = _path_to(module.body, first_line)
    last = _path_to(module.body, last_line)

    shared = [level for level, (start, end) in enumerate(zip(first, last)) if start.block is end.block]
    if not shared or first[shared[-1]].place > last[shared[-1]].place:
        return None
    level = shared[-1]

    statements = [first[-1].block[first[-1].place]]
    for inner in reversed(first[level + 1 :]):
        statements += inner.block[inner.place + 1 :]
    end = last[level]
    statements += end.block[first[level].place + 1 : end.place + 1]
    return Stretch(statements, end)
