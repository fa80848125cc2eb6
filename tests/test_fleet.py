"""Scheduling in a cluster, on the stub backend: how many workers, on which CPUs, and what they send back."""

import itertools
import json

import pytest
from support import BASELINE, NEW, OLD
from tfmatrix.errors import Problem
from tfmatrix.execution.threads import in_lanes
from tfmatrix.plan.matrix import load
from tfmatrix.store.documents import Evidence
from tfmatrix.store.results import open_results
from tfmatrix.worker.shared import grants

SLOW = "import time\ndef step():\n    time.sleep(0.1)\n    return 1.5\n"
BY_CPU = "import time\ndef step():\n    time.sleep(0.1)\n    return float(ord(os.environ['STUB_CPU']))\n"


@pytest.fixture
def cluster(stub):
    stub.ledger = stub.folder.parent / "ledger"
    stub.env.update(STUB_NODES="A", STUB_LEDGER=str(stub.ledger))
    return stub


def on_cluster(project, workers, tensorflow=BASELINE, top=""):
    project.matrix(tensorflow, top=top, axes=f'host = "hpc"\n[hosts.hpc]\nslurm = {{}}\nworkers = {workers}')


def counts_of_workers(project):
    steps = [1 if word == "start" else -1 for word in project.ledger.read_text().split()]
    return list(itertools.accumulate(steps))


def test_the_workers_of_all_environments_together_stay_within_the_limit(cluster):
    for number in range(4):
        cluster.case(f"case{number}", SLOW)
    on_cluster(cluster, 2, f"[{OLD}, {BASELINE}, {NEW}]")
    cluster.run().assert_agree()
    counts = counts_of_workers(cluster)
    assert (max(counts), counts[-1]) == (2, 0)


def test_a_run_with_nothing_new_asks_for_one_worker(cluster):
    for number in range(4):
        cluster.case(f"case{number}", SLOW)
    on_cluster(cluster, 4)
    cluster.run()
    cluster.ledger.unlink()
    cluster.run()
    assert counts_of_workers(cluster) == [1, 0] and "Ran 0 arms" in cluster.last.stderr, cluster.last.stderr


def test_workers_with_nothing_left_to_do_are_released_while_another_works(cluster):
    alone = f"open({str(cluster.ledger)!r}).read().split().count('end') >= 2"
    waits = f"while not {cluster.IS_EAGER} and not {alone}: time.sleep(0.1)"
    cluster.case("last", f"import time\ndef step():\n    {waits}\n    return 1.5\n")
    for number in range(3):
        cluster.case(f"case{number}", SLOW)
    on_cluster(cluster, 3, top="timeout = 60")
    cluster.run().assert_agree()


def test_the_arms_of_a_case_keep_to_one_kind_of_cpu(cluster):
    for number in range(6):
        cluster.case(f"case{number}", BY_CPU)
    on_cluster(cluster, 4)
    cluster.run(env={"STUB_NODES": "A B"}).assert_agree()

    (cell,) = json.loads(cluster.last.stdout)["cells"]
    assert sorted(node["cpu"] for node in cell["recorded"]["nodes"]) == ["A (emulated)", "B (emulated)"]


def test_where_they_cannot_the_row_says_so(cluster):
    cluster.case("by_cpu", BY_CPU)
    on_cluster(cluster, 1, f"[{BASELINE}, {NEW}]")
    row = cluster.run(status=1, env={"STUB_NODES": "A B C D E F"}).one(mode="eager", against="baseline")
    assert any("did not run on one kind of CPU" in note for note in row["notes"])


def test_evidence_of_one_cpu_does_not_stand_for_another(cluster):
    cluster.case("by_cpu", BY_CPU)
    on_cluster(cluster, 1)
    cluster.run()
    cluster.run(env={"STUB_NODES": "B"})
    assert "Ran 2 arms" in cluster.last.stderr


@pytest.mark.parametrize("victim", ["os.getppid()", "os.getpid()"], ids=["the worker", "the arm"])
def test_a_lost_worker_costs_only_a_second_try(cluster, victim):
    first_time = f"not {cluster.IS_EAGER} and 'end' not in open({str(cluster.ledger)!r}).read()"
    cluster.case("hit", f"def step():\n    if {first_time}: os.kill({victim}, 9)\n    return 1.5\n")
    on_cluster(cluster, 1)
    cluster.run().assert_agree()
    assert cluster.last.stderr.count("Its arm is tried again") == 1


def test_an_arm_that_is_always_lost_does_not_pass(cluster):
    cluster.case("hit", f"def step():\n    if not {cluster.IS_EAGER}: os.kill(os.getppid(), 9)\n    return 1.5\n")
    on_cluster(cluster, 2)
    rows = cluster.run(status=None)
    assert cluster.last.returncode != 0
    assert [rows.one(mode=mode)["verdict"] for mode in ("eager", "graph")] == ["identical", "not-run"]


