"""Cases that misbehave. Each costs only its own rows.

The stub backend meets every fault in every place. The real backends meet each one in a step, where TensorFlow's threads
and signal handlers are at work too.
"""

import subprocess

import pytest
from support import StubProject

# A way to misbehave, the verdict that it earns, and words of its detail.
FAULTS = {
    "hang": ("time.sleep(600)", "crash", "time limit"),
    "segfault": ("ctypes.string_at(0)", "crash", "SIGSEGV"),
    "exit": ("os._exit(0)", "crash", "status 0"),
    "memory": ("hoard = np.ones(MEMORY // 8); time.sleep(600)", "crash", "memory limit"),
    "daemon_memory": (
        "os.fork() or (os.setsid(), np.ones(MEMORY // 8), time.sleep(600)); time.sleep(600)",
        "crash",
        "memory limit",
    ),
    "flood": ("[os.write(fd, os.urandom(20 << 20)) for fd in (1, 2)]", "identical", ""),
    "stdin": ("input()", "error", "EOFError"),
    "children": ("subprocess.Popen(['sh', '-c', f'sleep {MEMORY} & exit'], start_new_session=True)", "identical", ""),
}
PLACES = ("import", "build", "step")
STUB_MEMORY = 150 * 10**6
REAL_MEMORY = 1200 * 10**6


def write_faults(project, places, memory):
    for fault, (line, _, _) in FAULTS.items():
        for place in places:
            at = dict.fromkeys(PLACES, "pass") | {place: line}
            top = f"import ctypes, os, subprocess, time\nMEMORY = {memory}\n{at['import']}\n"
            functions = f"def build():\n    {at['build']}\ndef step(model):\n    {at['step']}\n    return 1.5\n"
            project.case(f"{fault}_{place}", top + functions)


def assert_verdict(rows, fault, place):
    _, verdict, words = FAULTS[fault]
    row = rows.one(f"{fault}_{place}")
    assert row["verdict"] == verdict and words in row["detail"], row["detail"]


def assert_nothing_left(project, memory):
    assert subprocess.run(["pgrep", "-f", f"^sleep {memory}$"], capture_output=True).stdout == b""
    assert project.workers() == []
    assert list((project.cache.root / "scratch").iterdir()) == []


@pytest.fixture(scope="module")
def stub_run(tmp_path_factory):
    stub = StubProject(tmp_path_factory.mktemp("faults"))
    write_faults(stub, PLACES, STUB_MEMORY)
    stub.case("innocent", "def step():\n    return 1.5\n")
    stub.matrix(top=f'modes = ["eager"]\ntimeout = 4\nmemory = "{STUB_MEMORY // 10**6}MB"')
    return stub, stub.run("--jobs", 4, status=1)


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("fault", FAULTS)
def test_a_case_that_misbehaves(stub_run, fault, place):
    _, rows = stub_run
    assert_verdict(rows, fault, place)


def test_they_cost_no_other_row_and_leave_nothing_behind(stub_run):
    stub, rows = stub_run
    rows.where("innocent").assert_agree()
    assert_nothing_left(stub, STUB_MEMORY)


def check_real_backend(project, backend, places):
    write_faults(project, places, REAL_MEMORY)
    project.copy_cases("mlp_step")
    project.matrix(top=f'modes = ["eager"]\ntimeout = 12\nmemory = "{REAL_MEMORY // 10**6}MB"')
    rows = project.run("--jobs", 3, "--backend", backend, status=1)
    for fault in FAULTS:
        for place in places:
            assert_verdict(rows, fault, place)
    rows.where("mlp_step").assert_agree()
    assert_nothing_left(project, REAL_MEMORY)


@pytest.mark.tensorflow
def test_steps_that_misbehave_beside_tensorflow(project):
    check_real_backend(project, "venv", ["step"])


@pytest.mark.tensorflow
@pytest.mark.exhaustive
def test_cases_that_misbehave_in_docker(project, base_image):
    check_real_backend(project, "docker", PLACES)
