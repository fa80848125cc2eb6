"""The docker backend, against a real engine."""

import json
import signal
import subprocess

import pytest
import servers
from support import IMAGE_PREFIX, docker, wait_for
from tfmatrix.backends.docker import bases
from tfmatrix.backends.docker.containers import owner_label, remove_leftovers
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


def verdicts(rows):
    return [row["verdict"] for row in rows]


def test_a_real_fault_in_docker_and_the_same_verdicts_with_no_engine(project, base_image):
    project.copy_cases("leaky_slope_above_one", "mlp_step")
    project.matrix(
        axes='onednn = [true, false]\n[[cell]]\nisa = "AVX"\nthreads = 1\ninter_threads = 1\ndeterminism = true'
    )
    proxies = {"proxies": {"default": {"httpProxy": "http://me:hunter2@127.0.0.1:1"}}}
    logins = {"credsStore": "absent"}  # asking it for the logins, to send them to the engine, would fail the build
    docker_config = project.write("docker/config.json", json.dumps(proxies | logins)).parent

    rows = project.run(status=1, env={**AUTO, "DOCKER_CONFIG": str(docker_config)})
    assert rows.one("leaky_slope_above_one", "graph", "mode", onednn=True, isa="default")["verdict"] == "diverges"
    rows.where("mlp_step", backend="docker").assert_agree()

    cells = json.loads(project.tfmatrix("report", "--format", "json").stdout)["cells"]
    onednn_on, onednn_off, narrow = (cell["recorded"]["in_effect"] for cell in cells)
    assert onednn_on.items() >= {"onednn": True, "tensorflow": "2.21.0", "keras": "3.15.1"}.items()
    assert onednn_off["onednn"] is False
    assert narrow.items() >= {"threads": 1, "determinism": True, "isa": "Intel AVX"}.items()
    for cell in cells:
        assert cell["recorded"]["warnings"] == []

    for image in docker("images", "-q", IMAGE_PREFIX).split():
        assert "hunter2" not in docker("history", "--no-trunc", image)
        assert "hunter2" not in docker("inspect", image)
    assert project.containers() == []

    without_engine = project.run(status=1, env={**AUTO, "DOCKER_HOST": f"unix://{project.folder}/none.sock"})
    assert project.last.stderr.count("Using virtual environments, since no Docker engine answers") == 1
    assert verdicts(without_engine.where(backend="venv")) == verdicts(rows)
    assert "reused 0" in project.last.stderr


def test_a_killed_container_costs_only_the_arm_that_ran_in_it(project, base_image):
    project.case("a_waits", WAITS)
    project.copy_cases("mlp_step")
    project.matrix()

    process = project.start("run", "--backend", "docker", "--jobs", 1)
    wait_for(is_waiting, 300)
    docker("kill", *project.containers())
    process.communicate()

    rows = project.rows()
    assert [(row["case"], row["mode"]) for row in rows if row["fails"]] == [("a_waits", "graph")]
    assert rows.one("a_waits", "graph")["verdict"] == "not-run"
    assert project.containers() == []


@pytest.mark.parametrize(
    ("stop_signal", "status", "seconds_to_go"), [(signal.SIGINT, 130, 0), (signal.SIGKILL, -signal.SIGKILL, 30)]
)
def test_no_container_outlives_a_run(project, base_image, stop_signal, status, seconds_to_go):
    project.case("waits", WAITS)
    project.matrix()
    process = project.start("run", "--backend", "docker")
    wait_for(is_waiting, 300)
    assert project.containers()

    process.send_signal(stop_signal)
    process.communicate()

    wait_for(lambda: not project.containers(), seconds_to_go)
    assert process.returncode == status
    assert not is_waiting()


