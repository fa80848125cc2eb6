"""Find the first layer whose output differs, and say how the difference grows with depth."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from tfmatrix.diagnose.experiments import Answer
from tfmatrix.diagnose.sites import Sites, distance, in_common, site_name
from tfmatrix.diagnose.symptom import finite_or_none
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


def describe(differences: Mapping[str, float], spared: bool = False) -> Answer:
    """Put a profile into words. `spared` says that some layers had to be left out."""
    names = list(differences)
    sizes = list(differences.values())
    entries = [{"layer": name, "difference": finite_or_none(value)} for name, value in differences.items()]
    data: dict[str, Any] = {"first_layer": None, "layers": entries}

    parts = []
    if spared:
        parts.append(
            "Reading every layer's output ends the difference, as when it stops a fusion; "
            f"it is still there when only the layers that nothing merges are read ({len(names)})."
        )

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
    if math.isfinite(sizes[first]):
        text += f", by {ratio(sizes[first])}"
    else:
        text += ", in its shape, NaNs or infinities"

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
