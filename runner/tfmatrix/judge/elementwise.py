"""The familiar element-by-element figures. They describe a difference; no verdict depends on them."""

import contextlib
import math
import re
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfmatrix import digests
from tfmatrix.judge.rule import ABSOLUTE, RELATIVE, mismatch
from tfmatrix.store.documents import Damaged, Elementwise, Figures, Summary, is_whole, size_of
from tfmatrix.store.results import LoadedArm
from tfmatrix.worker.shared.machine import cores

_BLOCK = 1 << 15
_MOST_THREADS, _VALUES_AT_ONCE = 4, 1 << 24
_SCORES = re.compile(r"logit|score|prob|pred|class|softmax|^output", re.I)
_STORED_AS = {"complex64": "float32", "complex128": "float64", "float16": "float32", "bfloat16": "float32"}

Values = NDArray[Any]


def full_values(arm: LoadedArm, run: Summary) -> Values | None:
    """The unnudged tensor as flat real numbers, if the results hold it."""
    if run.sketch is None or run.digest is None:
        return None
    if is_whole(run):
        return arm.values[run.sketch[0] : run.sketch[1]]
    with contextlib.suppress(Damaged, TypeError, ValueError):
        values = np.frombuffer(arm.store.blob(run.digest), _STORED_AS.get(run.dtype, run.dtype))
        return values if values.size == size_of(run) and values.dtype.kind in "fiub" else None
    return None


def _flips(name: str, run: Summary, a: Values, b: Values) -> int | None:
    """For class scores, known by their name or by rows that add up to one: the rows whose top class moved."""
    if (
        len(run.shape) < 2
        or run.shape[-1] < 2
        or "float" not in run.dtype
        or re.search("grad|^variables/|^loaded/", name)
    ):
        return None
    rows_a, rows_b = a.reshape(-1, run.shape[-1]), b.reshape(-1, run.shape[-1])
    if not _SCORES.search(name) and not np.allclose(rows_a.sum(axis=1), 1, atol=1e-2):
        return None
    return int(np.count_nonzero(rows_a.argmax(axis=1) != rows_b.argmax(axis=1)))


def _words(value: np.generic, dtype: str) -> str:
    if "int" in dtype or dtype == "bool":
        return str(int(value.item()))
    return str(value if dtype in ("float64", "complex128") else np.float32(value.item()))


def compare(name: str, a: Values, b: Values, first: Summary, other: Summary) -> Elementwise:
    over, largest, place, products = 0, -1.0, 0, np.zeros(3)
    working: Any = (
        np.float32 if a.dtype == b.dtype == np.float32 and 1e-15 < max(first.peak, other.peak) < 1e15 else np.float64
    )
    signs_only = True
    for start in range(0, a.size, _BLOCK):
        x, y = (values[start : start + _BLOCK].astype(working, copy=False) for values in (a, b))
        distance = np.abs(x - y)
        if first.nonfinite or other.nonfinite:
            finite, equal = np.isfinite(x) & np.isfinite(y), (x == y) | (np.isnan(x) & np.isnan(y))
            distance = np.where(finite, distance, np.where(equal, 0, np.inf))
            x, y = np.where(finite, x, 0), np.where(finite, y, 0)
        size_x, size_y = np.abs(x), np.abs(y)
        tolerance = ABSOLUTE + RELATIVE * np.maximum(size_x, size_y)
        over += int(np.count_nonzero(distance > tolerance))
        signs_only = signs_only and bool((np.abs(size_x - size_y) <= tolerance).all())
        if distance.max() > largest:
            largest, place = float(distance.max()), start + int(distance.argmax())
        products += [np.einsum("i,i->", u, v) for u, v in ((x, y), (x, x), (y, y))]
    length = math.sqrt(products[1]) * math.sqrt(products[2])
    pairs = 2 if first.dtype.startswith("complex") else 1
    return Elementwise(
        over=over,
        largest=min(largest, np.finfo(float).max),
        index=[int(axis) for axis in np.unravel_index(place // pairs, first.shape)],
        values=(_words(a[place], first.dtype), _words(b[place], other.dtype)),
        cosine=max(-1, min(1, products[0] / length)) if 0 < length < math.inf else None,
        signs_only=signs_only and over > 0 and first.places == other.places,
        flips=_flips(name, first, a, b),
    )


def _holder(name: str, run: Summary, own: LoadedArm, other: LoadedArm) -> LoadedArm:
    """A variable that one arm left unchanged is stood in for by the other arm's record of its start."""
    theirs = other.evidence.tensors.get(name)
    return other if theirs and theirs.start and theirs.start[0] is run else own


def figures_key(a: LoadedArm, b: LoadedArm, against: str) -> str:
    return digests.of_data("figures", a.id, b.id, against == "same")


def figures(a: LoadedArm, b: LoadedArm, pairs: dict[str, tuple[Summary, Summary]], stored: Figures | None) -> Figures:
    """For each pair of runs that differ and have one shape. A thread has only two full tensors in memory at a time."""

    def is_wanted(first: Summary, other: Summary) -> bool:
        if first.digest == other.digest or not size_of(first):
            return False
        return not mismatch(first.model_copy(update={"places": other.places}), other, any_dtype=True)

    def figure(name: str) -> Elementwise | None:
        first, other = pairs[name]
        x, y = full_values(_holder(name, first, a, b), first), full_values(_holder(name, other, b, a), other)
        with np.errstate(all="ignore"):
            return None if x is None or y is None else compare(name, x, y, first, other)

    known = stored.tensors if stored else {}
    names = [name for name, runs in pairs.items() if name not in known and is_wanted(*runs)]
    sizes = [size_of(pairs[name][0]) for name in names]
    threads = min(cores(), _MOST_THREADS, _VALUES_AT_ONCE // max(sizes)) if sum(sizes) > _BLOCK * 32 else 1
    if threads > 1:
        with ThreadPoolExecutor(threads) as pool:
            found = list(pool.map(figure, names))
    else:
        found = [figure(name) for name in names]
    return Figures(tensors=known | {name: one for name, one in zip(names, found, strict=True) if one})
