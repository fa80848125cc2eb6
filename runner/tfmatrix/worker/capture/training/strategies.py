"""Run a step that was written for several devices on one, where its variables and its batch are plain."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from ...server.job import Job

_STRATEGIES = ("MirroredStrategy", "MultiWorkerMirroredStrategy", "OneDeviceStrategy", "CentralStorageStrategy")


def use_one_device(job: Job) -> None:
    """Have the script get TensorFlow's default strategy, whichever it asks for."""
    default = tf.distribute.get_strategy()

    class OneDevice:
        def __new__(cls, *_: Any, **__: Any) -> Any:
            job.note("the step ran on one device, without the script's distribution strategy")
            return default

    for module in (tf.distribute, tf.distribute.experimental):
        for name in _STRATEGIES:
            if hasattr(module, name):
                setattr(module, name, OneDevice)
