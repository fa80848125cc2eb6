"""Each side's distance from the same step in float64."""

import math
from collections.abc import Mapping

import numpy as np

from tfmatrix.diagnose.experiments import Answer, ExperimentContext, Sides
from tfmatrix.diagnose.layers import distance
from tfmatrix.diagnose.symptom import Symptom, number
from tfmatrix.judge.rule import Floats, TensorRuns
from tfmatrix.report.sentences import ratio
from tfmatrix.store.results import LoadedArm
from tfmatrix.worker.shared.messages import RunInFloat64
from tfmatrix.worker.shared.text_arrays import unpack


def _distance(arm: LoadedArm, twin: Mapping[str, Floats]) -> float:
    if not twin.keys() <= arm.evidence.tensors.keys():
        return math.inf
    own = [TensorRuns([], arm.values).sketch(arm.evidence.tensors[name].runs[0]) for name in twin]
    return distance(np.concatenate(own), np.concatenate(list(twin.values())))


def find(context: ExperimentContext, sides: Sides, symptom: Symptom, names: tuple[str, str]) -> Answer:
    arms = context.run_all([sides.ours, sides.theirs])
    firsts = symptom.outcome.firsts
    wanted = sorted(name for name in symptom.names if {run.dtype for run in firsts[name]} <= {"float32", "complex64"})
    if not wanted:
        return Answer()
    with context.executor.progress.doing("running a float64 twin"):
        evidence = context.run(sides.theirs, RunInFloat64(wanted)).evidence
    sketches = {name: unpack(packed) for name, packed in evidence.extra.get("sketches", {}).items()}
    if not sketches:
        reason = f"it raises {evidence.exception}" if evidence.exception else evidence.detail
        return Answer(f"The case allows no float64 twin: {reason or 'its outputs stay float32'}.")
    ours, theirs = (number(_distance(arm, sketches)) for arm in arms)
    narrow = evidence.extra["narrow"]
    text = (
        f"Against a float64 twin of {names[1]}{f' (with parts still in {narrow[0]})' if narrow else ''}, "
        + " and ".join(
            f"{name} is off by {ratio(value)}" if value is not None else f"{name} has NaN or infinity in other places"
            for name, value in zip(names, (ours, theirs), strict=True)
        )
    )
    return Answer(f"{text}.", {"float64": {"row": ours, "against": theirs, "tensors": len(sketches), "narrow": narrow}})
