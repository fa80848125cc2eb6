"""Rewrite a script so that its calls and its formatting pass through `calls.Calls`. Every line stays where it was.

    print(f"loss {x:.2f}")    becomes    HELPER.callee(print)(HELPER.text("loss ", HELPER.field(x, ".2f")))

The call itself is still made by the script's own frame, as `super()` and `locals()` need. AutoGraph reads a function
from its file, so a graph is traced from the code as it was written.
"""

from __future__ import annotations

import ast
import linecache
import os
from typing import Any

from ...shared import notebook_cells
from .asides import Asides, called_name, is_text

HELPER = "_tfmatrix"

_COMPARING_FUNCTIONS = ("allclose", "isclose", "array_equal", "array_equiv", "equal", "not_equal", "subtract")
_ARRAY_MAKERS = ("constant", "convert_to_tensor", "array", "asarray")


def _helper(method: str, *arguments: Any) -> ast.Call:
    function = ast.Attribute(ast.Name(HELPER, ast.Load()), method, ast.Load())
    nodes: list[Any] = [argument if isinstance(argument, ast.AST) else ast.Constant(argument) for argument in arguments]
    return ast.Call(function, nodes, [])


def _is_literal(node: ast.AST) -> bool:
    if isinstance(node, (ast.List, ast.Tuple)):
        return all(map(_is_literal, node.elts))
    if isinstance(node, ast.UnaryOp):
        return _is_literal(node.operand)
    return isinstance(node, ast.Constant)


def _may_be_results(*operands: ast.AST) -> bool:
    """Say whether these may be two results that the script compares, and not terms of a formula."""
    return not any(isinstance(operand, (ast.BinOp, ast.Starred)) or _is_literal(operand) for operand in operands)


class _Transformer(ast.NodeTransformer):
    def __init__(self, tree: ast.AST, asides: Asides) -> None:
        self._asides = asides
        self._is_in_assert = False
        self._terms: set[ast.AST] = set()  # the operands of arithmetic, as in a finite difference
        self._printed: set[ast.AST] = set()
        for node in ast.walk(tree):
            if isinstance(node, ast.BinOp) and not isinstance(node.op, ast.Pow):
                self._terms.update((node.left, node.right))
            elif isinstance(node, ast.Call) and called_name(node) == "print":
                self._printed.update(node.args)

    def visit(self, node: ast.AST) -> Any:
        return ast.copy_location(super().visit(node), node)

    def visit_Assert(self, node: ast.Assert) -> ast.AST:
        self._is_in_assert = True
        self.generic_visit(node)
        self._is_in_assert = False
        return node

    def _compares(self, *operands: ast.AST) -> bool:
        return len(operands) == 2 and not self._is_in_assert and _may_be_results(*operands)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        name = called_name(node)
        compares = name in _COMPARING_FUNCTIONS and self._compares(*node.args[:2])
        is_source = name in _ARRAY_MAKERS and bool(node.args) and _is_literal(node.args[0])
        asides = self._places_of_asides(node.args)

        self.generic_visit(node)
        node.func = ast.copy_location(_helper("callee", node.func, asides), node.func)
        if compares:
            node.args[:2] = [ast.Starred(_helper("pair", *node.args[:2]), ast.Load())]
        if is_source:
            return _helper("source", node)
        return node

    def _places_of_asides(self, arguments: list[ast.expr]) -> tuple[int, ...]:
        """Say which arguments are no results. A literal is none either."""
        places = []
        for place, argument in enumerate(arguments):
            if isinstance(argument, ast.Starred):
                break
            if isinstance(argument, ast.Constant) or self._asides.holds(argument):
                places.append(place)
        return tuple(places)

    def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.AST:
        return _helper("text", *[self.visit(part) for part in node.values])

    def visit_FormattedValue(self, node: ast.FormattedValue) -> ast.AST:
        is_aside = self._asides.holds(node.value)
        spec = self.visit(node.format_spec) if node.format_spec else ""
        return _helper("field", self.visit(node.value), node.conversion, spec, is_aside)

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        may_be_text = is_text(node) or node in self._printed
        compares = node not in self._terms and self._compares(node.left, node.right)
        asides = self._places_of_asides(getattr(node.right, "elts", [node.right]))

        self.generic_visit(node)
        if isinstance(node.op, ast.Add) and may_be_text:
            return _helper("plus", node.left, node.right)
        if isinstance(node.op, ast.Mod) and may_be_text:
            return _helper("percent", node.left, node.right, asides)
        if isinstance(node.op, ast.Sub) and compares:
            return _helper("compare", "sub", node.left, node.right)
        return node

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        compares = self._compares(node.left, *node.comparators)
        self.generic_visit(node)
        if compares and isinstance(node.ops[0], (ast.Eq, ast.NotEq)):
            operation = "eq" if isinstance(node.ops[0], ast.Eq) else "ne"
            return _helper("compare", operation, node.left, node.comparators[0])
        return node

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST:
        adds_text = isinstance(node.op, ast.Add) and is_text(node.value)
        self.generic_visit(node)
        if adds_text and isinstance(node.target, ast.Name):
            return ast.Assign([node.target], _helper("add_to", ast.Name(node.target.id, ast.Load()), node.value))
        return node


class Rewriter:
    """Rewrites the script and its own modules, and keeps what it learns of their text."""

    def __init__(self, folder: str, script_path: str) -> None:
        self.literals: set[str] = set()
        self._folder = folder
        self._script_path = script_path
        # A statement may take several lines, and Python's versions disagree on which of them is running.
        self._first_lines: dict[tuple[str, int], int] = {}
        self._lines_about_environment: set[tuple[str, int]] = set()

    def rewrite(self, tree: ast.Module, path: str) -> ast.Module:
        asides = Asides(tree)
        for node in ast.walk(tree):
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                self.literals.add(node.value)
            if not isinstance(node, ast.stmt):
                continue

            lines = [(path, line) for line in range(node.lineno, (node.end_lineno or node.lineno) + 1)]
            self._first_lines.update(dict.fromkeys(lines, node.lineno))
            if isinstance(node, ast.If) and asides.holds(node.test):
                self._lines_about_environment.update(lines)
        return ast.fix_missing_locations(_Transformer(tree, asides).visit(tree))

    def depends_on_environment(self, path: str, line: int) -> bool:
        """Say whether a line runs only in some environments, as under `if tf.__version__ < "2.16"`."""
        return (path, line) in self._lines_about_environment

    def place_words(self, path: str, line: int) -> str:
        line = self._first_lines.get((path, line), line)
        if path.endswith(notebook_cells.SUFFIX):
            return notebook_cells.place_words(linecache.getlines(path), line)
        if path == self._script_path:
            return f"line {line}"
        return f"{os.path.basename(path)}, line {line}"
