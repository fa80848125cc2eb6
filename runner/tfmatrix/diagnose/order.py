"""Notice outputs that are right, and merely in another order."""

import numpy as np

from tfmatrix.diagnose.experiments import Answer, Question
from tfmatrix.judge import elementwise, pairs
from tfmatrix.judge.rule import judge_tensor
from tfmatrix.judge.tensors import TensorRuns, eps_of
from tfmatrix.judge.views import RELATIVE
from tfmatrix.report.phrases import listed
from tfmatrix.store.results import LoadedArm

_MOST_OUTPUTS = 200  # each is compared with every other


def applies(question: Question) -> bool:
    if not question.has_comparable_steps or question.symptom.verdict != "diverges":
        return False
    return len(question.symptom.names) <= _MOST_OUTPUTS


def find(question: Question) -> Answer:
    ours, theirs = question.context.run_all(question.sides.both)
    failing = sorted(question.symptom.names)
    if not all(name in arm.evidence.tensors for name in failing for arm in (ours, theirs)):
        return Answer()

    our_name, their_name = question.side_names
    partners = _partners(failing, ours, theirs)
    if partners:
        moves = [f"{name} has the values of {partner}" for name, partner in partners.items()]
        text = f"The outputs are merely in another order. Beside {their_name}, in {our_name} {listed(moves)}."
        return Answer(text, {"reordered": partners}, explains=True)

    if all(_has_the_same_values(name, ours, theirs) for name in failing):
        text = f"The values of {listed(failing)} are the same on both sides, and merely in another order."
        return Answer(text, {"reordered": {name: name for name in failing}}, explains=True)
    return Answer()


def _partners(failing: list[str], ours: LoadedArm, theirs: LoadedArm) -> dict[str, str]:
    """Pair each failing output with one of the other side's that agrees with it. It is empty unless all have one."""

    def runs(arm: LoadedArm, name: str) -> TensorRuns:
        first, _, *nudged = arm.evidence.tensors[name].runs
        return TensorRuns([first, *nudged], arm.values)

    terms = pairs.terms_of(ours)
    free = list(failing)
    partners = {}
    for name in failing:
        for other in free:
            if judge_tensor(name, runs(ours, name), runs(theirs, other), terms).verdict != "diverges":
                partners[name] = other
                free.remove(other)
                break
        else:
            return {}
    return partners


def _has_the_same_values(name: str, ours: LoadedArm, theirs: LoadedArm) -> bool:
    runs = [arm.evidence.tensors[name].runs[0] for arm in (ours, theirs)]
    one, other = map(elementwise.full_values, (ours, theirs), runs)
    if one is None or other is None or one.size != other.size:
        return False
    if np.allclose(one, other, rtol=10 * RELATIVE, atol=0, equal_nan=True):  # a small fault, with nothing out of place
        return False
    tolerance = RELATIVE if eps_of(runs[0].dtype) else 0
    return np.allclose(np.sort(one), np.sort(other), rtol=tolerance, atol=0, equal_nan=True)
