"""How far two arms drift apart over a case's STEPS, beside how far a last-bit change takes one of them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from tfmatrix.judge.pairs import OURS, THEIRS
from tfmatrix.judge.tensors import Floats, norms
from tfmatrix.store.documents import DriftPoint
from tfmatrix.store.results import LoadedArm


@dataclass(frozen=True)
class Curves:
    """Relative L2 distances of the trainable variables, step by step. They are None where they are not finite."""

    steps: list[int]
    between: list[float | None]
    last_bit: list[float | None]
    scalars: dict[str, tuple[float | None, float | None, float | None]]  # at the end: this arm, the other, the nudged
    nudged_side: int = THEIRS  # the side that made the last-bit change


def curves(a: LoadedArm, b: LoadedArm) -> Curves | None:
    """Return the curves, if both arms ran the same steps and one of them also followed a last-bit change."""
    ours = a.evidence.drift
    theirs = b.evidence.drift
    if not ours or not theirs or ours.steps != theirs.steps:
        return None

    if theirs.nudged:
        nudged_side = THEIRS
        nudged_end = theirs.nudged[-1]
        last_bit = _distances(b, theirs.nudged, b, theirs.plain)
    elif ours.nudged:
        nudged_side = OURS
        nudged_end = ours.nudged[-1]
        last_bit = _distances(a, ours.nudged, a, ours.plain)
    else:
        return None

    our_end = ours.plain[-1]
    their_end = theirs.plain[-1]
    scalars = {}
    for name, value in our_end.scalars.items():
        scalars[name] = (value, their_end.scalars.get(name), nudged_end.scalars.get(name))

    return Curves(
        steps=ours.steps,
        between=_distances(a, ours.plain, b, theirs.plain),
        last_bit=last_bit,
        scalars=scalars,
        nudged_side=nudged_side,
    )


def _distances(
    a: LoadedArm, points_of_a: Sequence[DriftPoint], b: LoadedArm, points_of_b: Sequence[DriftPoint]
) -> list[float | None]:
    distances = []
    for point_of_a, point_of_b in zip(points_of_a, points_of_b, strict=False):
        distances.append(_relative_distance(_sketch(a, point_of_a), _sketch(b, point_of_b)))
    return distances


def _sketch(arm: LoadedArm, point: DriftPoint) -> Floats:
    start, end = point.sketch
    return arm.values[start:end]


def _relative_distance(x: Floats, y: Floats) -> float | None:
    if x.shape != y.shape:
        return None

    scale = float(max(norms(x), norms(y))) or 1
    distance = float(norms(x - y)) / scale
    if not math.isfinite(distance):
        return None
    return distance
