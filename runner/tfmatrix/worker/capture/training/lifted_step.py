"""The step of an eager loop: its statements from the tape to the update, lifted into a function."""

from __future__ import annotations

import ast
import types
from pathlib import Path
from typing import Any

import astunparse
import tensorflow as tf

from ...shared.messages import StepPlace
from . import blocks, data
from .inlining import Inliner
from .openings import Opening
from .refusal import CannotCapture
from .step import Step

_NAME = "training_step"
_LOOPS = (ast.For, ast.While)


def _nodes(statements: list[ast.stmt]) -> list[ast.AST]:
    return [node for statement in statements for node in ast.walk(statement)]


def _leaves_its_loop(node: ast.AST) -> bool:
    """Say whether a statement has a `break` or `continue` that belongs to a loop around it."""
    if isinstance(node, (ast.Break, ast.Continue)):
        return True
    return not isinstance(node, _LOOPS) and any(map(_leaves_its_loop, ast.iter_child_nodes(node)))


def _given(statements: list[ast.stmt], frame: types.FrameType) -> dict[str, Any]:
    """Collect the values that become the function's arguments. It finds all others among the script's globals."""
    names = [node for node in _nodes(statements) if isinstance(node, ast.Name)]
    assigned = {node.id for node in names if not isinstance(node.ctx, ast.Load)}
    is_top_level = frame.f_locals is frame.f_globals
    scope = {**frame.f_globals, **frame.f_locals}

    given = {}
    for name in sorted({node.id for node in names} & scope.keys()):
        is_local = not is_top_level and name in frame.f_locals
        if is_local or name in assigned or data.holds_data(scope[name]):
            given[name] = scope[name]
    return given


def _definition(statements: list[ast.stmt], parameters: list[str]) -> ast.Module:
    module: Any = ast.parse(f"def {_NAME}({', '.join(parameters)}):\n    for _{_NAME} in (0,): pass")
    for node in ast.walk(module):
        ast.copy_location(node, statements[0])

    (function,) = module.body
    if any(map(_leaves_its_loop, statements)):
        function.body[0].body = statements
    else:
        function.body = statements
    return module


def _function(code: types.CodeType, script_globals: dict[str, Any]) -> Any:
    defined: dict[str, Any] = {}
    exec(code, script_globals, defined)
    return defined[_NAME]


def take(opening: Opening, place: StepPlace, scratch: Path) -> Step:
    assert place.last_line is not None
    frame = opening.frames[place.depth]
    path = frame.f_code.co_filename
    stretch = blocks.between(path, opening.lines[place.depth], place.last_line)
    assert stretch is not None, "the search found these statements"
    if any(isinstance(node, (ast.Yield, ast.YieldFrom, ast.Await)) for node in _nodes(stretch.statements)):
        raise CannotCapture("it yields between its gradient and its update")

    given = _given(stretch.statements, frame)
    definition = _definition(stretch.statements, list(given))
    as_written = _function(compile(definition, path, "exec"), frame.f_globals)

    # AutoGraph reads a function's source, so a trace needs a copy that has a file of its own.
    copy = scratch / f"{_NAME}.py"
    copy.write_text(astunparse.unparse(definition), encoding="utf-8")
    traceable = _function(compile(copy.read_bytes(), str(copy), "exec"), frame.f_globals)

    def run(frozen: dict[str, Any], inliner: Inliner) -> None:
        if tf.executing_eagerly():
            as_written(**frozen)
        else:
            inliner.converted(traceable)(**frozen)

    return Step(given, run, code=as_written, is_traced=False)
