"""Which switch? The Grappler passes that, turned off, end a row's symptom."""

import dataclasses
import functools
from collections.abc import Sequence

from tfmatrix.diagnose import search
from tfmatrix.diagnose.experiments import Answer, ExperimentContext, Setup, Sides
from tfmatrix.diagnose.symptom import Symptom, failing, number, size
from tfmatrix.judge.pairs import Outcome
from tfmatrix.judge.verdicts import AGREEING
from tfmatrix.report.sentences import listed, ratio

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
WITH_GRAPPLER = ("graph", "session")


def without(passes: Sequence[str], setup: Setup) -> Setup:
    return dataclasses.replace(setup, passes_off=tuple(passes)) if setup.mode in WITH_GRAPPLER else setup


def _without_grappler(setup: Setup) -> Setup:
    return dataclasses.replace(setup, mode="graph-no-grappler") if setup.mode == "graph" else without(PASSES, setup)


def workaround(passes: Sequence[str]) -> str:
    options = ", ".join(f'"{name}": False' for name in passes) or '"disable_meta_optimizer": True'
    return f"tf.config.optimizer.set_experimental_options({{{options}}})"


def _effect(symptom: Symptom, outcome: Outcome, control: Outcome) -> str:
    if symptom.verdict in AGREEING:
        names = symptom.names - failing(control)
        before, after, least = (ratio(size(each, names)) for each in (symptom.outcome, outcome, control))
        rest = f", though {listed(sorted(failing(control)))} then diverges" if failing(control) else ""
        return f"brings the difference from {before} down to {after} (with no Grappler at all: {least}{rest})"
    if left := symptom.names & failing(outcome):
        return f"ends the {symptom.noun} in {listed(sorted(symptom.names - left))}, but not in {listed(sorted(left))}"
    return f"ends the {symptom.noun} ({symptom.left_in(outcome)})"


def find(context: ExperimentContext, sides: Sides, symptom: Symptom) -> Answer:
    # Among so many tries, an unstable arm would repeat itself once by luck.
    if symptom.verdict == "unstable" or not {sides.ours.mode, sides.theirs.mode} & set(WITH_GRAPPLER):
        return Answer()
    control = context.judge(sides.each(_without_grappler))
    data = {"no_grappler": {"verdict": control.verdict, "difference": number(size(control, symptom.names))}}
    if not symptom.eased_by(control):
        return Answer(f"Turning Grappler off does not end the {symptom.noun} ({symptom.left_in(control)}).", data)

    @functools.cache
    def attempt(passes: tuple[str, ...]) -> Outcome:
        with context.executor.progress.doing(
            f"trying without {passes[0] if len(passes) == 1 else f'{len(passes)} passes'}"
        ):
            return context.judge(sides.each(functools.partial(without, passes)))

    found = search.smallest(PASSES, lambda passes: symptom.ended_by(attempt(passes), control))
    if found:
        what = f"Grappler's {' and '.join(found)}" + (" together" if found[1:] else "")
        text = f"Turning off {what} {_effect(symptom, attempt(found), control)}."
    else:
        text = f"Turning Grappler off {_effect(symptom, control, control)}, but no set of its passes' switches does."
    return Answer(text, {**data, "passes": list(found), "workaround": workaround(found)}, explains=True)
