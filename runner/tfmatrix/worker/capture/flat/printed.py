"""Collect what one run of a script prints and what its models return, and name it by the script's lines."""

from __future__ import annotations

import collections
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from ...recording import arrays
from ...recording.recorder import Outputs
from ...server.job import Job
from ...shared import names
from .. import hooks
from .rewriting import Rewriter
from .values import Kind, Piece

# A line's later values are stacked, so that a long loop does not make thousands of tensors.
_MOST_SINGLE_VALUES = 32
_MOST_BYTES = 512 * 2**20


class Place(NamedTuple):
    path: str
    line: int


class _Key(NamedTuple):
    name: str  # of its line
    number: int  # among the values of that line, from 1


def current_place() -> Place | None:
    frames = hooks.own_frames()
    if not frames:
        return None
    return Place(frames[-1].f_code.co_filename, frames[-1].f_lineno)


class Printed:
    def __init__(self, job: Job, rewriter: Rewriter) -> None:
        self._job = job
        self._rewriter = rewriter
        self.begin()

    def begin(self) -> None:
        self._values: dict[_Key, Piece] = {}
        self._counts: collections.Counter[str] = collections.Counter()
        self._bytes = 0
        self._words: dict[str, dict[str, None]] = {}  # each line's distinct words, in their order

    def note(self, text: str) -> None:
        """Make a note that begins with the line that is running."""
        place = current_place()
        if place:
            self._job.note(f"{self._rewriter.place_words(*place)} {text}")

    def add_printed(self, pieces: list[Piece], place: Place | None) -> None:
        if place is None:
            return
        line = self._rewriter.place_words(*place)
        has_values = self._add_values(names.of_printed(line), pieces)

        if any(piece.kind is Kind.UNKNOWN_TEXT for piece in pieces):
            self._job.note(f"{line} prints text whose numbers are not compared; print the numbers themselves")

        words = [piece.value for piece in pieces if piece.kind is Kind.WORD]
        # That a line prints at all can be the script's result, as in `if same: print("OK")`.
        if (words or not has_values) and not self._rewriter.depends_on_environment(*place):
            self._words.setdefault(names.of_text(line), {}).update(dict.fromkeys(words or ["printed"]))

    def add_returned(self, pieces: list[Piece]) -> None:
        place = current_place()
        if place:
            self._add_values(names.of_returned(self._rewriter.place_words(*place)), pieces)

    def _add_values(self, name: str, pieces: list[Piece]) -> bool:
        """Returns whether there were any."""
        values = [piece for piece in pieces if piece.kind in (Kind.VALUE, Kind.NUMBER)]
        for piece in values:
            self._counts[name] += 1
            self._bytes += getattr(piece.value, "nbytes", 0)
            if self._bytes > _MOST_BYTES and self._counts[name] > 1:
                self._job.note(f"after {_MOST_BYTES // 2**20} MB of values, only each line's first value is compared")
            else:
                self._values[_Key(name, self._counts[name])] = piece
        return bool(values)

    def numbers(self) -> dict[Any, bytes]:
        """Give the bytes of each printed value that could be a timing, under a key that `outputs` takes."""
        found = {}
        for key, piece in self._values.items():
            if piece.kind is Kind.NUMBER or getattr(piece.value, "dtype", None) == np.float64:
                found[key] = piece.value.tobytes()
        return found

    def outputs(self, without: Collection[Any]) -> Outputs:
        outputs: Outputs = {}
        stacks: dict[Any, tuple[str, list[Any]]] = {}
        for key, (_, value) in self._values.items():
            name = key.name if key.number == 1 else f"{key.name} #{key.number}"
            if key in without:
                continue
            if key.number <= _MOST_SINGLE_VALUES or value is None:
                outputs[name] = value
            else:
                _, stack = stacks.setdefault((key.name, value.dtype.name, value.shape), (f"{name} on", []))
                stack.append(value)

        for name, stack in stacks.values():
            outputs[name] = np.stack(stack)
        for name, words in self._words.items():
            outputs[name] = arrays.as_array(", ".join(words).encode(errors="replace"))
        outputs[names.END_OF_TEXT] = arrays.as_array(b"the script ended")
        return outputs
