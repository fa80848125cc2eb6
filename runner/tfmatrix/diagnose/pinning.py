"""Round-off or fault? Count the ReLU and max-pool decisions that flipped, pin them, and judge what is left."""

import json
from dataclasses import dataclass

import numpy as np

from tfmatrix.diagnose.bench import Answer, Bench, Sides
from tfmatrix.diagnose.layers import Sites, in_common, site_name
from tfmatrix.diagnose.symptom import Symptom, failing, number, size
from tfmatrix.judge.measures import measure
from tfmatrix.judge.pairs import Outcome, judge_pair
from tfmatrix.report.sentences import counted, listed, ratio
from tfmatrix.worker.packing import unpack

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
        a, b = unpack(dict(ours[site])), unpack(dict(theirs[site]))
        found.append(Flips(site, ours[site]["kind"], int(np.count_nonzero(a != b)), a.size))
    return found


def _counts(flips: list[Flips]) -> Answer:
    flipped = {kind: sum(each.flipped for each in flips if each.kind == kind) for kind in _UNITS}
    units = {kind: sum(each.units for each in flips if each.kind == kind) for kind in _UNITS}
    first = next((site_name(each.site) for each in flips if each.flipped), None)
    text = " and ".join(f"{flipped[k]:,} of {counted(units[k], noun)}" for k, noun in _UNITS.items() if units[k])
    text += f" flipped, the first in {first}." if first else " flipped."
    return Answer(text, {"flipped": flipped, "decisions": units, "first_flip": first})


def conclude(symptom: Symptom, watched: Outcome, pinned: Outcome, any_flipped: bool) -> Answer:
    """`watched` is the same step with its decisions left free."""
    faults = sorted(failing(pinned), key=lambda name: -size(pinned, [name]))
    names = symptom.names.difference(faults)
    before, after = size(watched, names), size(pinned, names)
    visible = measure(pinned, {}, []).smallest_visible_fault
    data = {
        "verdict": pinned.verdict,
        "before": number(before),
        "after": number(after),
        "smallest_visible_fault": visible,
    }
    falls = any_flipped and after < before / 10
    text = ""
    if number(before) is not None and number(after) is not None:
        factor = f" ({before / after:,.0f}-fold)" if falls and after else ""
        text = f"With the decisions pinned, the difference {'falls' if falls else 'goes'} "
        text += f"from {ratio(before)} to {ratio(after)}{factor}"
    if faults:
        sizes = listed([f"{name} differs by {ratio(number(size(pinned, [name])))}" for name in faults])
        text = f"{text}, but" if text else "With the decisions pinned,"
        text += f" {sizes}, and that stays under a nudge: a fault, which the round-off had hidden."
    else:
        text += f", and what is left is no fault, though one under {ratio(visible)} could hide in it."
        text += (
            " So this is round-off, magnified by the flips." if falls else " Flips do not account for the difference."
        )
    return Answer(text, {"pinned": data, "faults": faults}, explains=falls or bool(faults))


def find(bench: Bench, sides: Sides, symptom: Symptom, watched: Outcome, ours: Sites, theirs: Sites) -> Answer:
    flips = count_flips(ours, theirs)
    if not flips:
        return Answer("There is no ReLU or max-pool decision within reach to pin.")
    counts = _counts(flips)
    pins = bench.lab.cache.put_blob(json.dumps({each.site: theirs[each.site] for each in flips}).encode())
    with bench.lab.progress.doing("pinning the ReLU and max-pool decisions"):
        a, b = bench.run_all([sides.ours, sides.theirs], "pin", blobs=[pins])
    pinned = judge_pair(a, b)
    if (
        not pinned.findings
        or pinned.verdict == "unstable"
        or a.evidence.extra["unpinned"]
        or b.evidence.extra["unpinned"]
    ):
        reason = pinned.reason or "the step does not do the same on every run"
        return Answer(f"{counts.text} They could not be pinned: {reason}.", counts.data)
    answer = conclude(symptom, watched, pinned, any(each.flipped for each in flips))
    return Answer(f"{counts.text} {answer.text}", counts.data | answer.data, answer.explains)
