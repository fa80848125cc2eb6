"""Find the first layer whose output differs, and say how the difference grows with depth."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from tfmatrix.diagnose.experiments import Answer
from tfmatrix.diagnose.sites import Sites, distance, in_common, site_name
from tfmatrix.diagnose.symptom import finite_or_none
from tfmatrix.judge.verdicts import Finding
from tfmatrix.judge.views import RELATIVE
from tfmatrix.report.phrases import counted, ratio
from tfmatrix.worker.shared.text_arrays import unpack

_LATER_LAYERS = 3  # that are named after the first that differs
_JUMP = 100  # times the largest difference of the layers before


def profile(ours: Sites, theirs: Sites) -> dict[str, float]:
    """Return the relative difference of each layer's output, in the order in which they ran."""
    differences = {}
    for site in in_common(ours, theirs):
        if ours[site]["digest"] == theirs[site]["digest"]:
            differences[site_name(site)] = 0.0
        else:
            differences[site_name(site)] = distance(unpack(ours[site]["sketch"]), unpack(theirs[site]["sketch"]))
    return differences


def size_of_finding(finding: Finding) -> float:
    if finding.difference is None:
        return 0.0 if finding.verdict == "identical" else math.inf
    return finding.difference


def first_diverging(findings: Mapping[str, Finding], spared: bool) -> Answer:
    """Name the first layer that diverges by the rule. `findings` are by the layer's name, in the order of the calls."""
    entries = [{"layer": name, "difference": finite_or_none(size_of_finding(each))} for name, each in findings.items()]
    first = next((name for name, finding in findings.items() if finding.verdict == "diverges"), None)
    data = {"first_layer": first, "jump_layer": None, "layers": entries}

    opening = f"{_fusion_stopped(len(findings))} " if spared else ""
    noun = "of these" if spared else "layer"
    if first is None and spared:
        return Answer(f"{opening}None of these has an output that diverges.", data)
    if first is None:
        layers = counted(len(findings), "layer")
        return Answer(
            f"No layer has an output that diverges ({layers}), so it arises outside their forward pass.", data
        )

    place = list(findings).index(first)
    text = f"{opening}The first {noun} whose output diverges is {first} ({place + 1} of {len(findings)})"
    text += _by(size_of_finding(findings[first]))
    if any(finding.verdict != "identical" for finding in list(findings.values())[:place]):
        text += "; those before it differ by no more than round-off"
        data["jump_layer"] = first
    return Answer(f"{text}.", data)


def _fusion_stopped(count: int) -> str:
    return (
        "Reading every layer's output ends the difference, as when it stops a fusion; "
        f"it is still there when only the layers that nothing merges are read ({count})."
    )


def _by(size: float) -> str:
    return f", by {ratio(size)}" if math.isfinite(size) else ", in its shape, NaNs or infinities"


def describe(differences: Mapping[str, float], spared: bool = False) -> Answer:
    """Say where round-off begins, and how it grows. `spared` says that some layers had to be left out."""
    names = list(differences)
    sizes = list(differences.values())
    entries = [{"layer": name, "difference": finite_or_none(value)} for name, value in differences.items()]
    data: dict[str, Any] = {"first_layer": None, "layers": entries}

    parts = []
    if spared:
        parts.append(_fusion_stopped(len(names)))

    first = _first_that_differs(sizes)
    if first is None:
        parts.append(_none_differs(len(names), spared))
        return Answer(" ".join(parts), data)

    parts.append(_growth(names, sizes, first, spared))
    data.update(first_layer=names[first], jump_layer=None)

    jump = _first_jump(sizes, first)
    if jump is not None:
        parts.append(f"It jumps from at most {ratio(max(sizes[:jump]))} to {_size_at(names[jump], sizes[jump])}.")
        data.update(jump_layer=names[jump])
    return Answer(" ".join(parts), data)


def _first_that_differs(sizes: Sequence[float]) -> int | None:
    for index, value in enumerate(sizes):
        if value != 0:
            return index
    return None


def _first_jump(sizes: Sequence[float], first: int) -> int | None:
    """Find the first later layer whose difference is past the tolerance, and far above all before it."""
    for index in range(first + 1, len(sizes)):
        if sizes[index] > max(RELATIVE, _JUMP * max(sizes[:index])):
            return index
    return None


def _none_differs(count: int, spared: bool) -> str:
    if spared:
        return "None of these has an output that differs."
    return f"No layer has an output that differs ({counted(count, 'layer')}), so it arises outside their forward pass."


def _growth(names: Sequence[str], sizes: Sequence[float], first: int, spared: bool) -> str:
    noun = "of these" if spared else "layer"
    text = f"The first {noun} whose output differs is {names[first]} ({first + 1} of {len(names)})"
    text += _by(sizes[first])

    later = [_size_at(names[index], sizes[index]) for index in _evenly_spaced(first, last=len(names) - 1)]
    if later:
        text += f"; further on it is {', '.join(later)}"
    return f"{text}."


def _evenly_spaced(first: int, last: int) -> list[int]:
    """Pick a few indices after `first`, up to and with `last`."""
    indices = set()
    for part in range(1, _LATER_LAYERS + 1):
        indices.add(first + round((last - first) * part / _LATER_LAYERS))
    return sorted(indices - {first})


def _size_at(layer: str, size: float) -> str:
    return f"{ratio(finite_or_none(size))} at {layer}"
