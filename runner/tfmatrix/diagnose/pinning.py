"""Round-off or fault? Count the ReLU and max-pool decisions that flipped, pin them, and judge what is left."""

import json
import math
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from tfmatrix.diagnose.experiments import Answer, ExperimentContext, Sides
from tfmatrix.diagnose.layers import Sites, distance, in_common, site_name
from tfmatrix.diagnose.symptom import Symptom, failing, number, size
from tfmatrix.judge.measures import measure
from tfmatrix.judge.pairs import Outcome, judge_pair
from tfmatrix.report.sentences import counted, listed, ratio, sentence
from tfmatrix.worker.shared.messages import Pin
from tfmatrix.worker.shared.text_arrays import unpack

_UNITS = {"relu": "ReLU unit", "pool": "max-pool window"}


@dataclass(frozen=True)
class Flips:
    site: str
    kind: str
    flipped: int
    units: int


def count_flips(ours: Sites, theirs: Sites) -> list[Flips]:
    found = []
    for site in in_common(ours, theirs):
        a, b = unpack(ours[site]), unpack(theirs[site])
        found.append(Flips(site, ours[site]["kind"], int(np.count_nonzero(a != b)), a.size))
    return found


def _counts(flips: list[Flips]) -> Answer:
    flipped = {kind: sum(each.flipped for each in flips if each.kind == kind) for kind in _UNITS}
    units = {kind: sum(each.units for each in flips if each.kind == kind) for kind in _UNITS}
    first = next((site_name(each.site) for each in flips if each.flipped), None)
    text = " and ".join(f"{flipped[k]:,} of {counted(units[k], noun)}" for k, noun in _UNITS.items() if units[k])
    text += f" flipped, the first in {first}." if first else " flipped."
    return Answer(text, {"flipped": flipped, "decisions": units, "first_flip": first})


def _free_difference(ours: Sites, theirs: Sites, names: Collection[str]) -> float:
    both = sorted(ours.keys() & theirs.keys() & set(names))
    a, b = (np.concatenate([np.zeros(0), *(unpack(side[name]) for name in both)]) for side in (ours, theirs))
    return distance(a, b)


def conclude(symptom: Symptom, pinned: Outcome, before: float, any_flipped: bool) -> Answer:
    """`before` is the difference in the same graphs with the decisions left free. Neither figure counts a fault."""
    faults = sorted(failing(pinned), key=lambda name: -size(pinned, [name]))
    names = symptom.names.difference(faults)
    after, visible = size(pinned, names), measure(pinned, {}, []).smallest_visible_fault
    survives = math.isfinite(after) and before >= size(symptom.outcome, names) / 10
    falls = survives and any_flipped and after < before / 10
    parts = []
    if survives:
        factor = f" ({before / after:,.0f}-fold)" if falls and after else ""
        change = f"{'falls' if falls else 'goes'} from {ratio(before)} to {ratio(after)}{factor}"
        parts.append(f"With the decisions pinned, the difference {change}.")
    if faults:
        sizes = listed([f"{name} differs by {ratio(number(size(pinned, [name])))}" for name in faults])
        opening = "But" if survives else "With the decisions pinned,"
        parts.append(f"{opening} {sizes}, and a nudge does not reshuffle that: a fault, which round-off had hidden.")
    elif survives:
        parts.append(f"What is left shows no fault, though one under {ratio(visible)} could hide in it.")
        parts.append("So this is round-off, magnified by the flips." if falls else "Flips do not account for it.")
    else:
        parts.append("Pinning shows nothing: its extra ops alone end the difference, as when they stop a fusion.")
    figures = {"before": number(before), "after": number(after), "smallest_visible_fault": visible}
    data = {"pinned": {"verdict": pinned.verdict, **figures} if survives else None, "faults": faults}
    return Answer(" ".join(parts), data, explains=falls or bool(faults))


def find(
    context: ExperimentContext, sides: Sides, symptom: Symptom, ours: Sites, theirs: Sites, survives: bool
) -> Answer:
    """`survives` says that the difference was still there when the decisions were read, so that their count holds."""
    flips = count_flips(ours, theirs)
    if not flips:
        return Answer("There is no ReLU or max-pool decision within reach to pin.")
    counts = _counts(flips) if survives else Answer()
    pins = context.executor.cache.put_blob(json.dumps({each.site: theirs[each.site] for each in flips}).encode())
    with context.executor.progress.doing("pinning the ReLU and max-pool decisions"):
        a, b = context.run_all([sides.ours, sides.theirs], Pin(pins, sorted(symptom.names)))
    pinned, extras = judge_pair(a, b), (a.evidence.extra, b.evidence.extra)
    if not pinned.findings or pinned.verdict == "unstable" or any(extra["unpinned"] for extra in extras):
        reason = pinned.reason or "the step does not do the same on every run"
        return Answer(sentence(f"{counts.text} The decisions could not be pinned: {reason}".strip()), counts.data)
    before = _free_difference(extras[0]["free"], extras[1]["free"], symptom.names - failing(pinned))
    answer = conclude(symptom, pinned, before, any(each.flipped for each in flips))
    return Answer(f"{counts.text} {answer.text}".strip(), counts.data | answer.data, answer.explains)
