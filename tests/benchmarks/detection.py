"""How many gradient faults each rule catches, and how many clean steps it calls faulty.

Usage: detection.py [MODELS]. Each seed makes a small model and four cases: a clean one, and three in which one gradient
is off by 1e-2, 1e-3 or 1e-4 in the second mode only. A float64 twin of each model serves the third rule.
"""

import sys

import harness
import numpy as np
from tabulate import tabulate
from tfmatrix.judge.elementwise import full_values
from tfmatrix.store.results import open_results

ERRORS = (0, 1e-2, 1e-3, 1e-4)
KINDS = ("dense", "convolutional", "recurrent", "attention", "normalised")
MODEL = """
KIND, SEED, ERROR, DTYPE = {kind!r}, {seed}, {error}, {dtype!r}
rng = np.random.RandomState(SEED)
BATCH, LENGTH, WIDTH, HIDDEN = rng.randint(2, 33), rng.randint(3, 7), rng.randint(3, 13), rng.randint(4, 33)
ACTIVATION = [tf.nn.relu, tf.tanh, tf.nn.gelu, tf.nn.swish, tf.sigmoid][rng.randint(5)]
ENTROPY, SCALED, TARGET = rng.randint(2), rng.randint(2), "abcd"[rng.randint(4)]
SHAPES = {{
    "a": (3, WIDTH, HIDDEN) if KIND == "convolutional" else (WIDTH, HIDDEN),
    "b": (HIDDEN,),
    "c": (HIDDEN, HIDDEN),
    "d": (HIDDEN, 5),
}}
# Half of the faults scale the gradient; the others add a fixed pattern of that relative size.
PATTERN = rng.standard_normal(SHAPES[TARGET])
PATTERN /= np.linalg.norm(PATTERN)

def inputs():
    values = {{name: rng.standard_normal(shape) / np.prod(shape[:-1]) ** 0.5 for name, shape in SHAPES.items()}}
    values.update(x=rng.standard_normal((BATCH, LENGTH, WIDTH)), y=rng.dirichlet(np.ones(5), BATCH))
    return {{name: value.astype(np.float32) for name, value in values.items()}}

def network(x, a, b, c, d):
    h = ACTIVATION((tf.nn.conv1d(x, a, 1, "SAME") if KIND == "convolutional" else x @ a) + b)
    if KIND == "recurrent":
        state = h[:, 0]
        for time in range(1, LENGTH):
            state = tf.tanh(h[:, time] + state @ c)
        return state @ d
    if KIND == "attention":
        h += tf.nn.softmax(tf.matmul(h @ c, h, transpose_b=True) / HIDDEN**0.5) @ h
    elif KIND == "normalised":
        h = ACTIVATION(tf.nn.batch_normalization(h @ c, *tf.nn.moments(h @ c, [0, 1]), None, None, 1e-3))
    else:
        h = ACTIVATION(h @ c)
    return tf.reduce_mean(h, 1) @ d

def step(**given):
    x, y = (tf.cast(given[name], DTYPE) for name in "xy")
    weights = {{name: tf.cast(given[name], DTYPE) for name in SHAPES}}
    with tf.GradientTape() as tape:
        tape.watch(weights)
        z = network(x, **weights)
        loss = tf.reduce_mean(tf.nn.softmax_cross_entropy_with_logits(y, z) if ENTROPY else tf.square(z - y))
    grads = tape.gradient(loss, weights)
    if ERROR and not tf.executing_eagerly():
        grads[TARGET] += ERROR * (grads[TARGET] if SCALED else tf.norm(grads[TARGET]) * PATTERN.astype(DTYPE))
    return {{"loss": loss, "grads": grads}}
"""


def further_from_float64(results, case, twin, mode):
    """The rule "the error against float64 is at most twice eager's", for each tensor."""
    cell = results.manifest.baseline
    arms = [results.find(*key) for key in ((twin, cell, "eager"), (case, cell, "eager"), (case, cell, mode))]
    for name in arms[0].evidence.tensors:
        exact, eager, other = (full_values(arm, arm.evidence.tensors[name].runs[0]) for arm in arms)
        if np.linalg.norm(other - exact) > 2 * np.linalg.norm(eager - exact):
            return True
    return False


def measure(project, models):
    """For each rule and size of error, whether each step raised an alarm. Every fourth model runs under XLA."""
    entries, steps = [], []
    for seed in range(models):
        mode, twin = "xla" if seed % 4 == 3 else "graph", f"m{seed}_twin"
        for name, error, dtype in [
            (twin, 0, "float64"),
            *((f"m{seed}_{i}", e, "float32") for i, e in enumerate(ERRORS)),
        ]:
            project.case(name, MODEL.format(kind=KINDS[seed % len(KINDS)], seed=seed, error=error, dtype=dtype))
            entries.append(f'{{ case = "cases/{name}.py", modes = {["eager"] if name == twin else ["eager", mode]} }}')
            steps += [(name, twin, mode, error)] if name != twin else []
    project.matrix(cases=f"[{', '.join(entries)}]", axes="onednn = true")
    rows, alarms = {row["case"]: row for row in project.run(status=1).where(against="mode")}, {}
    with open_results(project.folder / "results") as results:
        for name, twin, mode, error in steps:
            assert rows[name]["tensors"], rows[name]["detail"]
            found = {
                "tfmatrix": rows[name]["fails"],
                "fixed tolerance": rows[name]["over_tolerance"] > 0,
                "twice eager's float64 error": further_from_float64(results, name, twin, mode),
            }
            for rule, alarm in found.items():
                alarms.setdefault(rule, {}).setdefault(error, []).append(alarm)
    return alarms


def main(models=100):
    with harness.project() as project:
        alarms = measure(project, models)
    rows = []
    for rule, by_error in alarms.items():
        caught = [sum(by_error[error]) for error in ERRORS[1:]]
        rows.append([rule, f"{sum(by_error[0])} of {models}", f"{sum(caught)} of {3 * models}", *caught])
    print(tabulate(rows, ["rule", "false alarms", "caught", "1e-2", "1e-3", "1e-4"]))
    print(harness.machine())
    own = alarms["tfmatrix"]
    return int(any(own[0]) or sum(sum(own[error]) for error in ERRORS[1:]) < 0.95 * 3 * models)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
