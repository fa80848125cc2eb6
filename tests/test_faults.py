"""Cases that misbehave. Each costs only its own rows."""

import subprocess

import pytest

pytestmark = pytest.mark.tensorflow

# A way to misbehave, the verdict that it earns, and words of its detail.
FAULTS = {
    "hang": ("time.sleep(600)", "crash", "time limit"),
    "segfault": ("ctypes.string_at(0)", "crash", "SIGSEGV"),
    "exit": ("os._exit(0)", "crash", "status 0"),
    "memory": ("hoard = [np.ones(2**24) for _ in range(12)]; time.sleep(600)", "crash", "memory limit"),
    "daemon_memory": (
        "os.fork() or (os.setsid(), [np.ones(2**24) for _ in range(12)], time.sleep(600)); time.sleep(600)",
        "crash",
        "memory limit",
    ),
    "flood": ("[os.write(fd, os.urandom(20 << 20)) for fd in (1, 2)]", "identical", ""),
    "stdin": ("input()", "error", "EOFError"),
    "children": ("subprocess.Popen(['sh', '-c', 'sleep 98765 & exit'], start_new_session=True)", "identical", ""),
}
PLACES = ("import", "build", "step")


def processes(words):
    return subprocess.run(["pgrep", "-f", words], capture_output=True, text=True).stdout.split()


@pytest.fixture(scope="module", params=["venv", pytest.param("docker", marks=pytest.mark.exhaustive)])
def rows(shared_project, request):
    if request.param == "docker":
        request.getfixturevalue("base_image")
    for fault, (line, _, _) in FAULTS.items():
        for place in PLACES:
            at = {name: line if name == place else "pass" for name in PLACES}
            body = f"import ctypes, os, subprocess, time\n{at['import']}\ndef build():\n    {at['build']}\n"
            shared_project.case(f"{fault}_{place}", f"{body}def step(model):\n    {at['step']}\n    return 1.5\n")
    shared_project.copy_cases("mlp_step")
    shared_project.matrix(top='modes = ["eager"]\ntimeout = 8\nmemory = "1200MB"')
    return shared_project.run("--jobs", 3, "--backend", request.param, status=1)


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("fault", FAULTS)
def test_a_case_that_misbehaves(rows, fault, place):
    row = rows.one(f"{fault}_{place}")
    assert row["verdict"] == FAULTS[fault][1] and FAULTS[fault][2] in row["detail"]


def test_they_cost_no_other_row_and_leave_nothing_behind(rows, shared_project):
    rows.where("mlp_step").assert_agree()
    assert processes("^sleep 98765") == shared_project.workers() == []
    assert list((shared_project.cache.root / "scratch").iterdir()) == []
