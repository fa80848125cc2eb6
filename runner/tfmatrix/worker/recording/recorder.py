"""Reduce each run's tensors to the digests and sketches that the judge works from."""

from __future__ import annotations

import hashlib
from typing import Any, Callable, Dict, Optional

import numpy as np

from ..shared import scheme
from ..shared.scheme import Array
from ..shared.wire import Json
from . import arrays

Outputs = Dict[str, Optional[Array]]


def widen(array: Array) -> Array:
    """16-bit floats as float32, which holds them exactly and which any numpy knows."""
    narrow = array.dtype.name == "float16" or array.dtype.name.startswith(("bfloat", "float8"))
    if array.dtype.names:  # quantised integers
        return array.view(array.dtype[0])
    return array.astype(np.float32) if narrow else array


class Recorder:
    """Collects runs in this order: the fixture, the fixture again, then the nudges."""

    def __init__(self, keep: Callable[..., str]) -> None:
        self.keep = keep
        self.tensors: dict[str, Json] = {}
        self.runs = 0
        self.values: list[Array] = []
        self.used = 0

    def store(self, values: Array) -> list[int]:
        self.values.append(values)
        self.used += values.size
        return [self.used - values.size, self.used]

    def add(self, outputs: Outputs) -> None:
        for name, array in outputs.items():
            runs = self.tensors.setdefault(name, {"runs": []})["runs"]
            runs += [{"dtype": "missing"}] * (self.runs - len(runs))
            runs.append(self.summarise(array, runs[0] if self.runs == 1 else None, whole=self.runs == 0))
        self.runs += 1
        for tensor in self.tensors.values():
            tensor["runs"] += [{"dtype": "missing"}] * (self.runs - len(tensor["runs"]))

    def summarise(self, array: Array | None, twin: Json | None = None, whole: bool = False) -> Json:
        """`twin` is a summary that this one probably equals; `whole` also keeps the full tensor."""
        if array is None:
            return {"dtype": "none"}
        summary: Json = {"dtype": arrays.dtype_name(array), "shape": list(array.shape)}
        array = widen(array)
        # Nudged floats are only ever measured, so hashing them would be wasted.
        if whole or twin or array.dtype.kind not in "fc":
            data = arrays.raw(array)
            summary["digest"] = hashlib.sha256(data).hexdigest()
            if twin and all(twin.get(key) == value for key, value in summary.items()):
                return twin
        if array.dtype.kind == "O":
            return {**summary, "preview": repr(array.reshape(-1)[:3].tolist())[:200]}
        values = scheme.real_values(array)
        if whole and values.size > scheme.BUCKETS:
            self.keep(data, summary["digest"])
        return {**summary, **self._measure(values)}

    def _measure(self, values: Array) -> Json:
        found: Json = {}
        low, high = (float(values.min()), float(values.max())) if values.size else (0.0, 0.0)
        finite = values
        if not np.isfinite([low, high]).all():
            kinds = (np.isnan(values) + 2 * np.isposinf(values) + 3 * np.isneginf(values)).astype(np.uint8)
            found["nonfinite"] = int(np.count_nonzero(kinds))
            found["places"] = hashlib.sha256(kinds).hexdigest()
            finite = np.where(kinds, values.dtype.type(0), values)
            low, high = float(finite.min()), float(finite.max())
        found["peak"] = max(abs(low), abs(high))
        # A small tensor keeps its NaNs, so that reports can show them.
        found["sketch"] = self.store(scheme.sketch(values if values.size <= scheme.BUCKETS else finite))
        second = scheme.second_view(finite, found["peak"])
        if second is not None:
            found["second"] = self.store(scheme.sketch(second))
        return found

    def finish(self) -> dict[str, Any]:
        values = np.concatenate([np.zeros(0), *self.values])
        return {"scheme": scheme.SCHEME, "tensors": self.tensors, "values": self.keep(values.tobytes())}
