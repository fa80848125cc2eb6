"""Tell round-off from a fault: count the ReLU and max-pool decisions that flipped, pin them, and judge what is left."""

import math
from collections.abc import Sequence
from typing import Any

from tfmatrix.diagnose.experiments import Answer, Question, combined
from tfmatrix.diagnose.symptom import CLEAR_FALL, Symptom, failing, finite_or_none, size
from tfmatrix.judge import closer
from tfmatrix.judge.measures import measure
from tfmatrix.judge.pairs import Outcome
from tfmatrix.report.phrases import counted, listed, ratio, sentence
from tfmatrix.store.documents import PinnedSite

_NOUNS = {"relu": "ReLU unit", "pool": "max-pool window"}  # by the kind of decision


def applies(question: Question) -> bool:
    return question.has_comparable_steps and question.symptom.verdict == "amplified"


def find(question: Question) -> Answer:
    """Take a second look at both sides, pinned to the decisions of the second."""
    context = question.context
    symptom = question.symptom
    with context.executor.progress.doing("pinning the ReLU and max-pool decisions"):
        ours, theirs = context.with_looks(question.sides, *context.run_all(question.sides.both))

    why_not = closer.why_no_second_look(ours, theirs)
    if why_not:
        return Answer(sentence(f"The decisions could not be pinned: {why_not}"))

    sites = closer.pinning_of(ours).sites
    any_flipped = any(site.flipped for site in [*sites, *closer.pinning_of(theirs).sites])
    pinned = closer.judge_pinned(ours, theirs)
    before = size(closer.judge_controls(ours, theirs), symptom.noise_names(pinned))
    looked = closer.with_second_look(symptom.outcome, ours, theirs)

    doubt = closer.too_many_flips(ours) or closer.too_many_flips(theirs)
    if doubt and not failing(pinned):
        return combined([_counts(sites), Answer(sentence(f"Pinning shows nothing: {doubt}"), {"pinned": None})])

    visible = measure(looked, {}, []).smallest_visible_fault
    return combined([_counts(sites), conclude(symptom, pinned, before, any_flipped, visible)])


def _counts(sites: Sequence[PinnedSite]) -> Answer:
    flipped = dict.fromkeys(_NOUNS, 0)
    decisions = dict.fromkeys(_NOUNS, 0)
    first = None
    for site in sites:
        flipped[site.kind] += site.flipped
        decisions[site.kind] += site.decisions
        if site.flipped and first is None:
            first = site.layer or "the step's own code"

    shares = []
    for kind, noun in _NOUNS.items():
        if decisions[kind]:
            shares.append(f"{flipped[kind]:,} of {counted(decisions[kind], noun)}")

    text = f"{' and '.join(shares)} flipped"
    if first:
        text += f", the first in {first}"
    return Answer(f"{text}.", {"flipped": flipped, "decisions": decisions, "first_flip": first})


def conclude(symptom: Symptom, pinned: Outcome, before: float, any_flipped: bool, visible: float | None) -> Answer:
    """Say what pinning showed.

    `before` is the difference in the same graphs with the decisions left free. It does not count a tensor with a
    fault, and neither does the figure that it is compared with. `visible` is the blind spot that is left.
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
