"""tfmatrix against doing it by hand. Environments and fixtures are made beforehand on both sides.

Usage: speed.py [ROUNDS] [--only run|check]. Each round times every job once, in turn; the figures are medians of the
rounds' ratios. For `check`, only the environments are made beforehand.
"""

import argparse
import collections
import functools
import shutil
import statistics
import subprocess
import sys
from pathlib import Path

import harness
import numpy as np
from support import NEW, OLD, ROOT
from tabulate import tabulate
from tfmatrix.execution.worker_pool import variables_for
from tfmatrix.plan.matrix import load

MODES = ("eager", "graph", "graph-no-grappler")
SMALL = """argmin_relu bias_before_batchnorm clip_boundary fft_complex fold_epsilon keras_batchnorm
    leaky_slope_above_one log_of_softmax mlp_step resize_scale softmax_grad_two_ways sparse_grad_plain"""
MOST_TIMES_FOR_CHECK = 3
LARGE_BY_HAND = "resnet50 by hand"
LARGE = "resnet50, --fresh"
UNCHANGED = "resnet50, nothing changed"
IN_DOCKER = "resnet50, --fresh, in Docker"
ALONE = "resnet50, TensorFlow alone"
SMALL_BY_HAND = "small cases by hand"
ALL_SMALL = "twelve small cases, --fresh"
# Each has its words, the job whose time is divided, the job that it is divided by, and its target.
RATIOS = [
    ("resnet50, time over TensorFlow alone", LARGE, ALONE, "at most 1.1"),
    ("resnet50, times faster than by hand", LARGE_BY_HAND, LARGE, "at least 1.7"),
    ("small cases, times faster than by hand", SMALL_BY_HAND, ALL_SMALL, "at least 25"),
    ("nothing changed, times faster", LARGE_BY_HAND, UNCHANGED, "at least 100"),
    ("Docker, time over venv", IN_DOCKER, LARGE, "at most 1.1"),
]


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
        saved = [[arm_by_hand(project, case, cell.axes["onednn"], mode) for mode in MODES] for cell in matrix.cells]
        pairs = [(cell[0], other) for cell in saved for other in cell[1:]]
        pairs += [pair for cell in saved[1:] for pair in zip(saved[0], cell, strict=True)]
        with np.errstate(all="ignore"):
            sum(over_tolerance(*pair) for pair in pairs)


def bare(project):
    """The cells side by side, under a worker's variables. Returns the CPU seconds of each phase."""
    matrix, phases = load(project.folder / "matrix.toml"), collections.Counter()
    (case,) = matrix.cases
    command = [sys.executable, "-S", Path(__file__).with_name("bare.py"), case.files[case.entry], *MODES]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    cells = [variables_for(cell) | project.environment_variables() for cell in matrix.cells]
    for process in [subprocess.Popen(command, env=variables, **pipes) for variables in cells]:
        for line in process.communicate()[0].splitlines():
            name, seconds = line.split(": ")
            phases[name] += float(seconds)
        assert process.returncode == 0
    return phases


def prepare(project, **options):
    project.matrix(top=f"modes = {list(MODES)}", **options)
    project.tfmatrix("freeze", "--out", "frozen")
    for case in load(project.folder / "matrix.toml").cases:
        arm_by_hand(project, case, True, "freeze")


def print_times(times):
    rows = []
    for name in times[0]:
        wall, cpu = (statistics.median(round[name][kind] for round in times) for kind in (0, 1))
        rows.append((name, wall, None if name == IN_DOCKER else cpu))
    print(tabulate(rows, ["work", "seconds", "CPU"], floatfmt=".2f"), end="\n\n")


def print_ratios(times):
    rows = []
    for words, above, below, target in RATIOS:
        if above not in times[0]:
            rows.append((words, "not run", "", target))
            continue
        ratios = [round[above][0] / round[below][0] for round in times]
        rows.append((words, f"{statistics.median(ratios):.2f}", f"{min(ratios):.2f} to {max(ratios):.2f}", target))
    print(tabulate(rows, ["ratio", "median", "range", "target"], disable_numparse=True), end="\n\n")


def time_runs(rounds):
    with harness.project() as large, harness.project() as small:
        prepare(large, cases='["resnet50"]', axes="onednn = [true, false]")
        small.copy_cases(*SMALL.split())
        prepare(small, axes="onednn = true")
        profiles = []
        jobs = {
            LARGE_BY_HAND: lambda: by_hand(large),
            LARGE: lambda: large.tfmatrix("run", "--fresh"),
            UNCHANGED: lambda: large.tfmatrix("run"),
            IN_DOCKER: lambda: large.tfmatrix("run", "--fresh", "--backend", "docker"),
            ALONE: lambda: profiles.append(bare(large)),
            SMALL_BY_HAND: lambda: by_hand(small),
            ALL_SMALL: lambda: small.tfmatrix("run", "--fresh", status=1),
            "--help": lambda: large.tfmatrix("--help"),
            "plan": lambda: large.tfmatrix("plan"),
        }
        if large.tfmatrix("build", "--backend", "docker", status=None).returncode:
            del jobs[IN_DOCKER]
        times = [{name: harness.timed(job) for name, job in jobs.items()} for _ in range(rounds)]
    print_ratios(times)
    print_times(times)
    phases = [(name, statistics.median(profile[name] for profile in profiles)) for name in profiles[0]]
    print(tabulate(phases, ["TensorFlow alone", "CPU"], floatfmt=".1f"))


def script_by_hand(project, environments):
    for variables in environments:
        command = [sys.executable, "-B", "-S", "gan.py"]
        subprocess.run(command, cwd=project.folder, env=variables, check=True, capture_output=True)


def built_environments(versions):
    """Returns the variables that give a plain Python each version."""
    found = []
    with harness.project() as project:
        for version in versions:
            project.matrix(version, cases='["resnet50"]')
            project.tfmatrix("build")
            site = Path(project.environment_variables()["PYTHONPATH"])
            found.append({"PYTHONPATH": str(site.resolve())})  # the project's link to it does not stay
    return found


def time_check(rounds):
    """Returns how many times as long a first check of gan.py takes as running it once on each version."""
    environments = built_environments([OLD, NEW])
    words = ["check", "--old", OLD.strip('"'), "--new", NEW.strip('"'), "gan.py"]

    rows = []
    for _ in range(rounds):
        with harness.project() as project:  # whose cache is empty
            shutil.copy(ROOT / "tests/scripts/gan.py", project.folder)
            hand, hand_cpu = harness.timed(functools.partial(script_by_hand, project, environments))
            check, check_cpu = harness.timed(functools.partial(project.tfmatrix, *words))
        rows.append([hand, hand_cpu, check, check_cpu, check / hand])

    ratio = statistics.median(row[-1] for row in rows)
    print(tabulate(rows, ["gan.py by hand", "CPU", "check", "CPU", "times as long"], floatfmt=".2f"))
    print(f"check takes {ratio:.2f} times as long, and may take {MOST_TIMES_FOR_CHECK}.\n")
    return ratio


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rounds", type=int, nargs="?", default=3)
    parser.add_argument("--only", choices=["run", "check"])
    options = parser.parse_args()

    is_too_slow = False
    if options.only != "run":
        is_too_slow = time_check(options.rounds) > MOST_TIMES_FOR_CHECK
    if options.only != "check":
        time_runs(options.rounds)
    print(f"\n{options.rounds} rounds on {harness.machine()}")
    return int(is_too_slow)


if __name__ == "__main__":
    sys.exit(main())
