"""Runs that go wrong. They lose no finished work and no earlier results, and leave nothing behind."""

import contextlib
import itertools
import json
import os
import random
import shutil
import signal
import subprocess

import pytest
from support import RANDOM, Rows, in_private_mounts, wait_for
from tfmatrix import disk
from tfmatrix.judge.rows import judge
from tfmatrix.store.results import open_results

GOOD = "def step():\n    return 1.5\n"
STEP_THAT_MARKS = "def step():\n    mark()\n    return np.arange(1000.0)\n"


def start_blocked(project, *words):
    """Start a run whose first case finishes and whose second waits for the file `go`. Returns once it waits."""
    project.case("a_quick", GOOD)
    project.case(
        "b_slow",
        f"""
        import os, time
        def step():
            if not {project.IS_EAGER}:
                open("{project.folder}/waiting", "w").close()
                while not os.path.exists("{project.folder}/go"):
                    time.sleep(0.05)
            return 1.5
        """,
    )
    process = project.start("run", "--jobs", 1, *words)
    wait_for(lambda: (project.folder / "waiting").exists() or process.poll() is not None)
    return process


def test_ctrl_c_leaves_a_partial_table_and_the_earlier_results(either):
    project = either
    project.case("a_quick", GOOD)
    project.matrix()
    project.run()
    process = start_blocked(project)
    process.send_signal(signal.SIGINT)
    out, _ = process.communicate(timeout=60)
    assert process.returncode == 130 and "b_slow did not run" in out and project.workers() == []
    project.rows().where("a_quick").assert_agree()
    assert project.rows().one("b_slow", "graph")["verdict"] == "not-run"
    project.rows("results/previous").assert_agree()


def test_after_kill_9_the_next_run_resumes(stub):
    stub.matrix()
    process = start_blocked(stub)
    for pid in (process.pid, *stub.workers()):
        with contextlib.suppress(ProcessLookupError):  # a job's process ends with its worker
            os.kill(pid, signal.SIGKILL)
    process.communicate()
    assert list((stub.cache.root / "scratch").iterdir())
    (stub.folder / "go").touch()
    stub.run().assert_agree()
    assert "Ran 2 arms and reused 2" in stub.last.stderr
    assert list((stub.cache.root / "scratch").iterdir()) == []


def test_a_worker_ends_with_its_controller(either):
    project = either
    project.matrix()
    process = start_blocked(project)
    assert project.workers()
    process.kill()
    process.communicate()
    wait_for(lambda: not project.workers(), 20)


def test_two_runs_share_a_cache(stub):
    stub.case("random", RANDOM)
    stub.matrix()
    runs = [stub.start("run", "--out", out) for out in ("one", "two")]
    assert [(run.communicate(), run.returncode)[1] for run in runs] == [0, 0]
    (fixture,) = {path.name for out in ("one", "two") for path in (stub.folder / out / "fixtures").iterdir()}
    assert fixture.endswith(".json")


@pytest.mark.tensorflow
def test_a_build_that_fails_costs_its_own_rows_and_no_earlier_results(project):
    project.case("good", GOOD)
    project.matrix(axes='[[cell]]\nname = "broken"\npackages = ["numpy<1"]')
    rows = project.run(status=1)
    assert {row["verdict"] for row in rows.where(name="broken")} == {"not-run"}
    rows.where(name=None).assert_agree()
    before = (project.folder / "results/manifest.json").read_bytes()
    assert "nothing could be judged" in project.tfmatrix("run", "--cell", "name=broken", status=2).stderr
    assert (project.folder / "results/manifest.json").read_bytes() == before


def test_a_damaged_cache_entry_is_made_again(stub):
    stub.case(
        "rounded",
        f"""
        def inputs():
            return {{"x": np.random.normal(size=1000).astype(np.float32)}}
        def step(x):
            return 2 * x if {stub.IS_EAGER} else x / np.float32(3) * np.float32(6)
        def reference(x):
            return 2 * x.astype(np.float64)  # shares no blob with an arm, and so mends none
        """,
    )
    stub.matrix()
    expected = stub.run()
    for kind in ("blobs", "evidence", "fixtures", "index", "figures"):
        for path in list((stub.cache.root / kind).iterdir()):
            data = path.read_bytes()
            path.unlink()
            path.write_bytes(data[:-1] + bytes([data[-1] ^ 1]))
        if kind in ("blobs", "index"):
            assert stub.run() == expected and "reused 0" in stub.last.stderr
    assert stub.rows() == expected


def run_signalled(project, how, moment, place):
    """Run until just before the `moment`th change to a file in `place`, which may never come."""
    process = project.start("run", "--jobs", 1, signal_at=(how, moment, place))
    out, errors = process.communicate()
    return subprocess.CompletedProcess("run", process.returncode, out, errors)


def was_killed(project, moment, place):
    ended = run_signalled(project, signal.SIGKILL, moment, place)
    assert ended.returncode in (0, -signal.SIGKILL), ended.stderr
    return ended.returncode != 0


def verdicts(folder):
    with open_results(folder) as results:
        return [(row.case, row.mode, row.against, row.verdict) for row in judge(results)]


def leftovers(project):
    partial = [path for root in (project.cache.root, project.folder) for path in root.rglob(f"{disk.PARTIAL}*")]
    return [*partial, *(project.cache.root / "scratch").iterdir(), *project.workers()]


