"""One arm, as the first report's writer ran it: a fresh interpreter, saved weights in, saved arrays out.

Usage: by_hand.py CASE MODE START OUT, where the mode `freeze` writes START.
"""

import functools
import runpy
import sys

import numpy as np
import tensorflow as tf

path, mode, start, out = sys.argv[1:]
if mode == "graph-no-grappler":
    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
tf.keras.utils.set_random_seed(42)
case = runpy.run_path(path)
model = case["build"]() if "build" in case else None
if mode == "freeze":
    np.savez(start, *(model.get_weights() if model else ()), **case["inputs"]())
    sys.exit()
saved = dict(np.load(start))
weights = [saved.pop(name) for name in list(saved) if name.startswith("arr_")]
if model:
    model.set_weights(weights)
step = functools.partial(case["step"], *([model] if model else []))
returned = (step if mode == "eager" else tf.function(step))(**{name: tf.constant(x) for name, x in saved.items()})
np.savez(out, *(tf.convert_to_tensor(value).numpy() for value in tf.nest.flatten(returned)))
