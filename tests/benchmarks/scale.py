"""Time and memory at a tenth of the work and at all of it: cells, cases and weights.

Usage: scale.py [cells] [cases] [weights]
"""

import os
import subprocess
import sys
import time

import harness
from support import BASELINE, CASES, NEW, OLD
from tabulate import tabulate
from tfmatrix.store.results import open_results

WIDE = """
def inputs():
    return {{"x": np.random.normal(size=(2, 1540)).astype(np.float32)}}
def build():
    layers = [tf.keras.layers.Dense(1540, "tanh") for _ in range({layers})]
    return tf.keras.Sequential([tf.keras.Input((1540,)), *layers])
def step(model, x):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(tf.square(model(x)))
    return {{"loss": loss, "grads": tape.gradient(loss, model.trainable_variables)}}
"""


def cells(project, times):
    """The default's three versions and three modes, on a small case."""
    project.copy_cases("mlp_step")
    extra = "".join(f"[[cell]]\ninter_threads = {count + 1}\n" for count in range(2 * times))
    axes = f"onednn = [true, false]\nthreads = {list(range(1, times + 1))}\n{extra}"
    project.matrix(f"[{BASELINE}, {OLD}, {NEW}]", top='modes = ["eager", "graph", "graph-no-grappler"]', axes=axes)
    return f"{8 * times} cells"


def cases(project, times):
    for number in range(50 * times):
        project.write(f"cases/case_{number}.py", (CASES / "mlp_step.py").read_text().replace("(17)", f"({number})"))
    project.matrix()
    return f"{50 * times} cases"


def weights(project, times):
    """Ten of these layers have as many weights as ResNet50, and their largest tensor is as large as its own."""
    project.case("wide", WIDE.format(layers=10 * times))
    project.matrix(axes="onednn = true")
    return f"{23.7 * times:.0f} M weights"


def measure(prepare, times):
    with harness.project() as project:
        work = prepare(project, times)
        project.tfmatrix("build")
        began, quiet = time.perf_counter(), subprocess.DEVNULL
        process = subprocess.Popen(
            [sys.executable, "-m", "tfmatrix", "run"], cwd=project.folder, env=project.env, stdout=quiet, stderr=quiet
        )
        controller, seconds = harness.peak_megabytes(process), time.perf_counter() - began
        assert process.returncode == os.EX_OK
        with open_results(project.folder / "results") as results:
            largest = max(results.load(arm).evidence.peak for arm in results.manifest.arms)
        return work, seconds, controller, largest / 1e6


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (cells, cases, weights)}
    rows = [measure(jobs[name], times) for name in sys.argv[1:] or jobs for times in (1, 10)]
    print(tabulate(rows, ["work", "seconds", "controller MB", "largest arm MB"], floatfmt=".0f"))
    print(harness.machine())