@pytest.mark.parametrize("rounds", [1, pytest.param(12, marks=pytest.mark.exhaustive)])
def test_kill_9_at_random_moments_repeats_no_finished_arm(stub, rounds):
    log, moments = stub.folder / "arms", random.Random(7)
    for name in "abc":
        mark = f"open({str(log)!r}, 'a').write('{name} ' + os.environ['STUB_RUNNER'] + ',')"
        stub.case(name, f"import functools\nmark = functools.cache(lambda: {mark})\n{STEP_THAT_MARKS}")
    stub.matrix()
    stub.tfmatrix("freeze", "--out", "frozen")
    frozen = set((stub.cache.root / "index").iterdir())
    for _ in range(rounds):
        for path in set((stub.cache.root / "index").iterdir()) - frozen:
            path.unlink()
        log.write_text("")
        kills = 0
        while kills < 3 and was_killed(stub, moments.randint(8, 40), stub.cache.root):
            kills += 1
        wait_for(lambda: not stub.workers(), 30)
        stub.run().assert_agree()
        started = log.read_text().split(",")[:-1]
        # A kill costs at most the one arm that was running or being stored.
        assert kills and len(set(started)) == 6 and len(started) <= 6 + kills
        assert leftovers(stub) == []


def test_results_are_whole_at_every_moment_of_writing_them(stub):
    out, earlier = stub.folder / "results", stub.folder / "earlier"
    stub.case("old", GOOD)
    stub.case("new", "def step():\n    return np.arange(1000.0)\n")
    stub.matrix(top='modes = ["eager"]')
    stub.run("--out", "both")
    stub.run("--case", "old", "--out", earlier)
    stub.matrix(cases='["cases/new.py"]', top='modes = ["eager"]')
    old, new = verdicts(earlier), [("new", "eager", "repeat", "identical")]
    seen = []
    for moment in itertools.count(1):
        shutil.rmtree(out, ignore_errors=True)
        shutil.copytree(earlier, out)
        if not was_killed(stub, moment, out):
            break
        seen.append(verdicts(out))
        if list(out.glob(f"{disk.PARTIAL}*")):
            stub.run()
            assert leftovers(stub) == []
    assert seen == [old] * seen.count(old) + [new] * seen.count(new) and old in seen and new in seen

    for moment in (1, len(seen) // 2):  # Ctrl-C this late lets the table be finished
        shutil.rmtree(out)
        shutil.copytree(earlier, out)
        ended = run_signalled(stub, signal.SIGINT, moment, out)
        assert (ended.returncode, verdicts(out), leftovers(stub)) == (130, new, [])
        assert ended.stdout.count("Nothing failed") == 1 and "new" in (out / "table.md").read_text()


@contextlib.contextmanager
def small_disk(project, size):
    """Put the cache on a file system of that size, seen only by commands with the prefix that this yields."""
    script = 'mount -t tmpfs -o size=$1 small "$2" && shift && ln -s "$2" "$3" "$1" && echo mounted && read wait'
    built = [project.built / "environments", project.built / "pythons"]
    command = in_private_mounts(script, size, project.cache.root, *built)
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline()
        yield ["nsenter", f"--target={holder.pid}", "-U", "-m", "--preserve-credentials", "env", "-C", project.folder]


@pytest.mark.tensorflow
def test_a_full_disk_costs_only_the_rows_that_do_not_fit(project):
    def rows_of(*words, status):
        process = project.start(*words, "--format", "json", prefix=inside)
        printed, errors = process.communicate()
        assert process.returncode == status, errors
        return Rows(json.loads(printed)["rows"])

    out, filler = project.cache.root / "results", project.cache.root / "another program's file"
    run, switch = ("run", "--jobs", 1, "--out", out), project.folder / "fill"
    writes = f"import os\ndef step():\n    if os.path.exists({str(switch)!r}):\n        {{}}\n    return 1.5\n"
    project.case("a_fits_nowhere", "def step():\n    return tf.range(12e6)\n")
    project.case("b_fits_only_in_the_cell", "def step():\n    return tf.split(tf.range(7e6), 8)\n")
    project.case("c_small", GOOD)
    project.matrix(top='modes = ["eager"]')
    project.tfmatrix("build")
    with small_disk(project, "44m") as inside:
        rows = rows_of(*run, status=1)
        assert [row["verdict"] for row in rows] == ["not-run", "not-run", "identical"]
        assert all("free some space" in row["detail"] for row in rows[:2])

        # One case meets the limit and frees its file again. Then the disk fills to the last byte, and stays so.
        project.case("d_spills", writes.format("import tempfile; tempfile.TemporaryFile().write(bytes(50 << 20))"))
        project.case("e_fills", writes.format(f"tf.io.write_file({str(filler)!r}, bytes(50 << 20))"))
        for number in range(10):
            project.case(f"f_{number}", GOOD)
        project.matrix(cases='["cases/[c-f]*.py"]', top='modes = ["eager"]')
        switch.touch()
        rows = rows_of(*run, status=1)
        assert [row["verdict"] for row in rows[:3]] == ["identical", "not-run", "not-run"]
        assert rows_of("report", out, status=0) == rows

        switch.unlink()
        subprocess.run([*inside, "rm", filler], check=True)
        rows_of(*run, status=0).assert_agree()


def test_a_fixture_whose_freezing_was_killed_is_not_kept(stub):
    """As by the kernel, for lack of memory. It would keep a nudge far too large for this step."""
    switch = stub.write("kill", "")
    stub.case(
        "touchy",
        f"""
        import os
        X = np.linspace(1.1, 1.9, 99, dtype=np.float32)
        def inputs():
            return {{"x": X}}
        def step(x):
            if os.path.exists({str(switch)!r}) and (x != X).any():
                os.kill(os.getpid(), 9)
            return np.sin(x * np.float32(1e6))
        """,
    )
    stub.matrix(top='modes = ["eager"]')
    assert stub.run(status=1).one()["verdict"] == "crash"
    switch.unlink()
    stub.run().assert_agree()
    with open_results(stub.folder / "results") as results:
        assert results.load(results.manifest.arms[0]).fixture.nudge == 1