def test_the_default_base_is_pulled_once_and_then_pinned_by_digest(project, base_image, monkeypatch):
    def publish(name, edition):
        docker("create", "--name", f"{IMAGE_PREFIX}-source", base_image, "true")
        made = docker("commit", "--change", f"LABEL edition={edition}", f"{IMAGE_PREFIX}-source", name)
        docker("rm", f"{IMAGE_PREFIX}-source")
        docker("push", name)
        docker("rmi", made)
        return made

    def pull(environment):
        found = bases.find(Engine(), environment, own_base=None, context=project.build_context()).id
        docker("rmi", found)
        return found

    environment = load(project.matrix(cases='["resnet50"]')).baseline.environment
    with servers.registry(project.folder) as address:
        monkeypatch.setenv("TFMATRIX_IMAGE_PREFIX", f"{IMAGE_PREFIX}-absent")
        monkeypatch.setenv("TFMATRIX_BASE_REPOSITORY", f"{address}/python")
        name = f"{address}/python:3.11-slim-bookworm"

        first = publish(name, edition=1)
        assert pull(environment) == first
        assert publish(name, edition=2) != first
        assert pull(environment) == first

    pins = (project.folder / "images/locks/bases.json").read_text()
    assert "sha256:" in pins
    assert address not in pins


@pytest.mark.exhaustive
def test_a_base_without_bytecode_gets_it(project, base_image):
    name = f"{IMAGE_PREFIX}-slim:1"
    strip = "import os, pathlib; [path.unlink() for path in pathlib.Path(os.__file__).parent.rglob('*.pyc')]"
    docker("run", "--name", f"{IMAGE_PREFIX}-slim", "--network", "none", base_image, "python3", "-B", "-c", strip)
    docker("commit", f"{IMAGE_PREFIX}-slim", name)
    docker("rm", f"{IMAGE_PREFIX}-slim")

    has_bytecode = "os.path.exists(importlib.util.find_spec('this').cached)"  # of a module that nothing imports
    project.case("one", f"import importlib.util, os\ndef step():\n    assert {has_bytecode}\n    return 1.5\n")
    project.matrix(top=f'modes = "eager"\nbase = "{name}"')
    project.run("--backend", "docker").assert_agree()


def test_the_next_run_removes_the_layers_of_a_build_that_was_stopped(project, base_image):
    def half_built(run_id):
        container = docker("create", base_image, "true")
        labels = f"LABEL tfmatrix.built-with={owner_label(project.cache)} tfmatrix.built-by={run_id}"
        image = docker("commit", "--change", labels, container)
        docker("rm", container)
        return image

    with project.cache.in_use():
        of_dead_run = half_built("0123456789ab")
        of_living_run = half_built(project.cache.run_id)
        remove_leftovers(Engine(), project.cache)

    left = docker("images", "--all", "--quiet", "--no-trunc").split()
    docker("rmi", of_living_run)
    assert of_living_run in left and of_dead_run not in left


def test_auto_says_why_it_has_no_base_image(project, base_image):
    project.matrix(cases='["resnet50"]')
    built = project.tfmatrix("build", env={**AUTO, "TFMATRIX_IMAGE_PREFIX": f"{IMAGE_PREFIX}-absent"})
    assert "ready (venv)" in built.stdout
    assert "make base-image" in built.stderr
    assert f"{IMAGE_PREFIX}-base" in project.tfmatrix("doctor").stdout


def test_clean_removes_only_what_tfmatrix_made(project, base_image):
    prefix = f"{IMAGE_PREFIX}-clean"
    docker("create", "--name", prefix, base_image, "true")
    labels = {f"{prefix}:ours": "tfmatrix=1", f"{prefix}:theirs": "a=1", f"{prefix}-app:1": "tfmatrix=1"}
    for tag, label in labels.items():
        docker("commit", "--change", f"LABEL {label}", prefix, tag)
    docker("rm", prefix)

    alone = project.sibling(share=False)
    users_file = alone.cache.root.parent / "notes.txt"
    users_file.write_text("mine")
    blob = alone.cache.blob_path(alone.cache.put_blob(b"evidence"))

    alone.tfmatrix("clean", env={"TFMATRIX_IMAGE_PREFIX": prefix})

    left = docker("images", "--format", "{{.Repository}}:{{.Tag}}", f"{prefix}*").split()
    docker("rmi", *left)
    assert sorted(left) == [f"{prefix}-app:1", f"{prefix}:theirs"]
    assert users_file.exists()
    assert not blob.exists()
