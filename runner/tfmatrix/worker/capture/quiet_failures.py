"""Find what goes wrong, or is left undone, in a script that still ends normally."""

from __future__ import annotations

import ast
import builtins
import os
import sys
from typing import Any

import numpy as np
import tensorflow as tf

from ..server import failure
from ..server.job import Job
from . import hooks, script

_WATCHER = "_tfmatrix_quiet_failures"  # the name under which the rewritten script finds it
_BROAD_CLASSES = ("Exception", "BaseException")
# A handler that calls nothing but these has no other way to do the work.
_WAYS_TO_COMPLAIN = (
    *("print", "print_exc", "format_exc", "format", "str", "repr", "type", "write"),
    *("debug", "info", "warn", "warning", "error", "exception", "critical"),
)
_SAVING = ("save", "save_weights", "save_model", "export", "convert")


def _name_of_callee(call: ast.Call) -> str:
    return getattr(call.func, "attr", None) or getattr(call.func, "id", "")


def _gives_up(handler: ast.ExceptHandler) -> bool:
    is_broad = handler.type is None or getattr(handler.type, "id", "") in _BROAD_CLASSES
    nodes = [node for statement in handler.body for node in ast.walk(statement)]
    has_another_way = any(isinstance(node, (ast.Assign, ast.Import, ast.ImportFrom, ast.Raise)) for node in nodes)
    only_complains = all(_name_of_callee(node) in _WAYS_TO_COMPLAIN for node in nodes if isinstance(node, ast.Call))
    return is_broad and only_complains and not has_another_way


class QuietFailures:
    """Making one starts to watch. `found` has a sentence for each, under a key that is equal in every cell."""

    def __init__(self, job: Job) -> None:
        self.found: dict[str, str] = {}
        self.unreached_saves: dict[str, None] = {}  # as FILE:LINE
        self._job = job
        self._training_sites: set[str] = set()

        setattr(builtins, _WATCHER, self)
        script.rewrite_own_files(self._rewrite)
        for name in ("fit", "train_on_batch"):
            hooks.replace(tf.keras.Model, name, self._train)

    def _rewrite(self, tree: ast.Module, path: str) -> ast.Module:
        file = os.path.relpath(path, self._job.folders.work)
        for node in list(ast.walk(tree)):
            if isinstance(node, ast.ExceptHandler) and _gives_up(node):
                node.body.insert(0, script.statement_like(f"{_WATCHER}.swallow({file!r}, {node.lineno})", node))
            elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr in _SAVING:
                self._watch_save(node, f"{file}:{node.lineno}")
        return tree

    def _watch_save(self, call: ast.Call, place: str) -> None:
        self.unreached_saves[place] = None
        passing_through = script.statement_like(f"{_WATCHER}.reach({place!r})", call).value
        passing_through.args.append(call.func)
        call.func = passing_through

    def reach(self, place: str, function: Any) -> Any:
        self.unreached_saves.pop(place, None)
        return function

    def swallow(self, file: str, line: int) -> None:
        error = sys.exc_info()[1]
        if isinstance(error, Exception):
            detail = failure.describe(error, self._job.folders, is_captured=True).detail
            self.found.setdefault(f"except {file}:{line}", f"the `except` at {file}:{line} swallows {detail}")

    def _train(self, original: Any, model: Any, *args: Any, **kwargs: Any) -> Any:
        """Keras 2 trains a model that was frozen after compile(), as GANs expect. In Keras 3 it learns nothing."""
        site = hooks.site_of(hooks.own_frames()[-1:], str(self._job.folders.work))
        is_frozen = model.built and model.weights and not model.trainable_weights
        if not is_frozen or site in self._training_sites:
            return original(model, *args, **kwargs)

        self._training_sites.add(site)
        before = model.get_weights()
        returned = original(model, *args, **kwargs)
        if all(map(np.array_equal, before, model.get_weights())):
            self.found[f"training {site}"] = f"the training at {site} changes no weight, since none is trainable"
        return returned
