"""Run one arm: the fixture, the fixture again, and three nudges of it."""

from __future__ import annotations

from ..recording import arrays
from ..recording.recorder import Outputs, Recorder
from ..server.failure import CaseError
from ..server.job import Job
from ..shared import scheme
from ..shared.wire import Json
from ..tf import outputs, settings
from ..tf.variables import Inventory
from ..trial import Trial, comparable, load_case
from . import drift


def _numbers(movable: bool) -> list[int]:
    return [0, 0, *(scheme.NUDGES if movable else ())]


def _record_runs(trial: Trial, recorder: Recorder) -> tuple[list[int], list[set[str]]]:
    """Returns the nudges that ran, and the variables that each recorded."""
    fixture = trial.job.request["fixture"]
    done, recorded = [], []
    for number in _numbers(fixture["movable"]):
        try:
            returned = trial.run(number)
        except Exception as error:
            if number == 0:
                raise
            trial.job.note(f"the step raises {type(error).__name__} on nudged inputs, so the tolerance decides")
            break
        now, changed = trial.variables()
        changed |= now.keys() & set(fixture["changed"])
        recorder.add({**returned, **{f"variables/{n}": comparable(v) for n, v in now.items() if n in changed}})
        done.append(number)
        recorded.append(changed)
        del returned, now  # or the next run would need room for two sets of each
    return done, recorded


def record(trial: Trial) -> Json:
    """The evidence of a built trial."""
    recorder, fixture = Recorder(trial.job.keep), trial.job.request["fixture"]
    loaded = dict(trial.state.start) if trial.case.own_weights else {}
    numbers, recorded = _record_runs(trial, recorder)
    if not recorder.tensors:
        raise CaseError("the step returns nothing and changes no variable, so there is nothing to compare")
    # An update that rounds to nothing in another arm leaves it no record. The start stands in for that arm.
    for name in sorted(set().union(*recorded) - set(fixture["changed"])):
        tensor, start = recorder.tensors[f"variables/{name}"], trial.state.start[name]
        starts = [comparable(scheme.nudge(start, number, trial.units)) for number in numbers]
        tensor["start"] = [recorder.summarise(value, whole=number == 0) for number, value in zip(numbers, starts)]
        tensor["runs"] = [
            old if new["dtype"] == "missing" else new for new, old in zip(tensor["runs"], tensor["start"])
        ]
    for name, value in loaded.items():
        recorder.tensors[f"loaded/{name}"] = {"runs": [recorder.summarise(comparable(value), whole=True)] * 2}
    found = {"unmatched": trial.state.unmatched(), "same": trial.case.same}
    if trial.case.steps > 1:
        found["drift"] = drift.follow(trial, recorder)
    return {**found, **recorder.finish()}


def run_arm(job: Job) -> Json:
    trial = Trial(job, job.request["mode"])
    trial.build()
    return record(trial)


def run_reference(job: Job) -> Json:
    settings.apply(job.request, "eager")
    reference, fixture = load_case(job).reference, job.request["fixture"]
    if reference is None:
        return {"status": "unsupported", "detail": "the case has no reference()"}
    inputs = {name: arrays.load(job, stored) for name, stored in fixture["inputs"].items()}
    recorder = Recorder(job.keep)
    for number in _numbers(fixture["movable"]):
        nudged = {name: scheme.nudge(array, number, fixture["nudge"]).copy() for name, array in inputs.items()}
        try:
            leaves = outputs.flatten(reference(**nudged), Inventory({}))
        except Exception:
            if number == 0:
                raise
            break
        values: Outputs = {name: None if leaf is None else arrays.as_array(leaf) for name, leaf in leaves.items()}
        recorder.add(values)
    if not recorder.tensors:
        raise CaseError("reference() returns nothing")
    return recorder.finish()
