"""Run a function of plain ops on the fixture's inputs. It is a candidate for the smallest graph that shows a fault."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np
import tensorflow as tf

from ..recording import arrays
from ..recording.recorder import Recorder
from ..server.job import Job
from ..shared import push, scheme
from ..shared.messages import Observation, Recording, RunOps
from ..tf.state import same_bits
from ..tf.variables import Inventory
from ..trial import start_runner
from . import arm


def _no_variables() -> Inventory:
    return Inventory({})


def run(job: Job, task: RunOps) -> Recording | Observation:
    runner = start_runner(job, follows_graphs=False)
    namespace: dict[str, Any] = {"np": np, "tf": tf}
    exec(task.code, namespace)

    def step(**tensors: Any) -> Any:
        return {str(index): output for index, output in enumerate(tf.nest.flatten(namespace["f"](**tensors)))}

    inputs = arrays.load_all(job, job.fixture.inputs)
    runner.prepare(tf.autograph.experimental.do_not_convert(step), True, inputs, _no_variables)

    if task.hands_back_values:
        outputs = runner.call(inputs, _no_variables)
        stored = {name: dataclasses.asdict(arrays.save(job, np.asarray(value))) for name, value in outputs.items()}
        return Observation({"values": stored})

    def nudged(number: int) -> dict[str, scheme.Array]:
        return push.nudge_inputs(inputs, number, job.fixture.nudge, pushed=())

    is_movable = any(not same_bits(value, inputs[name]) for name, value in nudged(1).items())
    recorder = Recorder(arm.keeping_sketches_only(job), job.scheme)
    for number in arm.runs_for(dataclasses.replace(job.fixture, movable=is_movable)):
        recorder.add(runner.call(nudged(number), _no_variables))
    return Recording(**recorder.finish())
