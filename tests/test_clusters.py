"""Real TensorFlow on a real Slurm and, among the exhaustive tests, on a real Kubernetes."""

import json
import signal
from pathlib import Path

import pytest
import schedulers
from support import wait_for

pytestmark = pytest.mark.tensorflow

KNOWN = ("mlp_step", "leaky_slope_above_one", "conv_channels_first")
# In graph mode it shows itself among the machine's processes, until it is stopped or its time is up.
LINGERS = """
    import subprocess

    def step():
        if not tf.executing_eagerly():
            subprocess.run(["sh", "-c", "sleep SECONDS; : tfmatrix-test-lingers"])
        return tf.constant(1.5)
"""
GREEDY = """
    def step():
        if not tf.executing_eagerly():
            np.ones(2**29).sum()
        return tf.constant(1.5)
"""


@pytest.fixture(scope="module", params=["slurm", pytest.param("kubernetes", marks=pytest.mark.exhaustive)])
def scheduler(request):
    if request.param == "kubernetes":
        request.getfixturevalue("base_image")
    with getattr(schedulers, request.param)() as started:
        started.name = request.param
        yield started


@pytest.fixture
def user(project, scheduler):
    project.env.update(scheduler.variables)
    return project


def on(scheduler, project, workers=2, hosts='"cluster"', **options):
    table = f"host = {hosts}\n[hosts.cluster]\n{scheduler.table(**options)}\nworkers = {workers}"
    project.matrix(axes=f"onednn = true\n{table}")


def is_lingering():
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            if path.read_bytes().endswith(b": tfmatrix-test-lingers\0"):
                return True
        except OSError:
            continue
    return False


def test_the_verdicts_are_those_of_this_machine_though_a_worker_is_taken_away(user, scheduler):
    user.copy_cases(*KNOWN)
    user.case("a_long_one", LINGERS.replace("SECONDS", "4"))
    on(scheduler, user, hosts='["local", "cluster"]')
    user.run("--cell", "host=local", status=1)

    process = user.start("run", "--format", "json")
    wait_for(is_lingering, 600)
    for worker in scheduler.running():
        scheduler.take_away(worker)
    out, errors = process.communicate()
    assert "tried again" in errors and scheduler.workers() == [], errors

    report = json.loads(out)
    verdicts = {"local": {}, "cluster": {}}
    for row in report["rows"]:
        if row["against"] != "baseline":
            verdicts[row["cell"]["host"]][row["case"], row["mode"], row["against"]] = row["verdict"]
    assert verdicts["cluster"] == verdicts["local"] and "diverges" in verdicts["local"].values()

    (node,) = report["cells"][1]["recorded"]["nodes"]
    assert (report["cells"][1]["backend"], node["cores"], node["memory"]) == (scheduler.name, 1, 1500 << 20)


def test_out_of_memory_is_a_crash_and_is_not_tried_again(user, scheduler):
    user.case("greedy", GREEDY)
    on(scheduler, user, workers=1)
    row = user.run(status=1).one(mode="graph")
    assert row["verdict"] == "crash" and "ran out of memory" in row["detail"] and "[hosts.cluster]" in row["detail"]
    assert "tried again" not in user.last.stderr and scheduler.workers() == []


def wait_for_line(process, words):
    for line in process.stderr:
        if words in line:
            return
    raise AssertionError(f"it ended without saying: {words}")


def test_a_wait_is_explained_and_ctrl_c_withdraws_it(user, scheduler):
    user.copy_cases("mlp_step")
    on(scheduler, user)
    with scheduler.full() as reason:
        process = user.start("run")
        wait_for_line(process, reason)
        process.send_signal(signal.SIGINT)
        process.communicate()
        assert process.returncode != 0 and scheduler.workers() == []


@pytest.mark.parametrize("command", ["clean", pytest.param("run", marks=pytest.mark.exhaustive)])
def test_what_a_killed_run_left_waiting_is_withdrawn(user, scheduler, command):
    user.copy_cases("mlp_step")
    on(scheduler, user)
    with scheduler.full():
        process = user.start("run")
        wait_for(scheduler.workers)
        process.kill()
        process.wait()
        assert scheduler.workers()

        user.matrix()
        user.tfmatrix(*{"clean": ["clean", "--keep", "1TB"], "run": ["run"]}[command])
        assert scheduler.workers() == []


@pytest.mark.exhaustive
def test_a_running_worker_ends_by_itself_when_the_controller_is_killed(user, scheduler):
    user.case("endless", LINGERS.replace("SECONDS", "1000"))
    on(scheduler, user)
    process = user.start("run")
    wait_for(is_lingering, 600)
    process.kill()
    process.wait()
    wait_for(lambda: not scheduler.running() and not is_lingering())
    user.tfmatrix("clean", "--keep", "1TB")
    assert scheduler.workers() == []


def test_a_refusal_is_quoted_by_doctor_and_by_the_rows(user, scheduler):
    user.copy_cases("mlp_step")
    on(scheduler, user)
    assert "cluster: linux/" in user.tfmatrix("doctor").stdout

    on(scheduler, user, impossible=True)
    by_doctor, by_run = {"slurm": ("partition", "partition"), "kubernetes": ("you may not", "forbidden")}[
        scheduler.name
    ]
    assert by_doctor in " ".join(user.tfmatrix("doctor").stdout.split())
    refused = user.tfmatrix("run", status=2)
    assert by_run in refused.stdout + refused.stderr and scheduler.workers() == []


def test_a_request_that_no_node_fits_is_explained(user, scheduler):
    if scheduler.name != "slurm":
        pytest.skip("Kubernetes explains that itself")
    user.copy_cases("mlp_step")
    user.matrix(axes='host = "cluster"\n[hosts.cluster]\nslurm = { cpus = 4096 }')
    assert "configuration is not available" in " ".join(user.tfmatrix("doctor").stdout.split())

    process = user.start("run")
    wait_for_line(process, "may never start")
    process.send_signal(signal.SIGINT)
    process.communicate()


def test_inside_an_allocation_the_workers_are_its_steps(user, scheduler):
    if scheduler.name != "slurm":
        pytest.skip("only Slurm has allocations")
    user.copy_cases("mlp_step")
    from_an_sbatch_script = '["--output=job-%j.log", "--error=job-%j.err", "--input=none"]'
    user.matrix(axes=f'host = "cluster"\n[hosts.cluster]\nslurm = {{ options = {from_an_sbatch_script} }}\nworkers = 2')
    user.run(prefix=[scheduler.folder / "bin/salloc", "--cpus-per-task=2", "--mem=3G"]).assert_agree()

    (node,) = json.loads(user.last.stdout)["cells"][0]["recorded"]["nodes"]
    assert (node["cores"], node["memory"]) == (1, 1536 << 20)
