"""The familiar element-by-element figures. They describe a difference; no verdict depends on them."""

import math
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfmatrix import digests
from tfmatrix.judge.rule import mismatch
from tfmatrix.judge.views import ABSOLUTE, RELATIVE
from tfmatrix.store.documents import Damaged, Elementwise, Figures, Summary, is_whole, size_of
from tfmatrix.store.results import LoadedArm
from tfmatrix.worker.shared import names
from tfmatrix.worker.shared.machine import cores

_BLOCK = 1 << 15
_VALUES_WORTH_THREADS = 1 << 20
_MOST_THREADS = 4
_MOST_VALUES_AT_ONCE = 1 << 24

# With a peak between these two, float32 can hold the sum of a block's squares.
_SMALLEST_FLOAT32_PEAK = 1e-15
_LARGEST_FLOAT32_PEAK = 1e15

_NAME_OF_SCORES = re.compile(r"logit|score|prob|pred|class|softmax|^output", re.IGNORECASE)
_ROW_SUM_TOLERANCE = 1e-2
_STORED_AS = {"complex64": "float32", "complex128": "float64", "float16": "float32", "bfloat16": "float32"}

Values = NDArray[Any]


def figures_key(a: LoadedArm, b: LoadedArm, against: str) -> str:
    """Return the key under which results store the figures of these two arms."""
    return digests.of_data("figures", a.id, b.id, against == "same")


def figures(a: LoadedArm, b: LoadedArm, pairs: dict[str, tuple[Summary, Summary]], stored: Figures | None) -> Figures:
    """Return the stored figures, and new ones for each other pair of runs that differ and have one shape."""
    tensors = {}
    if stored:
        tensors.update(stored.tensors)

    wanted = []
    sizes = []
    for name, (first, other) in pairs.items():
        if name not in tensors and _needs_figures(first, other):
            wanted.append(name)
            sizes.append(size_of(first))

    def compute(name: str) -> Elementwise | None:
        first, other = pairs[name]
        return _load_and_compare(name, a, b, first, other)

    threads = _thread_count(sizes)
    if threads > 1:
        with ThreadPoolExecutor(threads) as pool:
            computed = list(pool.map(compute, wanted))
    else:
        computed = list(map(compute, wanted))

    for name, figure in zip(wanted, computed, strict=True):
        if figure:
            tensors[name] = figure
    return Figures(tensors=tensors)


def _needs_figures(first: Summary, other: Summary) -> bool:
    if first.digest == other.digest or not size_of(first):
        return False

    # NaNs in other places do not stop a comparison of the elements.
    with_their_places = first.model_copy(update={"places": other.places})
    return not mismatch(with_their_places, other, any_dtype=True)


