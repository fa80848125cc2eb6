"""Tell round-off from a fault: count the ReLU and max-pool decisions that flipped, pin them, and judge what is left."""

import json
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfmatrix.diagnose.experiments import Answer, Question, combined
from tfmatrix.diagnose.sites import Sites, distance, in_common, site_name
from tfmatrix.diagnose.symptom import CLEAR_FALL, Symptom, failing, finite_or_none, size
from tfmatrix.judge.measures import measure
from tfmatrix.judge.pairs import Outcome, judge_pair
from tfmatrix.judge.tensors import Floats
from tfmatrix.report.phrases import counted, listed, ratio, sentence
from tfmatrix.worker.shared.messages import Pin
from tfmatrix.worker.shared.text_arrays import unpack

_NOUNS = {"relu": "ReLU unit", "pool": "max-pool window"}  # by the kind of decision


@dataclass(frozen=True, kw_only=True)
class Flips:
    """How many of one site's decisions the two sides took differently."""

    site: str
    kind: str
    flipped: int
    decisions: int


def find(question: Question, ours: Sites, theirs: Sites, survives: bool) -> Answer:
    """Pin both sides to the decisions in `theirs`.

    `survives` says that the difference was still there when the decisions were read, so that their count holds.
    """
    flips = count_flips(ours, theirs)
    if not flips:
        return Answer("There is no ReLU or max-pool decision within reach to pin.")

    decisions = {each.site: theirs[each.site] for each in flips}
    pinned = _pin(question, decisions, any_flipped=any(each.flipped for each in flips))
    if not survives:
        return pinned
    return combined([_counts(flips), pinned])


def count_flips(ours: Sites, theirs: Sites) -> list[Flips]:
    found = []
    for site in in_common(ours, theirs):
        differs = unpack(ours[site]) != unpack(theirs[site])
        flipped = int(np.count_nonzero(differs))
        found.append(Flips(site=site, kind=ours[site]["kind"], flipped=flipped, decisions=differs.size))
    return found


def _counts(flips: Sequence[Flips]) -> Answer:
    flipped = dict.fromkeys(_NOUNS, 0)
    decisions = dict.fromkeys(_NOUNS, 0)
    first = None
    for each in flips:
        flipped[each.kind] += each.flipped
        decisions[each.kind] += each.decisions
        if each.flipped and first is None:
            first = site_name(each.site)

    shares = []
    for kind, noun in _NOUNS.items():
        if decisions[kind]:
            shares.append(f"{flipped[kind]:,} of {counted(decisions[kind], noun)}")

    text = f"{' and '.join(shares)} flipped"
    if first:
        text += f", the first in {first}"
    return Answer(f"{text}.", {"flipped": flipped, "decisions": decisions, "first_flip": first})


def _pin(question: Question, decisions: Sites, any_flipped: bool) -> Answer:
    context = question.context
    symptom = question.symptom

    blob = context.executor.cache.put_blob(json.dumps(decisions).encode())
    with context.executor.progress.doing("pinning the ReLU and max-pool decisions"):
        our_arm, their_arm = context.run_all(question.sides.both, Pin(blob, sorted(symptom.names)))
    pinned = judge_pair(our_arm, their_arm)

    ours = our_arm.evidence.extra
    theirs = their_arm.evidence.extra
    if not pinned.findings or pinned.verdict == "unstable" or ours["unpinned"] or theirs["unpinned"]:
        reason = pinned.reason or "the step does not do the same on every run"
        return Answer(sentence(f"The decisions could not be pinned: {reason}"))

    before = _free_difference(ours["free"], theirs["free"], symptom.noise_names(pinned))
    return conclude(symptom, pinned, before, any_flipped)


def _free_difference(ours: Sites, theirs: Sites, names: Collection[str]) -> float:
    """Return the difference of these tensors in the control run, in which the pins hold nothing."""
    shared = sorted(ours.keys() & theirs.keys() & set(names))
    return distance(_joined(ours, shared), _joined(theirs, shared))


def _joined(sketches: Sites, names: Sequence[str]) -> Floats:
    parts = [unpack(sketches[name]) for name in names]
    return np.concatenate([np.zeros(0), *parts])  # there may be no parts


def conclude(symptom: Symptom, pinned: Outcome, before: float, any_flipped: bool) -> Answer:
    """Say what pinning showed.

    `before` is the difference in the same graphs with the decisions left free. It does not count a tensor with a
    fault, and neither does the figure that it is compared with.
    """
    faults = sorted(failing(pinned), key=lambda name: -size(pinned, [name]))
    names = symptom.noise_names(pinned)
    after = size(pinned, names)

    survives = math.isfinite(after) and before >= size(symptom.outcome, names) / CLEAR_FALL
    if not survives:
        if faults:
            text = f"With the decisions pinned, {_faults_in_words(pinned, faults)}"
        else:
            text = "Pinning shows nothing: its extra ops alone end the difference, as when they stop a fusion."
        return Answer(text, {"pinned": None, "faults": faults}, explains=bool(faults))

    falls = any_flipped and after < before / CLEAR_FALL
    visible = measure(pinned, {}, []).smallest_visible_fault
    parts = [f"With the decisions pinned, the difference {_change_in_words(before, after, falls)}."]
    if faults:
        parts.append(f"But {_faults_in_words(pinned, faults)}")
    else:
        parts.append(f"What is left shows no fault, though one under {ratio(visible)} could hide in it.")
        parts.append("So this is round-off, magnified by the flips." if falls else "Flips do not account for it.")

    figures: dict[str, Any] = {
        "verdict": pinned.verdict,
        "before": finite_or_none(before),
        "after": finite_or_none(after),
        "smallest_visible_fault": visible,
    }
    return Answer(" ".join(parts), {"pinned": figures, "faults": faults}, explains=falls or bool(faults))


def _change_in_words(before: float, after: float, falls: bool) -> str:
    span = f"from {ratio(before)} to {ratio(after)}"
    if not falls:
        return f"goes {span}"
    if after == 0:
        return f"falls {span}"
    return f"falls {span} ({before / after:,.0f}-fold)"


def _faults_in_words(pinned: Outcome, faults: Sequence[str]) -> str:
    sizes = []
    for name in faults:
        sizes.append(f"{name} differs by {ratio(finite_or_none(size(pinned, [name])))}")
    return f"{listed(sizes)}, and a nudge does not reshuffle that: a fault, which round-off had hidden."
