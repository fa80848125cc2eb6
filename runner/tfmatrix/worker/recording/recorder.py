"""Reduce each run's tensors to the digests and sketches that the judge works from."""

from __future__ import annotations

import hashlib
import math
import sys
from typing import Any, Callable, Dict, Optional

import numpy as np

from ..shared import masks, scheme
from ..shared.messages import Json
from ..shared.scheme import Array
from . import arrays

Outputs = Dict[str, Optional[Array]]

# A tensor of strings is shown by its first few.
_PREVIEW_STRINGS = 3
_PREVIEW_CHARACTERS = 200

# The marks in a map of where a tensor is not finite. A finite value is marked 0. The map's digest is stored.
_NAN = 1
_PLUS_INFINITY = 2
_MINUS_INFINITY = 3


def widen(array: Array) -> Array:
    """Convert a tensor to a dtype that any numpy knows. float32 holds the narrower floats exactly."""
    if array.dtype.names:  # TensorFlow gives quantised integers as records of one field
        return array.view(array.dtype[0])
    if array.dtype.name == "float16" or array.dtype.name.startswith(("bfloat", "float8")):
        return array.astype(np.float32)
    return array


def _peak(values: Array) -> float:
    """Return the size of the largest value, which is not finite if any value is not. It copies nothing."""
    if values.size == 0:
        return 0.0
    return max(abs(float(values.min())), abs(float(values.max())))


def _norm(values: Array) -> float:
    """Return the L2 norm of finite values, with no overflow on the way."""
    peak = _peak(values)
    if peak == 0:
        return 0.0
    scaled = values / values.dtype.type(peak)
    return min(peak * math.sqrt(np.einsum("i,i->", scaled, scaled, dtype=np.float64)), sys.float_info.max)


def _mark_nonfinite(values: Array) -> Array:
    marks = np.zeros(values.shape, np.uint8)
    np.putmask(marks, np.isnan(values), _NAN)
    np.putmask(marks, values == np.inf, _PLUS_INFINITY)
    np.putmask(marks, values == -np.inf, _MINUS_INFINITY)
    return marks


def _preview(strings: Array) -> str:
    first = strings.reshape(-1)[:_PREVIEW_STRINGS].tolist()
    return repr(first)[:_PREVIEW_CHARACTERS]


def _includes(whole: Json, part: Json) -> bool:
    return all(whole.get(key) == value for key, value in part.items())


def _fill_missing(summaries: list[Json], count: int) -> None:
    """Mark the runs, up to `count`, that did not have this tensor."""
    while len(summaries) < count:
        summaries.append({"dtype": "missing"})


class Recorder:
    """Collects runs in this order: the fixture, the fixture again, then the nudges.

    `keep(data, digest=None)` stores bytes and returns their digest. `under` is the job's scheme.
    """

    def __init__(self, keep: Callable[..., str], under: scheme.Scheme = scheme.SCHEMES[scheme.SCHEME]) -> None:
        self.keep = keep
        self.scheme = under
        self.tensors: dict[str, Json] = {}
        self.runs = 0
        # All sketches are stored end to end in one blob. `used` is its length so far, in values.
        self.values: list[Array] = []
        self.used = 0

    def store(self, values: Array) -> list[int]:
        """Add a sketch to the blob, and return where it starts and ends."""
        start = self.used
        self.values.append(values)
        self.used += values.size
        return [start, self.used]

    def add(self, outputs: Outputs, before: dict[str, Array] | None = None) -> None:
        """Record the next run. `before` has the values that the variables among the outputs had at its start."""
        for name, array in outputs.items():
            summaries = self.tensors.setdefault(name, {"runs": []})["runs"]
            _fill_missing(summaries, self.runs)
            if self.runs == 0:
                summary = self.summarise(array, whole=True)
            elif self.runs == 1:
                summary = self.summarise(array, first_run=summaries[0])
            else:
                summary = self.summarise(array)

            is_first_run_again = self.runs == 1 and summary is summaries[0]
            if before and name in before and not is_first_run_again:
                summary.update(self._measure_update(before[name], array))
            summaries.append(summary)

        self.runs += 1
        for tensor in self.tensors.values():
            _fill_missing(tensor["runs"], self.runs)

    def summarise(self, array: Array | None, first_run: Json | None = None, whole: bool = False) -> Json:
        """Describe one tensor in one run.

        `first_run` is a summary that this one probably equals, which saves measuring the tensor again. With `whole`,
        the full tensor is kept too, unless it is so small that it is its own sketch.
        """
        if array is None:
            return {"dtype": "none"}
        summary: Json = {"dtype": arrays.dtype_name(array), "shape": list(array.shape)}
        array = widen(array)

        # Nudged floats are only ever measured, so hashing them would be wasted.
        is_nudged = not whole and not first_run
        is_float = array.dtype.kind in "fc"
        if not (is_nudged and is_float):
            data = arrays.raw(array)
            summary["digest"] = hashlib.sha256(data).hexdigest()
        if first_run and _includes(first_run, summary):
            return first_run

        if array.dtype.kind == "O":
            summary["preview"] = _preview(array)
            return summary

        values = scheme.real_values(array)
        if whole and values.size > scheme.BUCKETS:
            self.keep(data, summary["digest"])
        summary.update(self._measure(values))
        return summary

    def _measure(self, values: Array) -> Json:
        """Find the peak and the sketches of flat real values. NaNs and infinities are noted, then count as zero."""
        measures: Json = {}
        finite = values
        peak = _peak(values)
        if not math.isfinite(peak):
            marks = _mark_nonfinite(values)
            measures["nonfinite"] = int(np.count_nonzero(marks))
            measures["places"] = hashlib.sha256(marks).hexdigest()
            finite = np.where(marks, values.dtype.type(0), values)
            peak = _peak(finite)
        measures["peak"] = peak

        if values.size <= scheme.BUCKETS:
            # A small tensor keeps its NaNs, so that reports can show them.
            measures["sketch"] = self.store(scheme.sketch(values))
        else:
            measures["sketch"] = self.store(scheme.sketch(finite))

        second = scheme.second_view(finite, peak)
        if second is not None:
            measures["second"] = self.store(scheme.sketch(second))

        if self.scheme.records_parts and values.dtype.kind == "f":
            beside = masks.beside_mask(finite, peak)
            if beside:
                sketch = self.store(scheme.sketch(beside.values))
                measures["beside"] = {"sketch": sketch, "peak": beside.peak, "masked": beside.masked}
        return measures

    def _measure_update(self, before: Array, after: Array) -> Json:
        """Sketch what the step changed in a float variable, and measure the values that it changed."""
        is_float = widen(after).dtype.kind in "fc"
        if not self.scheme.records_parts or not is_float or before.shape != after.shape:
            return {}

        new = scheme.real_values(widen(after))
        with np.errstate(all="ignore"):
            update = new - scheme.real_values(widen(before))
            changed = new * (update != 0)
        if not math.isfinite(_peak(update)):
            is_finite = np.isfinite(update)
            update = np.where(is_finite, update, 0)
            changed = np.where(is_finite, changed, 0)

        return {"update": {"sketch": self.store(scheme.sketch(update)), "changed_norm": _norm(changed)}}

    def finish(self) -> dict[str, Any]:
        """Store the sketches, and return the recorded part of the evidence."""
        # The empty array is there because numpy cannot join no arrays at all.
        values = np.concatenate([np.zeros(0), *self.values])
        return {"scheme": self.scheme.name, "tensors": self.tensors, "values": self.keep(values.tobytes())}
