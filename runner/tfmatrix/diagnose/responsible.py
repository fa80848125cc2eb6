"""Tell whether TensorFlow or Keras is responsible for a change between two releases."""

import dataclasses
from dataclasses import dataclass

from tfmatrix.diagnose.context import ExperimentContext, Setup
from tfmatrix.diagnose.experiments import Answer
from tfmatrix.diagnose.followed import Followed
from tfmatrix.diagnose.tried import NO_ANSWER, Tried, try_release
from tfmatrix.plan import kinds
from tfmatrix.plan.axes import LEGACY
from tfmatrix.plan.cells import Cell
from tfmatrix.plan.versions import release
from tfmatrix.report.phrases import sentence
from tfmatrix.worker.shared.messages import FindKerasUse

_FIRST_WITH_KERAS_3 = (2, 16)  # also the first TensorFlow that runs with a Keras other than its own

# The values of `responsible` in the JSON.
_TENSORFLOW = "tensorflow"
_KERAS = "keras"
_BOTH = "both"


@dataclass(frozen=True)
class Crossing:
    """One release's TensorFlow with the other's Keras."""

    tensorflow_of: Tried
    keras: str  # a value of the `keras` axis

    @property
    def cell(self) -> Cell:
        cell = self.tensorflow_of.cell
        return dataclasses.replace(cell, environment=dataclasses.replace(cell.environment, keras=self.keras))


@dataclass(frozen=True)
class _Blame:
    text: str
    responsible: str | None


def find(context: ExperimentContext, followed: Followed, old: Tried, new: Tried) -> Answer:
    blame = _blame(context, followed, old, new)
    data = {"keras": {"last_old": old.keras, "first_new": new.keras}, "responsible": blame.responsible}
    return Answer(blame.text, data)


def _blame(context: ExperimentContext, followed: Followed, old: Tried, new: Tried) -> _Blame:
    if not old.keras and not new.keras:
        return _Blame("", _TENSORFLOW)
    if old.keras == new.keras:
        return _Blame(f"Both have Keras {old.keras}.", _TENSORFLOW)

    opening = f"Keras changed too, from {old.keras or 'the built-in one'} to {new.keras}"
    if not may_use_keras(context, old.cell):
        return _Blame(f"{opening}, but the case does not use it.", _TENSORFLOW)

    reason = "these releases each run only with their own"
    for crossing in crossings(old, new):
        try:
            crossed = try_release(context, crossing.cell, followed.modes)
            followed.is_old(crossed.arms)  # raises Unclear if it fails in a way of its own
        except NO_ANSWER as failure:
            reason = str(failure)
            continue

        finding = _read_crossing(followed, crossing, crossed, old, new)
        return _Blame(f"{opening}. {finding.text}", finding.responsible)
    return _Blame(sentence(f"{opening}, and the two could not be told apart: {reason}"), responsible=None)


def _read_crossing(followed: Followed, crossing: Crossing, crossed: Tried, old: Tried, new: Tried) -> _Blame:
    """Blame the library that the crossing shares with the release that it behaves like."""
    text = f"TensorFlow {crossing.tensorflow_of.version} with Keras {crossed.keras} behaves like"
    for end in (old, new):
        if not followed.alike(crossed.arms, end.arms):
            continue
        if end is crossing.tensorflow_of:
            return _Blame(f"{text} {end.version}, so TensorFlow is responsible.", _TENSORFLOW)
        return _Blame(f"{text} {end.version}, so Keras is responsible.", _KERAS)
    return _Blame(f"{text} neither, so both have a part in it.", _BOTH)


def may_use_keras(context: ExperimentContext, cell: Cell) -> bool:
    """Say whether Keras may have a part in the case. Only a whole run that does not touch it rules that out."""
    case = context.case
    if not kinds.KINDS[case.kind].is_source or cell.environment.packages:
        return True

    try:
        evidence = context.run(Setup(cell, case.modes[0]), FindKerasUse()).evidence
    except NO_ANSWER:
        return True
    finally:
        context.executor.workers.release(cell)
    return evidence.status != "ok" or bool(evidence.extra["uses_keras"])


def crossings(old: Tried, new: Tried) -> list[Crossing]:
    """List the crossings that can exist, in the order in which to try them."""
    if release(old.version) >= _FIRST_WITH_KERAS_3:
        if old.cell.environment.keras == LEGACY:
            return []
        return [Crossing(new, old.keras), Crossing(old, new.keras)]

    if release(new.version) >= _FIRST_WITH_KERAS_3 and release(new.keras) >= (3, 0):
        return [Crossing(new, LEGACY)]
    return []
