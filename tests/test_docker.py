"""The docker backend, against a real engine."""

import json
import signal
import subprocess

import pytest
import servers
from support import IMAGE_PREFIX, docker, wait_for
from tfmatrix.backends.docker import bases
from tfmatrix.backends.docker.engine import Engine
from tfmatrix.plan.matrix import load

pytestmark = pytest.mark.tensorflow

AUTO = {"TFMATRIX_BACKEND": "auto"}
WAITS = """
import subprocess
def step():
    if not tf.executing_eagerly():
        subprocess.run(["sleep", "543.21"])
    return 1.5
"""


def is_waiting():
    return subprocess.run(["pgrep", "-f", "^sleep 543.21"], capture_output=True).stdout


def test_a_real_fault_in_docker_and_the_same_verdicts_with_no_engine(project, base_image):
    project.copy_cases("leaky_slope_above_one", "mlp_step")
    project.matrix(
        axes='onednn = [true, false]\n[[cell]]\nisa = "AVX"\nthreads = 1\ninter_threads = 1\ndeterminism = true'
    )
    (project.folder / "docker").mkdir()
    proxies = {"proxies": {"default": {"httpProxy": "http://me:hunter2@127.0.0.1:1"}}}
    (project.folder / "docker/config.json").write_text(json.dumps(proxies))
    rows = project.run(status=1, env={**AUTO, "DOCKER_CONFIG": str(project.folder / "docker")})
    assert rows.one("leaky_slope_above_one", "graph", "mode", onednn=True, isa="default")["verdict"] == "diverges"
    rows.where("mlp_step", backend="docker").assert_agree()
    cells = json.loads(project.tfmatrix("report", "--format", "json").stdout)["cells"]
    on, off, narrow = (cell["recorded"]["in_effect"] for cell in cells)
    assert (on["onednn"], off["onednn"], on["tensorflow"], on["keras"]) == (True, False, "2.21.0", "3.15.1")
    assert (narrow["threads"], narrow["determinism"], narrow["isa"]) == (1, True, "Intel AVX")
    assert [cell["recorded"]["warnings"] for cell in cells] == [[], [], []]
    for image in docker("images", "-q", IMAGE_PREFIX).split():
        assert "hunter2" not in docker("history", "--no-trunc", image) + docker("inspect", image)
    assert project.containers() == []

    without = project.run(status=1, env={**AUTO, "DOCKER_HOST": f"unix://{project.folder}/none.sock"})
    assert project.last.stderr.count("Using virtual environments, since no Docker engine answers") == 1
    assert [row["verdict"] for row in without.where(backend="venv")] == [row["verdict"] for row in rows]
    assert "reused 0" in project.last.stderr


def test_a_killed_container_costs_only_the_arm_that_ran_in_it(project, base_image):
    project.case("a_waits", WAITS)
    project.copy_cases("mlp_step")
    project.matrix()
    process = project.start("run", "--backend", "docker", "--jobs", 1)
    wait_for(is_waiting, 300)
    docker("kill", *project.containers())
    process.communicate()
    assert [(row["case"], row["mode"]) for row in project.rows() if row["fails"]] == [("a_waits", "graph")]
    assert project.rows().one("a_waits", "graph")["verdict"] == "not-run" and project.containers() == []


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_no_container_outlives_a_run(project, base_image, how):
    project.case("waits", WAITS)
    project.matrix()
    process = project.start("run", "--backend", "docker")
    wait_for(is_waiting, 300)
    assert project.containers()
    process.send_signal(how)
    process.communicate()
    wait_for(lambda: not project.containers(), 0 if how == signal.SIGINT else 30)
    assert process.returncode == (130 if how == signal.SIGINT else -9) and not is_waiting()


def test_the_default_base_is_pulled_once_and_then_pinned_by_digest(project, base_image, monkeypatch):
    def publish(label):
        docker("create", "--name", f"{IMAGE_PREFIX}-source", base_image, "true")
        made = docker("commit", "--change", f"LABEL edition={label}", f"{IMAGE_PREFIX}-source", name)
        docker("rm", f"{IMAGE_PREFIX}-source")
        docker("push", name)
        docker("rmi", made)
        return made

    def pull():
        found = bases.find(Engine(), environment, None, project.build_context()).id
        docker("rmi", found)
        return found

    environment = load(project.matrix(cases='["resnet50"]')).baseline.environment
    with servers.registry(project.folder) as address:
        monkeypatch.setenv("TFMATRIX_IMAGE_PREFIX", f"{IMAGE_PREFIX}-absent")
        monkeypatch.setenv("TFMATRIX_BASE_REPOSITORY", f"{address}/python")
        name = f"{address}/python:3.11-slim-bookworm"
        first = publish(1)
        assert pull() == first
        assert publish(2) != first
        assert pull() == first
    pins = (project.folder / "images/locks/bases.json").read_text()
    assert "sha256:" in pins and address not in pins


def test_auto_says_why_it_has_no_base_image(project, base_image):
    project.matrix(cases='["resnet50"]')
    built = project.tfmatrix("build", env={**AUTO, "TFMATRIX_IMAGE_PREFIX": f"{IMAGE_PREFIX}-absent"})
    assert "ready (venv)" in built.stdout and "make base-image" in built.stderr
    assert f"{IMAGE_PREFIX}-base" in project.tfmatrix("doctor").stdout


def test_clean_removes_only_what_tfmatrix_made(project, base_image):
    prefix, alone = f"{IMAGE_PREFIX}-clean", project.sibling(share=False)
    docker("create", "--name", prefix, base_image, "true")
    for tag, change in (
        (f"{prefix}:ours", "tfmatrix=1"),
        (f"{prefix}:theirs", "a=1"),
        (f"{prefix}-app:1", "tfmatrix=1"),
    ):
        docker("commit", "--change", f"LABEL {change}", prefix, tag)
    docker("rm", prefix)
    own = alone.cache.root.parent / "notes.txt"
    own.write_text("mine")
    blob = alone.cache.blob_path(alone.cache.put_blob(b"evidence"))
    alone.tfmatrix("clean", env={"TFMATRIX_IMAGE_PREFIX": prefix})
    left = docker("images", "--format", "{{.Repository}}:{{.Tag}}", f"{prefix}*").split()
    docker("rmi", *left)
    assert sorted(left) == [f"{prefix}-app:1", f"{prefix}:theirs"] and own.exists() and not blob.exists()
