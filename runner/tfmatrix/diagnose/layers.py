"""Where? The first layer whose output differs, and how the difference grows with depth."""

import collections
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from tfmatrix.diagnose.experiments import Answer
from tfmatrix.diagnose.symptom import Symptom, number, size
from tfmatrix.judge.pairs import Outcome
from tfmatrix.judge.rule import RELATIVE, Floats, norms
from tfmatrix.report.sentences import counted, ratio
from tfmatrix.worker.shared.text_arrays import unpack

Sites = Mapping[str, dict[str, Any]]  # by `layer#count`, in the order in which they ran

_SPARED = (
    "Reading every layer's output ends the difference, as when it stops a fusion; "
    "it is still there when only the layers that nothing merges are read ({}). "
)


def _layer(site: str) -> str:
    return site.rpartition("#")[0]


def site_name(site: str) -> str:
    layer, _, count = site.rpartition("#")
    return (layer or "the step's own code") + (f" (call {count})" if count != "1" else "")


def in_common(ours: Sites, theirs: Sites) -> list[str]:
    """A layer in a loop or a branch shows more calls in eager mode than in a graph, and those cannot be paired."""
    a, b = (collections.Counter(map(_layer, sites)) for sites in (ours, theirs))
    return [
        site
        for site in ours
        if site in theirs
        and a[_layer(site)] == b[_layer(site)]
        and ours[site].get("shape") == theirs[site].get("shape")
    ]


def distance(a: Floats, b: Floats) -> float:
    """Relative L2, between two sketches. It is infinite if they are not finite in the same places."""
    if a.shape != b.shape or not np.array_equal(a[~np.isfinite(a)], b[~np.isfinite(b)], equal_nan=True):
        return math.inf
    if (np.isfinite(a) != np.isfinite(b)).any():
        return math.inf
    a, b = a[np.isfinite(a)], b[np.isfinite(b)]
    return float(norms(a - b) / (max(norms(a), norms(b)) or 1))


def profile(ours: Sites, theirs: Sites) -> dict[str, float]:
    return {
        site_name(site): 0.0
        if ours[site]["digest"] == theirs[site]["digest"]
        else distance(unpack(ours[site]["sketch"]), unpack(theirs[site]["sketch"]))
        for site in in_common(ours, theirs)
    }


def still_there(symptom: Symptom, watched: Outcome) -> bool:
    names = symptom.names & {finding.name for finding in watched.findings}
    return bool(names) and size(watched, names) >= min(size(symptom.outcome, names), 1) / 10


def describe(differences: Mapping[str, float], spared: bool = False) -> Answer:
    """`spared` says that some layers had to be left out."""
    names, sizes = list(differences), list(differences.values())
    first = next((index for index, value in enumerate(sizes) if value), None)
    data: dict[str, Any] = {
        "first_layer": None if first is None else names[first],
        "layers": [{"layer": name, "difference": number(value)} for name, value in differences.items()],
    }
    opening, noun = (_SPARED.format(len(names)), "of these") if spared else ("", "layer")
    if first is None:
        rest = "" if spared else f" ({counted(len(names), 'layer')}), so it arises outside their forward pass"
        return Answer(f"{opening}No{'ne' if spared else ''} {noun} has an output that differs{rest}.", data)

    def at(index: int) -> str:
        return f"{ratio(number(sizes[index]))} at {names[index]}"

    text = f"{opening}The first {noun} whose output differs is {names[first]} ({first + 1} of {len(names)})"
    text += f", by {ratio(sizes[first])}" if math.isfinite(sizes[first]) else ", in its shape, NaNs or infinities"
    later = sorted({first + round((len(names) - 1 - first) * part / 3) for part in (1, 2, 3)} - {first})
    text += f"; further on it is {', '.join(map(at, later))}." if later else "."
    jumps = [i for i in range(first + 1, len(sizes)) if sizes[i] > max(RELATIVE, 100 * max(sizes[:i]))]
    if jumps:
        text += f" It jumps from at most {ratio(max(sizes[: jumps[0]]))} to {at(jumps[0])}."
    return Answer(text, {**data, "jump_layer": names[jumps[0]] if jumps else None})
