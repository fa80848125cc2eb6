"""The rule for one tensor: nudge the inputs, and round-off reshuffles while a fault stays. docs/verdicts.md has why."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tfmatrix.judge.verdicts import ORDER, Finding
from tfmatrix.store.documents import Summary, is_whole, size_of

# Results store evidence, and verdicts are recomputed whenever results are read. So the same results can get another
# verdict from another tfmatrix, and JSON reports state this number to show why. Raise it with any change to a clause,
# a constant or a term that could alter a verdict or a figure of a `Finding`.
RULE_VERSION = 1

Floats = NDArray[np.float64]

ABSOLUTE, RELATIVE = 1e-5, 1e-4
_EPS = {"float16": 2.0**-10, "bfloat16": 2.0**-7, "float32": 2.0**-23, "complex64": 2.0**-23}
_EPS |= dict.fromkeys(("float64", "complex128"), 2.0**-52)
_FLOOR, _FLOOR_16_BIT, _FLOOR_64_BIT = 5e-5, 2.0**-8, 1e-13
_FULL_NUDGE = 1024
_EARLIER, _LATER = np.triu_indices(4, 1)  # the six pairs of runs


@dataclass(frozen=True)
class TensorRuns:
    """One tensor of one arm: the unnudged run, then the nudged ones."""

    runs: Sequence[Summary]
    values: Floats

    def sketch(self, run: Summary, second: bool = False) -> Floats:
        start, end = (run.second if second and run.second else run.sketch) or (0, 0)
        return self.values[start:end]

    def stack(self, count: int, second: bool) -> Floats:
        rows = np.array([self.sketch(run, second) for run in self.runs[:count]])
        return np.nan_to_num(rows, nan=0, posinf=0, neginf=0) if any(r.nonfinite for r in self.runs) else rows


@dataclass(frozen=True)
class Terms:
    """What the rule needs to know of the case."""

    nudge: int = _FULL_NUDGE
    sixteen_bit: bool = False
    limit: float | None = None
    any_dtype: bool = False  # a reference, or a SAME pair, may be more precise than the step


def _eps(dtype: str) -> float:
    return _EPS.get(dtype, 0.25 if dtype.startswith("float8") else 0.0)


def norms(rows: Floats) -> Floats:
    """L2 norms along the last axis, which neither overflow nor underflow."""
    squares = np.einsum("...i,...i->...", rows, rows)
    largest = squares if rows.ndim == 1 else squares.max(initial=0)
    if 1e-200 < largest < 1e200:
        return np.sqrt(squares)
    unit = np.abs(rows).max(initial=0)
    if not unit > 0:  # all zeros, or a NaN
        return np.sqrt(squares)
    scaled = rows / unit
    return np.sqrt(np.einsum("...i,...i->...", scaled, scaled)) * unit


def _kind(run: Summary) -> str:
    return "None" if run.dtype == "none" else "absent" if run.dtype == "missing" else f"{run.dtype}{list(run.shape)}"


def mismatch(a: Summary, b: Summary, any_dtype: bool = False) -> str:
    """How two runs differ in what is compared exactly, if they do."""
    numbers = a.sketch is not None and b.sketch is not None and size_of(a) == size_of(b)
    if a.shape != b.shape or (a.dtype != b.dtype and not (any_dtype and numbers)):
        return f"is {_kind(a)} against {_kind(b)}"
    if a.places != b.places:
        return f"has NaN or infinity in other places ({a.nonfinite} against {b.nonfinite})"
    if a.dtype == "string" and a.digest != b.digest:
        return f"holds other strings ({a.preview} against {b.preview})"
    return ""


def _runs_in_common(a: TensorRuns, b: TensorRuns) -> int:
    """4 if the nudged runs can be used, else 1."""
    if len(a.runs) < 4 or len(b.runs) < 4:
        return 1
    steady = all(len({(run.dtype, run.shape) for run in side.runs}) == 1 for side in (a, b))
    return 4 if steady and all(x.places == y.places for x, y in zip(a.runs, b.runs, strict=False)) else 1


def _floor(eps: float, terms: Terms) -> float:
    """Round-off in constants, such as a position table, stays under a nudge too."""
    if not eps:
        return 0.0
    if terms.sixteen_bit:
        return max(_FLOOR_16_BIT, 8 * eps)
    return _FLOOR_64_BIT if eps < 2.0**-23 else max(_FLOOR, 8 * eps)


def _is_spike(differences: Floats, peak: float) -> bool:
    """A few values that are far off, among so many right ones that the norm hides them."""
    sizes = np.abs(differences)
    spike = float(sizes.min(axis=0).max())
    return spike > 1e-3 * peak + ABSOLUTE and spike > 20 * float(np.median(sizes[0]))


def _is_rescaled(a: Floats, b: Floats, eps: float) -> bool:
    """One side is the other times a constant, far more exactly than round-off could make it so."""
    if a.size < 16 or not (a.any() and b.any()):
        return False
    length_a, length_b = norms(a), norms(b)
    stretch = abs(length_a - length_b) / max(length_a, length_b)
    return bool(stretch > 4 * eps and norms(a / length_a - b / length_b) < stretch / 4)


def _measure(name: str, a: Floats, b: Floats, size: int, eps: float, peak: float, terms: Terms) -> Finding:
    """The rule itself, on the sketches of one view: a row for each run."""
    differences = a - b
    distances = norms(differences)
    distance, scale = float(distances[0]), float(max(norms(a[0]), norms(b[0])))
    if not math.isfinite(distance + scale):
        return Finding(name, "diverges", "differs, in values too large to measure", size)
    tolerance = ABSOLUTE * math.sqrt(size) + max(RELATIVE, 8 * eps) * scale if eps else 0.0
    unit, why, measured = scale or 1.0, "", {}
    coarse = terms.sixteen_bit or eps > 2.0**-23
    may_spike = bool(eps) and not coarse and size > a.shape[1]
    if len(a) == 1:
        tolerance = threshold = max(tolerance, 4 * _FLOOR_16_BIT * scale if terms.sixteen_bit and eps else 0)
        if distance > tolerance:
            why = "that is past the tolerance" if eps else "integers must be equal"
        elif may_spike and _is_spike(differences, peak):
            why = "a few of its values are far off"
    else:
        gap = float(distances.min())
        spreads = np.sort(norms(differences.take(_EARLIER, 0) - differences.take(_LATER, 0)))
        noise = float(spreads[-1 if size < 16 else 2])  # the third smallest ignores one lucky ReLU flip
        response = float(min(norms(a[1:] - a[0]).max(), norms(b[1:] - b[0]).max()))
        measured = {"gap": gap / unit, "noise": noise / unit, "response": response / unit}
        stays = max(8 * noise, _floor(eps, terms) * scale)
        too_large = max(tolerance, 4 * response) if terms.nudge == _FULL_NUDGE else math.inf
        threshold = min(stays, too_large)
        if gap > stays:
            why = "the difference stays when the inputs are nudged"
        elif gap > too_large:
            why = "that is too large for round-off, as when precision is lost"
        elif not terms.sixteen_bit and distance > max(tolerance, 0.02 * scale, 1000 * float(distances[1:].max())):
            why = "only at these exact inputs, as at a boundary"
        elif may_spike and gap > 8 * noise and _is_spike(differences, peak):
            why = "a few of its values are far off"
    if not why and eps > 2.0**-23 and all(_is_rescaled(x, y, eps) for x, y in zip(a, b, strict=True)):
        why = "one is the other times a constant"
    if not why and terms.limit is not None and distance > terms.limit * scale:
        why = f"that is past the case's limit of {terms.limit:g}"
    verdict = "diverges" if why else "amplified" if distance > tolerance else "round-off"
    visible = min(threshold / unit, terms.limit or math.inf)
    return Finding(name, verdict, why, size, scale, distance, distance / unit, visible=visible, **measured)  # type: ignore[arg-type]


def _is_off_by_one(a: TensorRuns, b: TensorRuns) -> bool:
    """An 8-bit value within round-off of a whole number may land on either side of it."""
    first, other = a.runs[0], b.runs[0]
    difference = a.sketch(first) - b.sketch(other)
    if is_whole(first):
        return bool(np.abs(difference).max() <= 1 and np.count_nonzero(difference) < 0.05 * difference.size)
    squares = float(difference @ difference)
    if first.dtype != other.dtype:
        return squares < 0.05 * size_of(first)
    # If every difference is one, their squares add up to the count of changed parities.
    odd = float(norms(a.sketch(first, True) - b.sketch(other, True))) ** 2
    return min(squares, odd) < 0.05 * size_of(first) and squares <= 1.4 * odd + (6 if odd else 0)


def judge_tensor(name: str, a: TensorRuns, b: TensorRuns, terms: Terms) -> Finding:
    first, other = a.runs[0], b.runs[0]
    if why := mismatch(first, other, terms.any_dtype):
        return Finding(name, "diverges", why, size_of(first))
    same_bits = (first.digest, first.dtype) == (other.digest, other.dtype)
    size, count = size_of(first), _runs_in_common(a, b)
    if first.sketch is None or size == 0:
        return Finding(name, "identical")
    eps, peak = max(_eps(first.dtype), _eps(other.dtype)), max(first.peak, other.peak)
    with np.errstate(all="ignore"):
        finding = _measure(name, a.stack(count, False), b.stack(count, False), size, eps, peak, terms)
        if same_bits:
            return dataclasses.replace(finding, verdict="identical", why="")
        if {first.dtype, other.dtype} & {"int8", "uint8"}:
            beyond_limit = terms.limit is not None and (finding.difference or 0) > terms.limit
            lenient = _is_off_by_one(a, b) and not beyond_limit
            return dataclasses.replace(finding, verdict="round-off", why="") if lenient else finding
        same_view = bool(_eps(first.dtype)) == bool(_eps(other.dtype))
        if same_view and (first.second or other.second) and finding.verdict != "diverges":
            unlimited = dataclasses.replace(terms, limit=None)
            second = _measure(name, a.stack(count, True), b.stack(count, True), size, eps, peak, unlimited)
            if ORDER.index(second.verdict) > ORDER.index(finding.verdict) and (eps or finding.distance == 0):
                return second if eps else dataclasses.replace(finding, verdict=second.verdict, why=second.why)
    if not eps and finding.distance == 0 and first.dtype == other.dtype:  # unequal integers whose sketches cancel
        return dataclasses.replace(finding, verdict="diverges", why="integers must be equal")
    return finding
