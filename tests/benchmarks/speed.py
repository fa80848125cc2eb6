"""tfmatrix against doing it by hand. Environments and fixtures are made beforehand on both sides.

Usage: speed.py [ROUNDS]. Each round times every job once, in turn; the figures are medians of the rounds' ratios.
"""

import statistics
import subprocess
import sys
from pathlib import Path

import harness
import numpy as np
from tabulate import tabulate
from tfmatrix.plan.matrix import load

MODES = ("eager", "graph", "graph-no-grappler")
SMALL = """argmin_relu bias_before_batchnorm clip_boundary fft_complex fold_epsilon keras_batchnorm
    leaky_slope_above_one log_of_softmax mlp_step resize_scale softmax_grad_two_ways sparse_grad_plain"""


def arm_by_hand(project, case, onednn, mode):
    """Returns the file of its arrays."""
    environment = project.environment_variables() | {"TF_ENABLE_ONEDNN_OPTS": str(int(onednn))}
    out = project.folder / f"{case.name}-{onednn}-{mode}.npz"
    words = [Path(__file__).with_name("by_hand.py"), case.files[case.entry], mode, f"{case.name}.npz", out]
    subprocess.run([sys.executable, "-S", *words], cwd=project.folder, env=environment, check=True, capture_output=True)
    return out


def over_tolerance(first, other):
    with np.load(first) as a, np.load(other) as b:
        pairs = ((a[name], b[name]) for name in a)
        return sum(bool((abs(x - y) > 1e-5 + 1e-4 * np.maximum(abs(x), abs(y))).any()) for x, y in pairs)


def by_hand(project):
    matrix = load(project.folder / "matrix.toml")
    for case in matrix.cases:
        saved = [[arm_by_hand(project, case, cell.settings.onednn, mode) for mode in MODES] for cell in matrix.cells]
        pairs = [(cell[0], other) for cell in saved for other in cell[1:]]
        pairs += [pair for cell in saved[1:] for pair in zip(saved[0], cell, strict=True)]
        with np.errstate(all="ignore"):
            sum(over_tolerance(*pair) for pair in pairs)


def prepare(project, **options):
    project.matrix(top=f"modes = {list(MODES)}", **options)
    project.tfmatrix("freeze", "--out", "frozen")
    for case in load(project.folder / "matrix.toml").cases:
        arm_by_hand(project, case, True, "freeze")


def main(rounds=3):
    with harness.project() as large, harness.project() as small:
        prepare(large, cases='["resnet50"]', axes="onednn = [true, false]")
        small.copy_cases(*SMALL.split())
        prepare(small, axes="onednn = true")
        jobs = {
            "resnet50 by hand": lambda: by_hand(large),
            "resnet50, --fresh": lambda: large.tfmatrix("run", "--fresh"),
            "resnet50, nothing changed": lambda: large.tfmatrix("run"),
            "small cases by hand": lambda: by_hand(small),
            "twelve small cases, --fresh": lambda: small.tfmatrix("run", "--fresh", status=1),
            "--help": lambda: large.tfmatrix("--help"),
            "plan": lambda: large.tfmatrix("plan"),
        }
        if large.tfmatrix("build", "--backend", "docker", status=None).returncode == 0:
            jobs["resnet50, --fresh, in Docker"] = lambda: large.tfmatrix("run", "--fresh", "--backend", "docker")
        times = [{name: harness.timed(job) for name, job in jobs.items()} for _ in range(rounds)]
    baselines = {
        "resnet50, --fresh": "resnet50 by hand",
        "twelve small cases, --fresh": "small cases by hand",
        "resnet50, nothing changed": "resnet50 by hand",
        "resnet50, --fresh, in Docker": "resnet50, --fresh",
    }
    rows = []
    for name in jobs:
        against = baselines.get(name)
        ratio = against and statistics.median(round[against] / round[name] for round in times)
        rows.append((name, statistics.median(round[name] for round in times), ratio, against))
    print(tabulate(rows, ["work", "seconds", "times faster", "than"], floatfmt=".2f"))
    print(f"{rounds} rounds on {harness.machine()}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
