"""Sum up the tensors of one comparison in a few figures."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tfmatrix.judge.pairs import Outcome
from tfmatrix.judge.verdicts import Finding
from tfmatrix.store.documents import Elementwise


@dataclass(frozen=True)
class Measures:
    tensors: int = 0
    over_tolerance: int = 0
    share_over_tolerance: float | None = None  # of all elements; None without the full tensors
    worst: str | None = None
    difference: float | None = None  # relative L2, of all tensors together
    largest_difference: float | None = None
    largest_at: str | None = None
    worst_cosine: float | None = None
    worst_cosine_at: str | None = None
    top1_flipped: int | None = None
    top1_rows: int | None = None
    smallest_visible_fault: float | None = None  # in the typical tensor
    smallest_visible_fault_worst: float | None = None  # in the noisiest that is more than noise


def place(name: str, figures: Elementwise) -> str:
    return name + (f"[{', '.join(map(str, figures.index))}]" if figures.index else "")


def _visible(findings: Sequence[Finding]) -> tuple[float | None, float | None]:
    """A tensor whose true value is zero, such as the gradient of a bias before batch normalisation, is all noise."""
    measured = sorted(finding.visible for finding in findings if finding.scale)
    real = [visible for visible in measured if visible < 1] or measured
    if not real:
        return (0.0, 0.0) if findings else (None, None)
    return real[len(real) // 2], real[-1]


def measure(outcome: Outcome, figures: Mapping[str, Elementwise], failing: Sequence[Finding]) -> Measures:
    findings = outcome.findings
    differing = [finding for finding in findings if finding.verdict != "identical"]
    known = {f.name: figures[f.name] for f in differing if f.name in figures}
    unknown = [f for f in differing if f.name not in known and f.verdict != "round-off"]
    total, scale = sum(f.size for f in findings), math.hypot(*(f.scale for f in findings))
    largest = max(known, key=lambda name: known[name].largest, default=None)
    cosines = {name: figure.cosine for name, figure in known.items() if figure.cosine is not None}
    crooked = min(cosines, key=cosines.__getitem__, default=None)
    scores = {name: figure.flips for name, figure in known.items() if figure.flips is not None}
    if failing:
        worst = max(failing, key=lambda f: math.inf if f.difference is None else f.difference).name
    else:
        worst = largest or max(differing, key=lambda f: f.distance).name if differing else ""
    typical, noisiest = _visible(findings)
    return Measures(
        tensors=len(findings),
        over_tolerance=sum(figure.over > 0 for figure in known.values()) + len(unknown),
        share_over_tolerance=None if unknown or not total else sum(figure.over for figure in known.values()) / total,
        worst=worst or None,
        difference=math.hypot(*(f.distance for f in findings)) / scale if 0 < scale < math.inf else None,
        largest_difference=known[largest].largest if largest else None,
        largest_at=place(largest, known[largest]) if largest else None,
        worst_cosine=cosines[crooked] if crooked else None,
        worst_cosine_at=crooked,
        top1_flipped=sum(scores.values()) if scores else None,
        top1_rows=sum(math.prod(outcome.firsts[name][0].shape[:-1]) for name in scores) if scores else None,
        smallest_visible_fault=typical,
        smallest_visible_fault_worst=noisiest,
    )
