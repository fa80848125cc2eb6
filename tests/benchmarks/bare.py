"""The least that the arms of one cell can cost: TensorFlow's own work, with nothing nudged, stored or compared.

Usage: bare.py CASE MODE... It imports once, forks for each mode in turn, and prints each phase's CPU seconds.
"""

import contextlib
import functools
import gc
import os
import runpy
import sys
import time


@contextlib.contextmanager
def phase(name):
    began = time.process_time()
    yield
    print(f"{name}: {time.process_time() - began}", flush=True)


def arm(case, mode):
    if mode == "graph-no-grappler":
        tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
    with phase("building the model"):
        step = functools.partial(case["step"], case["build"]())
        step = functools.partial(step if mode == "eager" else tf.function(step), **tensors(case))
    with phase("the first step, with tracing"):
        step()
    with phase("four more steps"):
        for _ in range(4):
            step()


def tensors(case):
    return {name: tf.constant(array) for name, array in case["inputs"]().items()}


gc.disable()
with phase("importing TensorFlow"):
    import tensorflow as tf

    tf.keras.layers.Layer  # noqa: B018 - Keras loads on first use
gc.freeze()  # as a worker does
gc.set_threshold(50_000, 20, 20)
gc.enable()
for mode in sys.argv[2:]:
    if not os.fork():
        arm(runpy.run_path(sys.argv[1]), mode)
        os._exit(0)
    assert os.wait()[1] == 0
os._exit(0)