def test_large_tensors_are_fetched_only_for_a_row_that_diverges(cluster):
    for name, factor in {"sound": 1 + 1e-15, "faulty": 1.01}.items():
        body = f"""
            def inputs():
                return {{"x": np.random.rand(2**19) + {factor}}}
            def step(x):
                return {{"same": x * 2, "other": x * 3 * (1 if {cluster.IS_EAGER} else {factor})}}
        """
        cluster.case(name, body)
    on_cluster(cluster, 2)
    rows = cluster.run(status=1)
    assert rows.one("sound", "graph")["verdict"] == "round-off"
    assert " against " in rows.one("faulty", "graph")["detail"]  # it quotes the two values

    with open_results(cluster.folder / "results") as results:
        fetched = set()
        for arm in results.manifest.arms:
            for name, tensor in results.store.get(Evidence, arm.evidence).tensors.items():
                if results.store.blob_path(tensor.runs[0].digest).exists():
                    fetched.add((arm.case, arm.mode, name))
    assert fetched == {("faulty", "eager", "other"), ("faulty", "graph", "other")}

    cluster.run(status=1)
    assert "Ran 0 arms" in cluster.last.stderr and "fetching" not in cluster.last.stderr


def test_a_worker_sends_a_tensor_once_though_several_arms_give_it(stub):
    tensor_bytes = 2**22
    stub.case("large", f"def step():\n    return np.arange({tensor_bytes // 8}.0)\n")
    stub.matrix(top='modes = ["eager", "graph", "graph-no-grappler"]')
    said = stub.folder.parent / "said"
    stub.run(env={"STUB_PREFIX": json.dumps(["sh", "-c", '"$@" | tee -a "$0"', str(said)])}).assert_agree()

    assert tensor_bytes < said.stat().st_size < 2 * tensor_bytes
    assert tensor_bytes in [path.stat().st_size for path in (stub.folder / "results/blobs").iterdir()]


@pytest.mark.parametrize("threads, lanes_at_once", [(1, 1), (4, 2), (6, 3), (20, 10)])
def test_every_step_of_every_lane_is_taken_once(threads, lanes_at_once):
    taken = []
    lengths = [5, 0, 1, 30, 2]
    lanes = [
        [lambda step=(lane, place): taken.append(step) for place in range(count)] for lane, count in enumerate(lengths)
    ]
    in_lanes(lanes, threads, lanes_at_once)
    assert sorted(taken) == [(lane, place) for lane, count in enumerate(lengths) for place in range(count)]


@pytest.mark.parametrize(
    "groups, files",
    [
        ("0::/job/step", {"job/memory.max": "2048", "job/step/memory.max": "max", "job/cpu.max": "150000 100000"}),
        (
            "4:memory:/elsewhere\n3:cpu,cpuacct:/elsewhere",
            {"memory/memory.limit_in_bytes": "2048", "cpu/cpu.cfs_quota_us": "20", "cpu/cpu.cfs_period_us": "10"},
        ),
    ],
    ids=["version 2, in a job", "version 1, in a container"],
)
def test_what_was_granted_is_read_from_the_control_groups(tmp_path, monkeypatch, groups, files):
    for name, text in {**files, "own": groups}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(grants, "_ROOT", tmp_path)
    monkeypatch.setattr(grants, "_OWN_GROUPS", tmp_path / "own")
    assert (grants.memory(), grants.cpus()) == (2048, 2)


@pytest.mark.parametrize(
    "host, words",
    [
        ('ssh = "a"\nworkers = 2', "workers goes with"),
        ('slurm = { partiton = "a" }', "did you mean partition"),
        ("slurm = { memory = 8 }", "give it a unit"),
        ('slurm = { options = ["--account=ml --constraint=avx512"] }', "an item of its own"),
        ('slurm = { options = ["--account ml"] }', "an item of its own"),
        ('slurm = { options = "--comment=a --label" }', "leave it out"),
        ('slurm = {}\nplatform = "macos/arm64"', "are Linux"),
        ('kubernetes = { context = "a" }', "registry"),
        ('kubernetes = { registry = "https://me:secret@registry.example" }', "no scheme or password"),
    ],
)
def test_a_mistake_in_a_clusters_table_is_named(stub, host, words):
    with pytest.raises(Problem, match=words) as raised:
        load(stub.matrix(cases='["mlp-drift"]', axes=f"[hosts.a]\n{host}"))
    assert "secret" not in str(raised.value)


def test_each_scheduler_reads_a_size_in_its_own_way_and_a_selector_sets_the_platform(stub):
    hosts = """
        host = ["a", "b"]
        [hosts.a]
        slurm = { memory = "8G" }
        [hosts.b]
        kubernetes = { memory = "8G", registry = "r.example/ml", node_selector = { "kubernetes.io/arch" = "arm64" } }
    """
    matrix = load(stub.matrix(cases='["mlp-drift"]', axes=hosts), "linux/amd64")
    assert (matrix.config.hosts["a"].slurm.memory, matrix.config.hosts["b"].kubernetes.memory) == (8 << 30, 8 * 10**9)
    assert [cell.environment.platform for cell in matrix.cells] == ["linux/amd64", "linux/arm64"]
