"""What is killed leaves no program running, and no folder for long."""

import fcntl
import subprocess
import sys
from pathlib import Path

from support import wait_for
from tfmatrix.judge import pairs
from tfmatrix.worker.server import leftovers

CONTROLLER = """
from tfmatrix.children import ChildProcesses
with ChildProcesses().running(["sleep", "100"]) as child:
    print(child.pid, flush=True)
    child.wait()
"""


def is_running(pid):
    status = Path(f"/proc/{pid}/status")
    return status.exists() and "zombie" not in status.read_text()


def test_a_killed_controller_takes_its_programs_along():
    with subprocess.Popen([sys.executable, "-c", CONTROLLER], stdout=subprocess.PIPE) as controller:
        child = int(controller.stdout.readline())
        assert is_running(child)
        controller.kill()
    wait_for(lambda: not is_running(child), 30)


def test_a_worker_removes_the_folders_of_dead_workers_only(tmp_path):
    own, living, dead, starting = (tmp_path / f"tfmatrix-{name}" for name in "abcd")
    for folder in (own, living, dead, starting):
        folder.mkdir()
    (dead / "worker.lock").touch()

    with (living / "worker.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        leftovers.claim(own)
        leftovers.clear_beside(own)
    assert set(tmp_path.iterdir()) == {own, living, starting}


def test_a_list_from_a_reference_is_matched_in_one_pass():
    class Counting(dict):
        passes = 0

        def __iter__(self):
            self.passes += 1
            return super().__iter__()

    step = Counting.fromkeys(f"grads/layer_{number}" for number in range(50))
    found = pairs._names_in_step([f"grads/{number}" for number in range(50)], step)
    assert found["grads/49"] == "grads/layer_49" and step.passes == 1
