"""Find the Grappler passes that, turned off, end a row's symptom."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

from tfmatrix.diagnose import search
from tfmatrix.diagnose.context import Setup
from tfmatrix.diagnose.experiments import Answer, Question
from tfmatrix.diagnose.symptom import Symptom, failing, finite_or_none, size
from tfmatrix.judge.pairs import Outcome
from tfmatrix.judge.verdicts import AGREEING
from tfmatrix.report.phrases import listed, ratio

# Those that are on by default and have a switch, the likeliest first.
PASSES = (
    "arithmetic_optimization",
    "remapping",
    "constant_folding",
    "layout_optimizer",
    "shape_optimization",
    "dependency_optimization",
    "loop_optimization",
    "function_optimization",
    "implementation_selector",
)


def applies(question: Question) -> bool:
    if question.symptom.verdict == "unstable":  # among so many tries, such an arm would repeat itself once by luck
        return False
    return question.sides.ours.has_passes or question.sides.theirs.has_passes


def find(question: Question) -> Answer:
    symptom = question.symptom

    control = question.context.judge(question.sides.each(_without_grappler))
    difference = finite_or_none(size(control, symptom.names))
    data: dict[str, Any] = {"no_grappler": {"verdict": control.verdict, "difference": difference}}
    if not symptom.eased_by(control):
        return Answer(f"Turning Grappler off does not end the {symptom.noun} ({symptom.left_in(control)}).", data)

    outcome_without = functools.cache(functools.partial(_judge_without, question))

    def ends(passes: tuple[str, ...]) -> bool:
        return symptom.ended_by(outcome_without(passes), control)

    found = search.smallest(PASSES, ends)
    if found:
        text = f"Turning off {_in_words(found)} {_effect(symptom, outcome_without(found), control)}."
    else:
        text = f"Turning Grappler off {_effect(symptom, control, control)}, but no set of its passes' switches does."

    data.update(passes=list(found), workaround=workaround(found))
    return Answer(text, data, explains=True)


def without(passes: Sequence[str], setup: Setup) -> Setup:
    """Turn these passes off in an arm, if its mode has passes."""
    if not setup.has_passes:
        return setup
    return dataclasses.replace(setup, passes_off=tuple(passes))


def _without_grappler(setup: Setup) -> Setup:
    mode = setup.known_mode
    if mode and mode.without_grappler:
        return dataclasses.replace(setup, mode=mode.without_grappler.name)
    return without(PASSES, setup)


def _judge_without(question: Question, passes: tuple[str, ...]) -> Outcome:
    what = passes[0] if len(passes) == 1 else f"{len(passes)} passes"
    with question.context.executor.progress.doing(f"trying without {what}"):
        return question.context.judge(question.sides.each(functools.partial(without, passes)))


def workaround(passes: Sequence[str]) -> str:
    """Write the line that turns these passes off in a user's program, or all of Grappler if there are none."""
    if passes:
        options = ", ".join(f'"{name}": False' for name in passes)
    else:
        options = '"disable_meta_optimizer": True'
    return f"tf.config.optimizer.set_experimental_options({{{options}}})"


def _in_words(passes: Sequence[str]) -> str:
    text = f"Grappler's {' and '.join(passes)}"
    if len(passes) > 1:
        text += " together"
    return text


def _effect(symptom: Symptom, outcome: Outcome, control: Outcome) -> str:
    """Say what a switch did to the symptom, as the rest of a sentence that begins with the switch."""
    if symptom.verdict in AGREEING:
        return _effect_on_noise(symptom, outcome, control)

    left = symptom.names & failing(outcome)
    if left:
        return f"ends the {symptom.noun} in {listed(sorted(symptom.names - left))}, but not in {listed(sorted(left))}"
    return f"ends the {symptom.noun} ({symptom.left_in(outcome)})"


def _effect_on_noise(symptom: Symptom, outcome: Outcome, control: Outcome) -> str:
    names = symptom.noise_names(control)
    before = ratio(size(symptom.outcome, names))
    after = ratio(size(outcome, names))

    remark = f"with no Grappler at all: {ratio(size(control, names))}"
    if failing(control):
        remark += f", though {listed(sorted(failing(control)))} then diverges"
    return f"brings the difference from {before} down to {after} ({remark})"