def _thread_count(sizes: Sequence[int]) -> int:
    """Choose how many threads to use. Each has two full tensors in memory at a time."""
    if sum(sizes) <= _VALUES_WORTH_THREADS:
        return 1
    return min(cores(), _MOST_THREADS, _MOST_VALUES_AT_ONCE // max(sizes))


def _load_and_compare(name: str, a: LoadedArm, b: LoadedArm, first: Summary, other: Summary) -> Elementwise | None:
    ours = full_values(_holder(name, first, own=a, other=b), first)
    theirs = full_values(_holder(name, other, own=b, other=a), other)
    if ours is None or theirs is None:
        return None

    with np.errstate(all="ignore"):
        return compare(name, ours, theirs, first, other)


def _holder(name: str, run: Summary, own: LoadedArm, other: LoadedArm) -> LoadedArm:
    """Find the arm that stores a run. For a variable that `own` left unchanged, the other arm recorded its start."""
    theirs = other.evidence.tensors.get(name)
    if theirs and theirs.start and theirs.start[0] is run:
        return other
    return own


def full_values(arm: LoadedArm, run: Summary) -> Values | None:
    """Return the unnudged tensor as flat real numbers, if the results hold it."""
    if run.sketch is None or run.digest is None:
        return None
    if is_whole(run):
        start, end = run.sketch
        return arm.values[start:end]

    try:
        values = np.frombuffer(arm.store.blob(run.digest), _STORED_AS.get(run.dtype, run.dtype))
    except (Damaged, TypeError, ValueError):
        return None

    is_real = values.dtype.kind in "fiub"
    if is_real and values.size == size_of(run):
        return values
    return None


def compare(name: str, a: Values, b: Values, first: Summary, other: Summary) -> Elementwise:
    """Compare the flat values of the runs `first` and `other`, a block at a time so that little memory is needed."""
    working_type = _working_type(a, b, peak=max(first.peak, other.peak))
    has_nonfinite = bool(first.nonfinite or other.nonfinite)

    tally = _Tally()
    for start in range(0, a.size, _BLOCK):
        x = a[start : start + _BLOCK].astype(working_type, copy=False)
        y = b[start : start + _BLOCK].astype(working_type, copy=False)
        tally.add(start, x, y, has_nonfinite)

    position = tally.largest_at
    return Elementwise(
        over=tally.over,
        largest=min(tally.largest, np.finfo(float).max),
        index=_index(position, first),
        values=(_as_text(a[position], first.dtype), _as_text(b[position], other.dtype)),
        cosine=tally.cosine(),
        signs_only=tally.magnitudes_agree and tally.over > 0 and first.places == other.places,
        flips=_flips(name, first, a, b),
    )


def _working_type(a: Values, b: Values, peak: float) -> type[np.floating[Any]]:
    """Choose float32 where it is safe, since it is faster."""
    are_float32 = a.dtype == np.float32 and b.dtype == np.float32
    if are_float32 and _SMALLEST_FLOAT32_PEAK < peak < _LARGEST_FLOAT32_PEAK:
        return np.float32
    return np.float64


class _Tally:
    """What the blocks of two tensors have shown so far."""

    def __init__(self) -> None:
        self.over = 0
        self.largest = -1.0
        self.largest_at = 0
        self.magnitudes_agree = True
        self.sum_xy = 0.0
        self.sum_xx = 0.0
        self.sum_yy = 0.0

    def add(self, start: int, x: Values, y: Values, has_nonfinite: bool) -> None:
        distance = np.abs(x - y)
        if has_nonfinite:
            finite = np.isfinite(x) & np.isfinite(y)
            equal = (x == y) | (np.isnan(x) & np.isnan(y))
            distance = np.where(finite, distance, np.where(equal, 0, np.inf))
            x = np.where(finite, x, 0)
            y = np.where(finite, y, 0)

        size_x = np.abs(x)
        size_y = np.abs(y)
        tolerance = ABSOLUTE + RELATIVE * np.maximum(size_x, size_y)
        self.over += int(np.count_nonzero(distance > tolerance))
        if self.magnitudes_agree:
            self.magnitudes_agree = bool((np.abs(size_x - size_y) <= tolerance).all())

        if distance.max() > self.largest:
            self.largest = float(distance.max())
            self.largest_at = start + int(distance.argmax())

        self.sum_xy += _dot(x, y)
        self.sum_xx += _dot(x, x)
        self.sum_yy += _dot(y, y)

    def cosine(self) -> float | None:
        lengths = math.sqrt(self.sum_xx) * math.sqrt(self.sum_yy)
        if 0 < lengths < math.inf:
            return max(-1, min(1, self.sum_xy / lengths))
        return None


def _dot(x: Values, y: Values) -> float:
    return float(np.einsum("i,i->", x, y))


def _index(position: int, run: Summary) -> list[int]:
    """Turn a position among the flat real values into an index of the tensor."""
    if run.dtype.startswith("complex"):
        position //= 2
    return [int(along_axis) for along_axis in np.unravel_index(position, run.shape)]


def _as_text(value: np.generic, dtype: str) -> str:
    """Write a value with no more digits than its tensor's dtype has."""
    if "int" in dtype or dtype == "bool":
        return str(int(value.item()))
    if dtype in ("float64", "complex128"):
        return str(value)
    return str(np.float32(value.item()))


def _flips(name: str, run: Summary, a: Values, b: Values) -> int | None:
    """Count the rows whose top class moved, for class scores. Their name shows them, or rows that add up to one."""
    has_rows = len(run.shape) >= 2 and run.shape[-1] >= 2
    if not has_rows or "float" not in run.dtype:
        return None
    if "grad" in name or names.is_variable(name) or names.is_loaded(name):
        return None

    classes = run.shape[-1]
    rows_a = a.reshape(-1, classes)
    rows_b = b.reshape(-1, classes)
    if not _NAME_OF_SCORES.search(name) and not np.allclose(rows_a.sum(axis=1), 1, atol=_ROW_SUM_TOLERANCE):
        return None
    return int(np.count_nonzero(rows_a.argmax(axis=1) != rows_b.argmax(axis=1)))
