"""Run a case's reference() on the inputs that an arm gets."""

from __future__ import annotations

from ..loaders.case import load_case
from ..recording import arrays
from ..recording.recorder import Outputs, Recorder
from ..server.failure import CaseError, Unsupported
from ..server.job import Job
from ..shared import push
from ..shared.messages import Recording, RunReference
from ..tf import outputs, randomness, settings
from ..tf.variables import Inventory
from .arm import runs_for


def run(job: Job, task: RunReference) -> Recording:
    settings.execute_eagerly()
    settings.apply_axes(job.request.settings)
    facts = job.case.facts
    if facts and not facts.wrap:  # its import may work in eager mode alone
        settings.run_functions_eagerly()

    randomness.seed()
    reference = load_case(job).reference
    if reference is None:
        raise Unsupported("the case has no reference()")

    inputs = arrays.load_all(job, job.fixture.inputs)
    recorder = Recorder(job.keep, job.scheme)
    for nudge in runs_for(job.fixture):
        moved = push.nudge_inputs(inputs, nudge, job.fixture.nudge, job.fixture.pushed)
        nudged = {name: array.copy() for name, array in moved.items()}  # since a reference may work in place
        try:
            leaves = outputs.flatten(reference(**nudged), Inventory({}))
        except Exception:
            if nudge == 0:
                raise
            break  # it does not take nudged inputs, so the tolerance decides

        values: Outputs = {}
        for name, leaf in leaves.items():
            values[name] = None if leaf is None else arrays.as_array(leaf)
        recorder.add(values)

    if not recorder.tensors:
        raise CaseError("reference() returns nothing")
    return Recording(**recorder.finish())
