"""Follow an eager step past its first update, to see where it ends."""

from __future__ import annotations

import ast
import sys
from types import FrameType
from typing import Any

from .. import assignments, script
from . import blocks
from .blocks import Position


def _is_another_loop(statement: ast.stmt) -> bool:
    """A loop that only writes to weights, as to clip or to average them, belongs to the step."""
    if not isinstance(statement, (ast.For, ast.While)):
        return False
    nodes = list(ast.walk(statement))
    writes = any(assignments.is_spelt_out(f".{node.attr}") for node in nodes if isinstance(node, ast.Attribute))
    return not writes or any(isinstance(node, (ast.While, ast.With)) for node in nodes)


class Extent:
    """Watches the rest of the block that made the first update, and then stops the script.

    The step takes in later statements that update too, such as a GAN's second half or a clip, and those right
    after them that feed a metric. A statement counts only once it has finished.
    """

    def __init__(self, frame: FrameType, first_update: Position) -> None:
        self._block = first_update.block
        self._last = first_update.place
        self._running = first_update.place
        self._has_updated = False
        self._has_fed_metric = False

        sys.settrace(lambda *_: None)  # a frame's own tracer is called only while there is a global one
        frame.f_trace = self._on_event

    @property
    def last_line(self) -> int:
        return self._block[self._last].lineno

    def notice_update(self) -> None:
        self._has_updated = True

    def notice_metric(self) -> None:
        self._has_fed_metric = True

    def _finish_statement(self) -> None:
        follows_directly = self._running == self._last + 1 and isinstance(self._block[self._running], ast.Expr)
        if self._has_updated or (self._has_fed_metric and follows_directly):
            self._last = self._running
        self._has_updated = False
        self._has_fed_metric = False

    def _on_event(self, frame: FrameType, event: str, argument: Any) -> Any:
        place = blocks.place_in(self._block, frame.f_lineno)
        if event == "exception":
            self._has_updated = False
            self._has_fed_metric = False
        if event != "return" and place == self._running:
            return self._on_event

        self._finish_statement()
        if event == "return" or place is None or place < self._running:
            script.stop()
        if _is_another_loop(self._block[place]):
            script.stop()
        self._running = place
        return self._on_event
