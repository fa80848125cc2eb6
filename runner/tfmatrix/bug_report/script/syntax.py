"""The names in Python source, and changes to it that keep its comments and its layout."""

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass


@dataclass(frozen=True, order=True)
class Edit:
    """A replacement within one line. As in `ast`, lines count from 1, and columns count bytes from 0."""

    line: int
    start: int
    end: int
    text: str = ""


def end_column(node: ast.expr | ast.alias | ast.arg) -> int:
    assert node.end_col_offset is not None
    return node.end_col_offset


def last_line(node: ast.stmt) -> int:
    assert node.end_lineno is not None
    return node.end_lineno


def edited(source: str, edits: Iterable[Edit]) -> str:
    lines = source.encode().splitlines(keepends=True)
    for edit in sorted(edits, reverse=True):  # from the right, so that the columns of the rest still hold
        line = lines[edit.line - 1]
        lines[edit.line - 1] = line[: edit.start] + edit.text.encode() + line[edit.end :]
    return b"".join(lines).decode()


def names_read(tree: ast.AST) -> set[str]:
    found = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
            found.add(node.id)
    return found


def name_of_import(alias: ast.alias) -> str:
    """Give the name that an import binds, which for `import a.b` is `a`."""
    return (alias.asname or alias.name).partition(".")[0]


@dataclass(frozen=True)
class Binding:
    name: str
    node: ast.AST  # a definition, an import, a `global` statement or the name in an assignment


def bindings(node: ast.AST) -> Iterator[Binding]:
    """Yield each global name that a top-level statement binds, in order."""
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        yield Binding(node.name, node)
        for inner in ast.walk(node):
            if isinstance(inner, ast.Global):
                for name in inner.names:
                    yield Binding(name, inner)
    elif isinstance(node, ast.Import | ast.ImportFrom):
        for alias in node.names:
            yield Binding(name_of_import(alias), node)
    elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        yield Binding(node.id, node)
    else:
        for child in ast.iter_child_nodes(node):
            yield from bindings(child)
