"""Whether the controller keeps a large cluster busy, and in how much memory.

Usage: cluster.py [WORKERS] [CASES]. Each case has 80 arms of one second: 20 cells, in 4 modes. The controller is the
real one, on the stub backend. Its workers are simulated by one other process, since two cores cannot run hundreds.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import harness
from support import NEW, OLD, StubProject, wait_for

LEAST_BUSY = 0.9
MOST_MEGABYTES = 500
AXES = """
onednn = [true, false]
threads = [1, 2, 4, 8, 16]
host = "hpc"

[hosts.hpc]
slurm = {{}}
workers = {workers}
"""


def run(project, workers, cases):
    """Returns the controller's seconds and megabytes, and what the simulation saw."""
    for number in range(cases):
        project.case(f"case{number}", f"def step():\n    return {number}\n")
    modes = 'modes = ["eager", "graph", "graph-no-grappler", "xla"]'
    project.matrix(f"[{OLD}, {NEW}]", top=modes, axes=AXES.format(workers=workers))

    address = project.folder.parent / "socket"
    project.env["STUB_SIMULATION"] = str(address)
    command = [sys.executable, "-m", "stub_backend.simulation", address]
    with subprocess.Popen(command, env=project.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as simulation:
        wait_for(address.exists)
        began = time.monotonic()
        command = [sys.executable, "-m", "stub_backend", "run"]
        controller = subprocess.Popen(command, cwd=project.folder, env=project.env, stdout=subprocess.DEVNULL)
        megabytes = harness.peak_megabytes(controller)
        seconds = time.monotonic() - began
        assert controller.returncode == 0
        return seconds, megabytes, json.loads(simulation.communicate()[0])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workers", type=int, nargs="?", default=200)
    parser.add_argument("cases", type=int, nargs="?", default=250)
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        seconds, megabytes, seen = run(StubProject(Path(folder)), options.workers, options.cases)

    busy = seen["busy"] / seen["held"]
    of_all = seen["busy"] / (options.workers * seen["span"])
    print(f"{seen['arms']:,} arms on at most {seen['most']} workers at once, of {seen['started']} that were started")
    print(f"The workers were busy for {busy:.1%} of the time that they were held; at least {LEAST_BUSY:.0%} is wanted.")
    print(f"From the first start to the last release ({seen['span']:.0f} s), {of_all:.1%} of all places were busy.")
    print(f"The controller took {seconds:.0f} s, and {megabytes:.0f} MB of at most {MOST_MEGABYTES}.")
    print(harness.machine())
    return int(busy < LEAST_BUSY or megabytes > MOST_MEGABYTES)


if __name__ == "__main__":
    sys.exit(main())
