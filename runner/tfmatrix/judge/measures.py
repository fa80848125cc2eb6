"""Sum up the tensors of one comparison in a few figures."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter

from tfmatrix.judge.pairs import OURS, Outcome
from tfmatrix.judge.verdicts import Finding
from tfmatrix.store.documents import Elementwise


@dataclass(frozen=True)
class Measures:
    """The figures of one comparison. JSON and CSV reports give these fields under their names."""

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
    """Name the element that differs most, as in `logits[3, 7]`."""
    if not figures.index:
        return name
    index = ", ".join(map(str, figures.index))
    return f"{name}[{index}]"


def measure(outcome: Outcome, figures: Mapping[str, Elementwise], failing: Sequence[Finding]) -> Measures:
    findings = outcome.findings
    differing = [finding for finding in findings if finding.verdict != "identical"]

    about_draws = {layer.name for layer in outcome.unlike_draws}  # these findings are of no tensor

    known = {}
    over_without_figures = 0
    for finding in differing:
        if finding.name in figures:
            known[finding.name] = figures[finding.name]
        elif finding.verdict != "round-off" and finding.name not in about_draws:
            over_without_figures += 1

    elements_over = [figure.over for figure in known.values() if figure.over > 0]
    elements = sum(finding.size for finding in findings)
    share_over_tolerance = None
    if elements and not over_without_figures:
        share_over_tolerance = sum(elements_over) / elements

    largest = max(known, key=lambda name: known[name].largest, default=None)
    largest_difference = largest_at = None
    if largest:
        largest_difference = known[largest].largest
        largest_at = place(largest, known[largest])

    worst_cosine_at = _least_aligned(known)
    worst_cosine = None
    if worst_cosine_at:
        worst_cosine = known[worst_cosine_at].cosine

    flips = _flips(outcome, known)
    visible = _visible_faults(findings)
    return Measures(
        tensors=len(findings) - len(about_draws),
        over_tolerance=len(elements_over) + over_without_figures,
        share_over_tolerance=share_over_tolerance,
        worst=_worst(failing, differing, largest) or None,
        difference=_overall_difference(findings),
        largest_difference=largest_difference,
        largest_at=largest_at,
        worst_cosine=worst_cosine,
        worst_cosine_at=worst_cosine_at,
        top1_flipped=flips.flipped,
        top1_rows=flips.rows,
        smallest_visible_fault=visible.typical,
        smallest_visible_fault_worst=visible.noisiest,
    )


def _worst(failing: Sequence[Finding], differing: Sequence[Finding], largest: str | None) -> str | None:
    """Name the tensor to look at first. `largest` is the one with the largest difference in one element."""
    if failing:
        return max(failing, key=_severity).name
    if largest:
        return largest
    if differing:
        return max(differing, key=attrgetter("distance")).name
    return None


def _severity(finding: Finding) -> float:
    if finding.difference is None:  # the two differ in kind
        return math.inf
    return finding.difference


def _overall_difference(findings: Sequence[Finding]) -> float | None:
    scales = [finding.scale for finding in findings]
    distances = [finding.distance for finding in findings]
    scale = math.hypot(*scales)
    if 0 < scale < math.inf:
        return math.hypot(*distances) / scale
    return None


def _least_aligned(known: Mapping[str, Elementwise]) -> str | None:
    """Name the tensor with the lowest cosine."""
    cosines = {}
    for name, figure in known.items():
        if figure.cosine is not None:
            cosines[name] = figure.cosine
    return min(cosines, key=cosines.__getitem__, default=None)


@dataclass(frozen=True)
class _Flips:
    flipped: int | None = None
    rows: int | None = None


def _flips(outcome: Outcome, known: Mapping[str, Elementwise]) -> _Flips:
    """Count the rows of all class scores, and those of them whose top class moved."""
    flipped = []
    rows = []
    for name, figure in known.items():
        if figure.flips is not None:
            shape = outcome.firsts[name][OURS].shape
            flipped.append(figure.flips)
            rows.append(math.prod(shape[:-1]))

    if not rows:
        return _Flips()
    return _Flips(flipped=sum(flipped), rows=sum(rows))


@dataclass(frozen=True)
class _VisibleFaults:
    typical: float | None = None
    noisiest: float | None = None


def _visible_faults(findings: Sequence[Finding]) -> _VisibleFaults:
    if not findings:
        return _VisibleFaults()

    measured = [finding for finding in findings if finding.scale]
    if not measured:
        return _VisibleFaults(typical=0.0, noisiest=0.0)

    # A tensor whose true value is zero, such as the gradient of a bias before batch normalisation, is all noise.
    more_than_noise = [finding for finding in measured if not finding.is_all_noise]
    visible = sorted(finding.visible for finding in more_than_noise or measured)
    return _VisibleFaults(typical=visible[len(visible) // 2], noisiest=visible[-1])
