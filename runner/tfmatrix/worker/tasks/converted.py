"""Do a task in a mode that only infers. A converted arm records the forward pass in TensorFlow too."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from ..converting import inference
from ..converting.sides import Converted, InTensorFlow, NamedForward, Side
from ..recording.recorder import Outputs, Recorder
from ..server.failure import Unsupported
from ..server.job import Job
from ..shared import names, scheme
from ..shared.messages import Observation, Recording, RunArm, ShowTensors, Task, Watch
from ..tf.state import same_bits
from ..tf.taps import Taps
from ..trial import Trial
from . import arm, show

_MOST_NAMES = 6


def _forward_of(job: Job, taps: Taps | None = None) -> NamedForward:
    trial = Trial(job)
    trial.build()
    notes_on_case = list(job.notes)
    found = inference.take(trial)
    job.notes[:] = [*notes_on_case, found.coverage]  # what running the whole step has added is not about inference
    return NamedForward(trial, found, taps)


def _runs_of(side: Side, nudges: Sequence[int], job: Job) -> list[Outputs]:
    runs = []
    for nudge in nudges:
        try:
            runs.append(side.run(nudge))
        except Exception as error:
            if nudge == 0:
                raise
            job.note(f"the forward pass raises {type(error).__name__} on nudged inputs, so the tolerance decides")
            break
    return runs


def _recorded(job: Job, runs: Sequence[Outputs], wanted: Sequence[str]) -> Recording:
    recorder = Recorder(job.keep, job.scheme)
    for outputs in runs:
        recorder.add({name: outputs[name] for name in wanted if name in outputs})
    return Recording(**recorder.finish())


def _are_equal(one: Outputs, other: Outputs) -> bool:
    pairs = zip(one.values(), other.values())
    return all(ours is not None and theirs is not None and same_bits(ours, theirs) for ours, theirs in pairs)


def _keeps_state(converted: Converted, runs: Sequence[Outputs]) -> bool:
    """Say whether the second call differs from the first, while the first call of another copy does not."""
    if _are_equal(runs[0], runs[1]):
        return False
    converted.load_afresh()
    return _are_equal(runs[0], converted.run(0))


def _note_order(job: Job, converted: Converted) -> None:
    listed = converted.listed_names()
    if listed != converted.output_names:
        shown = ", ".join(listed[:_MOST_NAMES]) + (", …" if len(listed) > _MOST_NAMES else "")
        job.note(
            f"{converted.runtime_class.title} lists the outputs in another order than the model ({shown}); "
            "they were matched by name, and your code must do so too"
        )


def _record_both_sides(job: Job, forward: NamedForward) -> Recording:
    assert job.mode.counterpart
    nudges = (*arm.UNNUDGED_RUNS, *scheme.NUDGES)
    in_tensorflow = _runs_of(InTensorFlow(forward, job.mode.counterpart), nudges, job)
    converted = Converted(forward, job.mode)
    in_runtime = _runs_of(converted, nudges[: len(in_tensorflow)], job)
    _note_order(job, converted)

    keeps_state = _keeps_state(converted, in_runtime)

    # Op by op, the layers inside a loop are within reach too.
    wanted = [name for name in in_tensorflow[0] if name in converted.output_names or not names.is_layer_output(name)]
    counterpart = _recorded(job, in_tensorflow[: len(in_runtime)], wanted)
    return dataclasses.replace(
        _recorded(job, in_runtime, converted.output_names),
        unmatched=forward.trial.unmatched(),
        counterpart={**vars(counterpart), "status": "ok"},
        runtime_keeps_state=keeps_state,
    )


def _watch(job: Job, task: Watch) -> Recording:
    taps = Taps(task.sparing)
    recording = _record_both_sides(job, _forward_of(job, taps))
    return dataclasses.replace(recording, extra={"layers": {site: {} for site in taps.outputs}})


def _show(job: Job, task: ShowTensors) -> Observation:
    forward = _forward_of(job)
    side = Converted(forward, job.mode) if job.mode.counterpart else InTensorFlow(forward, job.mode)
    return Observation({"runs": [show.stored(job, side.run(nudge), task.names) for nudge in arm.UNNUDGED_RUNS]})


def run(job: Job, task: Task) -> Recording | Observation:
    if isinstance(task, RunArm):
        return _record_both_sides(job, _forward_of(job))
    if isinstance(task, Watch):
        return _watch(job, task)
    if isinstance(task, ShowTensors):
        return _show(job, task)
    raise Unsupported("this cannot be done with a converted model")
