"""Run the user's script as `python` would, but seeded, and with a way to leave it in the middle."""

from __future__ import annotations

import ast
import builtins
import contextlib
import importlib.machinery
import random
import sys
import tokenize
import types
from typing import Any, Callable, NoReturn

import numpy as np

from ..server import exits
from ..server.job import Job
from ..tf import randomness
from ..tf.own_code import is_own_file
from . import hooks, late_settings

_STOP = "_tfmatrix_stop"  # the name under which the script's guarded `try` statements find `Stop`

_Rewrite = Callable[[ast.Module, str], ast.Module]
_REWRITES: list[_Rewrite] = []


class Stop(BaseException):
    """Leaves the script. None of the script's `except` and `finally` clauses runs on the way out."""

    is_under_way = False


def stop() -> NoReturn:
    """Leave the script from inside a hook. `run` then returns."""
    Stop.is_under_way = True
    raise Stop


def path_of(job: Job) -> str:
    return str(job.folders.work / job.case.entry)


def read_source(path: str) -> str:
    """Read one of the user's Python files, in the encoding that it declares."""
    with tokenize.open(path) as file:
        return file.read()


def statement_like(code: str, model: ast.AST) -> Any:
    """Parse a statement, and give all of it the place of `model`."""
    statement = ast.parse(code).body[0]
    for node in ast.walk(statement):
        ast.copy_location(node, model)
    return statement


def _guard_try_statements(tree: ast.Module) -> None:
    """Let `Stop` pass. A bare `except` would swallow it, and a `finally` may save or discard the model."""
    for node in list(ast.walk(tree)):
        if not isinstance(node, ast.Try):
            continue
        if node.handlers:
            passing = statement_like(f"try: pass\nexcept {_STOP}: raise", node.handlers[0])
            node.handlers = passing.handlers + node.handlers
        if node.finalbody:
            unless_stopping = statement_like(f"if not {_STOP}.is_under_way: pass", node.finalbody[0])
            unless_stopping.body = node.finalbody
            node.finalbody = [unless_stopping]


def rewrite_own_files(rewrite: _Rewrite) -> None:
    """From now on, have `rewrite(tree, path)` change the script and each of its own modules before it runs."""
    _REWRITES.append(rewrite)


def _compile(path: str) -> types.CodeType:
    tree = ast.parse(read_source(path), path)
    for rewrite in _REWRITES:
        tree = rewrite(tree, path)
    _guard_try_statements(tree)
    return compile(tree, path, "exec", dont_inherit=True)


def _compile_module(original: Any, loader: Any, data: Any, path: Any, *args: Any, **options: Any) -> Any:
    if is_own_file(str(path)):
        return _compile(str(path))
    return original(loader, data, path, *args, **options)


def seed() -> None:
    """Seed the global generators, and also those that the script makes without a seed, as with `default_rng()`."""
    randomness.seed()
    entropy = getattr(np.random, "bit_generator", None)  # the oldest numpy has none
    if entropy is not None:
        entropy.randbits = random.Random(randomness.SEED).getrandbits


def run(job: Job) -> dict[str, Any]:
    """Run the script to its end, or until a hook calls `stop`. Returns its top level."""
    path = path_of(job)
    module = types.ModuleType("__main__")
    module.__file__ = path
    sys.modules["__main__"] = module
    sys.argv = [path, *job.case.options.get("args", [])]

    if not hasattr(builtins, _STOP):
        setattr(builtins, _STOP, Stop)
        hooks.replace(importlib.machinery.SourceFileLoader, "source_to_code", _compile_module)
        late_settings.watch(job)

    code = _compile(path)
    seed()
    try:
        with contextlib.suppress(Stop), exits.as_failures():
            exec(code, vars(module))
    finally:
        Stop.is_under_way = False
    return vars(module)
