"""Cases that misbehave, and runs that go wrong. Each costs only its own rows."""

import os
import signal
import subprocess
from pathlib import Path

import pytest
from support import BASELINE, wait_for

pytestmark = pytest.mark.tensorflow

# A way to misbehave, the verdict that it earns, and words of its detail.
FAULTS = {
    "hang": ("time.sleep(600)", "crash", "time limit"),
    "segfault": ("ctypes.string_at(0)", "crash", "SIGSEGV"),
    "exit": ("os._exit(0)", "crash", "status 0"),
    "memory": ("hoard = [np.ones(2**24) for _ in range(12)]; time.sleep(600)", "crash", "memory limit"),
    "flood": ("[os.write(fd, os.urandom(20 << 20)) for fd in (1, 2)]", "identical", ""),
    "stdin": ("input()", "error", "EOFError"),
    "children": ("subprocess.Popen(['sh', '-c', 'sleep 98765 & exit'], start_new_session=True)", "identical", ""),
}
PLACES = ("import", "build", "step")
GOOD = "def step():\n    return tf.constant(1.5)\n"


def processes(words):
    return subprocess.run(["pgrep", "-f", words], capture_output=True, text=True).stdout.split()


def workers(project):
    found = []
    for path in Path("/proc").glob("[0-9]*/environ"):
        try:
            if f"TMPDIR={project.cache.root}".encode() in path.read_bytes():
                found.append(int(path.parent.name))
        except OSError:
            continue
    return found


@pytest.fixture(scope="module")
def rows(shared_project):
    for fault, (line, _, _) in FAULTS.items():
        for place in PLACES:
            at = {name: line if name == place else "pass" for name in PLACES}
            body = f"import ctypes, os, subprocess, time\n{at['import']}\ndef build():\n    {at['build']}\n"
            shared_project.case(f"{fault}_{place}", f"{body}def step(model):\n    {at['step']}\n    return 1.5\n")
    shared_project.copy_cases("mlp_step")
    shared_project.matrix(top='modes = ["eager"]\ntimeout = 8\nmemory = "1200MB"')
    return shared_project.run("--jobs", 3, status=1)


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("fault", FAULTS)
def test_a_case_that_misbehaves(rows, fault, place):
    row = rows.one(f"{fault}_{place}")
    assert row["verdict"] == FAULTS[fault][1] and FAULTS[fault][2] in row["detail"]


def test_they_cost_no_other_row_and_leave_nothing_behind(rows, shared_project):
    rows.where("mlp_step").assert_agree()
    assert processes("^sleep 98765") == workers(shared_project) == []
    assert list((shared_project.cache.root / "scratch").iterdir()) == []


def start_blocked(project, *words):
    """Start a run whose first case finishes and whose second waits for the file `go`. Returns once it waits."""
    project.case("a_quick", GOOD)
    project.case(
        "b_slow",
        f"""
        import os, time
        def step():
            if not tf.executing_eagerly():
                open("{project.folder}/waiting", "w").close()
                while not os.path.exists("{project.folder}/go"):
                    time.sleep(0.05)
            return tf.constant(1.5)
        """,
    )
    process = project.start("run", "--jobs", 1, *words)
    wait_for(lambda: (project.folder / "waiting").exists() or process.poll() is not None)
    return process


def test_ctrl_c_leaves_a_partial_table_and_the_earlier_results(project):
    project.case("a_quick", GOOD)
    project.matrix()
    project.run()
    process = start_blocked(project)
    process.send_signal(signal.SIGINT)
    out, _ = process.communicate(timeout=60)
    assert process.returncode == 130 and "NOT-RUN" in out and workers(project) == []
    project.rows().where("a_quick").assert_agree()
    assert project.rows().one("b_slow", "graph")["verdict"] == "not-run"
    project.rows("results/previous").assert_agree()


def test_after_kill_9_the_next_run_resumes(project):
    project.matrix()
    process = start_blocked(project)
    for pid in (process.pid, *workers(project)):
        os.kill(pid, signal.SIGKILL)
    process.communicate()
    assert list((project.cache.root / "scratch").iterdir())
    (project.folder / "go").touch()
    project.run().assert_agree()
    assert "Ran 2 arms and reused 2" in project.last.stderr
    assert list((project.cache.root / "scratch").iterdir()) == []


def test_a_worker_ends_with_its_controller(project):
    project.matrix()
    process = start_blocked(project)
    assert workers(project)
    process.kill()
    process.communicate()
    wait_for(lambda: not workers(project), 20)


def test_two_runs_share_a_cache(project):
    project.case(
        "random", "import os\ndef inputs():\n    return {'x': list(os.urandom(9))}\ndef step(x):\n    return x\n"
    )
    project.matrix()
    runs = [project.start("run", "--out", out) for out in ("one", "two")]
    assert [(run.communicate(), run.returncode)[1] for run in runs] == [0, 0]
    (fixture,) = {path.name for out in ("one", "two") for path in (project.folder / out / "fixtures").iterdir()}
    assert fixture.endswith(".json")


def test_a_build_that_fails_costs_its_own_rows_and_no_earlier_results(project):
    project.case("good", GOOD)
    project.matrix(axes='[[cell]]\nname = "broken"\npackages = ["numpy<1"]')
    rows = project.run(status=1)
    assert {row["verdict"] for row in rows.where(name="broken")} == {"not-run"}
    rows.where(name=None).assert_agree()
    before = (project.folder / "results/manifest.json").read_bytes()
    assert "nothing could be judged" in project.tfmatrix("run", "--cell", "name=broken", status=2).stderr
    assert (project.folder / "results/manifest.json").read_bytes() == before


def test_a_damaged_cache_entry_is_made_again(project):
    project.copy_cases("softmax_grad_two_ways")
    project.matrix()
    expected = project.run()
    for kind in ("blobs", "evidence", "fixtures", "index", "figures"):
        for path in (project.cache.root / kind).glob("*"):
            data = path.read_bytes()
            path.unlink()
            path.write_bytes(data[:-1] + bytes([data[-1] ^ 1]))
        if kind in ("blobs", "index"):
            assert project.run() == expected and "reused 0" in project.last.stderr
    assert project.rows() == expected


def test_a_full_disk_costs_the_rows_that_do_not_fit(project):
    """The kernel's limit on the size of a file stands in for the disk, whose own size a test cannot set."""
    project.case("a_big", "def step():\n    return tf.range(3e6)\n")
    project.case("b_small", GOOD)
    project.matrix(BASELINE)
    project.tfmatrix("build")
    process = project.start("run", "--format", "json", prefix=["prlimit", f"--fsize={4 << 20}"])
    process.communicate()
    assert process.returncode == 1
    assert {row["verdict"] for row in project.rows().where("a_big")} == {"not-run"}
    project.rows().where("b_small").assert_agree()
    project.run().assert_agree()
