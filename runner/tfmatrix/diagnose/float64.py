"""Measure each side's distance from the same step in float64."""

import math
from collections.abc import Mapping

import numpy as np

from tfmatrix.diagnose.experiments import Answer, Question
from tfmatrix.diagnose.sites import distance
from tfmatrix.diagnose.symptom import Symptom, finite_or_none
from tfmatrix.judge.tensors import Floats, TensorRuns
from tfmatrix.report.phrases import ratio
from tfmatrix.store.documents import Evidence
from tfmatrix.store.results import LoadedArm
from tfmatrix.worker.shared.messages import RunInFloat64
from tfmatrix.worker.shared.text_arrays import unpack

_WIDENED_DTYPES = {"float32", "complex64"}


def applies(question: Question) -> bool:
    if question.context.looks_closer:  # the distances from float64 would be those of the noise
        return False
    return question.has_comparable_steps and question.symptom.verdict != "round-off"


def find(question: Question) -> Answer:
    context = question.context
    wanted = _tensors_to_widen(question.symptom)
    if not wanted:
        return Answer()

    with context.executor.progress.doing("running a float64 twin"):
        evidence = context.run(question.sides.theirs, RunInFloat64(wanted)).evidence
    sketches = {name: unpack(packed) for name, packed in evidence.extra.get("sketches", {}).items()}
    if not sketches:
        return Answer(f"The case allows no float64 twin: {_why_not(evidence)}.")

    our_arm, their_arm = context.run_all(question.sides.both)
    ours = finite_or_none(_distance_from(sketches, our_arm))
    theirs = finite_or_none(_distance_from(sketches, their_arm))

    our_name, their_name = question.side_names
    narrow = evidence.extra["narrow"]  # the dtypes that parts of the step kept
    text = f"Against a float64 twin of {their_name}"
    if narrow:
        text += f" (with parts still in {narrow[0]})"
    text += f", {_in_words(our_name, ours)} and {_in_words(their_name, theirs)}."
    return Answer(text, {"float64": {"row": ours, "against": theirs, "tensors": len(sketches), "narrow": narrow}})


def _tensors_to_widen(symptom: Symptom) -> list[str]:
    names = []
    for name in sorted(symptom.names):
        ours, theirs = symptom.outcome.firsts[name]
        if ours.dtype in _WIDENED_DTYPES and theirs.dtype in _WIDENED_DTYPES:
            names.append(name)
    return names


def _why_not(evidence: Evidence) -> str:
    if evidence.exception:
        return f"it raises {evidence.exception}"
    return evidence.detail or "its outputs stay float32"


def _distance_from(sketches: Mapping[str, Floats], arm: LoadedArm) -> float:
    own = []
    for name in sketches:
        if name not in arm.evidence.tensors:
            return math.inf
        first_run = arm.evidence.tensors[name].runs[0]
        own.append(TensorRuns([], arm.values).sketch(first_run))
    return distance(np.concatenate(own), np.concatenate(list(sketches.values())))


def _in_words(side: str, off_by: float | None) -> str:
    if off_by is None:
        return f"{side} has NaN or infinity in other places"
    return f"{side} is off by {ratio(off_by)}"
