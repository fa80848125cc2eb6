"""How far two arms drift apart over a case's STEPS, beside how far a last-bit change takes one of them."""

import math
from dataclasses import dataclass

from tfmatrix.judge.rule import norms
from tfmatrix.store.documents import DriftPoint
from tfmatrix.store.results import LoadedArm


@dataclass(frozen=True)
class Curves:
    """Relative L2 distances of the trainable variables; None where they are no longer finite."""

    steps: list[int]
    between: list[float | None]
    last_bit: list[float | None]
    scalars: dict[str, tuple[float | None, float | None, float | None]]  # at the end: this arm, the other, the nudged
    nudged_side: int = 1  # the side that made the last-bit change


def _distance(a: LoadedArm, first: DriftPoint, b: LoadedArm, other: DriftPoint) -> float | None:
    x, y = a.values[slice(*first.sketch)], b.values[slice(*other.sketch)]
    if x.shape != y.shape:
        return None
    distance = float(norms(x - y)) / (float(max(norms(x), norms(y))) or 1)
    return distance if math.isfinite(distance) else None


def curves(a: LoadedArm, b: LoadedArm) -> Curves | None:
    ours, theirs = a.evidence.drift, b.evidence.drift
    if not ours or not theirs or ours.steps != theirs.steps:
        return None
    side, arm, drift = (1, b, theirs) if theirs.nudged else (0, a, ours)
    if not drift.nudged:
        return None
    ends = (ours.plain[-1].scalars, theirs.plain[-1].scalars, drift.nudged[-1].scalars)
    return Curves(
        ours.steps,
        [_distance(a, x, b, y) for x, y in zip(ours.plain, theirs.plain, strict=False)],
        [_distance(arm, x, arm, y) for x, y in zip(drift.nudged, drift.plain, strict=False)],
        {name: (value, ends[1].get(name), ends[2].get(name)) for name, value in ends[0].items()},
        side,
    )
