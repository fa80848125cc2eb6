"""The table of backends and the placing of cells, with no engine, host or TensorFlow."""

import argparse
import http.server
import subprocess
import sys
import threading

import pytest
from support import Project
from tfmatrix.backends import placement, table
from tfmatrix.backends.backend import Backend, Finding
from tfmatrix.backends.docker import bases, images
from tfmatrix.backends.docker.engine import Engine
from tfmatrix.backends.pipes import PipeChannel
from tfmatrix.backends.placement import Placement
from tfmatrix.backends.runtime import Runtime
from tfmatrix.cli import main, options
from tfmatrix.environments.locks import Lock
from tfmatrix.errors import NotRun
from tfmatrix.plan.cells import Environment
from tfmatrix.plan.matrix import load

HOSTS = '[hosts]\nnative = { ssh = "far" }\nengine = { docker = "farm" }'


class MadeUp(Backend):
    def __init__(self, context):
        pass

    def prepare(self, lock, host, config):
        return Runtime(identity={}, launch=None)

    def check(self):
        yield Finding("made-up", "in order")

    def clean(self, remove):
        yield f"made-up: remove={remove}"


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A project whose Docker engine does not answer."""
    project = Project(tmp_path, built=None)
    project.matrix(cases='["resnet50"]', axes=HOSTS)
    monkeypatch.setenv("TFMATRIX_CACHE", project.env["TFMATRIX_CACHE"])
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none.sock")
    monkeypatch.chdir(tmp_path)
    return project


@pytest.fixture
def made_up(monkeypatch):
    monkeypatch.setitem(table.BACKENDS, "made-up", table.BackendEntry(name="made-up", open=MadeUp))


def placement_for(project, backend):
    config = load(project.folder / "matrix.toml").config
    return Placement(config, backend, project.build_context())


def lock_for(platform):
    return Lock(Environment("2.21.0", "2.21.0", "default", "3.11", platform), name="", text="")


def record_prepares(monkeypatch, entry, context):
    """Make a backend's `prepare` say which backend it is, and build nothing."""
    backend_class = type(entry.open(context))
    monkeypatch.setattr(backend_class, "prepare", lambda *_: Runtime({"prepared by": entry.name}, launch=None))


def test_an_added_entry_can_be_chosen_by_the_flag_and_by_the_variable(project, made_up, monkeypatch):
    parser = argparse.ArgumentParser()
    options.add_backend(parser)
    assert options.backend(parser.parse_args(["--backend", "made-up"])) == "made-up"

    monkeypatch.setenv("TFMATRIX_BACKEND", "made-up")
    assert options.backend(parser.parse_args([])) == "made-up"
    assert list(table.choices()) == ["auto", "docker", "venv", "made-up"]

    for platform in ("linux/amd64", "macos/arm64"):
        assert placement_for(project, "made-up").prepare(lock_for(platform), "local").backend == "made-up"


@pytest.mark.parametrize(
    ("words", "line"),
    [
        (["doctor"], "made-up     in order"),
        (["clean"], "made-up: remove=True"),
        (["clean", "--dry-run"], "made-up: remove=False"),
        (["clean", "--keep", "1GB"], "made-up: remove=False"),
    ],
)
def test_doctor_and_clean_ask_an_added_entry(project, made_up, capsys, words, line):
    assert main.run(words) == 0
    assert line in capsys.readouterr().out.splitlines()


@pytest.mark.parametrize(
    ("own_platform", "chosen", "platform", "host", "expected"),
    [
        ("linux/amd64", "venv", "linux/amd64", "local", "venv"),
        ("linux/amd64", "docker", "linux/amd64", "local", "docker"),
        ("linux/amd64", "venv", "linux/arm64", "local", "docker"),
        ("linux/amd64", "auto", "linux/arm64", "local", "docker"),
        ("macos/arm64", "auto", "macos/arm64", "local", "venv"),
        ("macos/arm64", "docker", "macos/arm64", "local", "venv"),
        ("macos/arm64", "venv", "linux/arm64", "local", "docker"),
        ("linux/amd64", "docker", "linux/amd64", "native", "ssh"),
        ("linux/amd64", "venv", "linux/amd64", "engine", "docker"),
    ],
)
def test_where_a_cell_is_placed(project, monkeypatch, own_platform, chosen, platform, host, expected):
    monkeypatch.setattr(placement, "this_platform", lambda: own_platform)
    for entry in table.BACKENDS.values():
        record_prepares(monkeypatch, entry, project.build_context())
    runtime = placement_for(project, chosen).prepare(lock_for(platform), host)
    assert runtime.backend == runtime.identity["prepared by"] == expected


def test_auto_says_once_that_there_is_no_engine(project, monkeypatch, capsys):
    monkeypatch.setattr(placement, "this_platform", lambda: "linux/amd64")
    record_prepares(monkeypatch, table.VENV, project.build_context())

    auto = placement_for(project, "auto")
    for _ in range(2):
        assert auto.prepare(lock_for("linux/amd64"), "local").backend == "venv"
    assert capsys.readouterr().err == "Using virtual environments, since no Docker engine answers.\n"


def test_docker_refuses_macos(project):
    docker = table.DOCKER.open(project.build_context())
    with pytest.raises(NotRun, match="runs only natively on such a Mac"):
        docker.prepare(lock_for("macos/arm64"), None, load(project.folder / "matrix.toml").config)


def test_an_engine_that_answers_badly_is_quoted_and_one_that_is_gone_is_not():
    class Broken(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(500)

    with http.server.HTTPServer(("127.0.0.1", 0), Broken) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        address = f"tcp://127.0.0.1:{server.server_port}"
        with pytest.raises(NotRun, match=r"^no Docker engine answers: .*500"):
            Engine(address)

    with pytest.raises(NotRun, match=r"^no Docker engine answers$"):
        Engine(address)


def test_the_table_imports_no_backend():
    code = "import sys, tfmatrix.backends.table; print(*sys.modules)"
    imported = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"docker", "pydantic", "numpy", "tfmatrix.environments"} & set(imported)


class EngineWith:
    """An engine that has one image, described as Podman or containerd's store describes it."""

    def __init__(self, **description):
        self.description = description
        self.api = self

    def image(self, name):
        return self.description

    def images(self, **_):
        return [self.description]


@pytest.mark.parametrize(
    "name, image, is_pinned",
    [
        ("python:3.11", {"Id": "sha256:1", "RepoDigests": ["docker.io/library/python@sha256:2"]}, True),
        ("shop/base:1", {"Id": "sha256:1", "RepoDigests": ["docker.io/shop/base@sha256:2"]}, True),
        ("built-here:1", {"Id": "sha256:2", "RepoDigests": ["built-here@sha256:2"]}, False),
    ],
)
def test_a_base_is_pinned_whatever_the_engine_calls_it(project, name, image, is_pinned):
    bases._pinned_image(EngineWith(**image), name, name, project.build_context())
    assert (project.folder / "images/locks/bases.json").exists() == is_pinned


def test_clean_finds_our_images_under_podmans_names(monkeypatch):
    monkeypatch.setenv("TFMATRIX_IMAGE_PREFIX", "tfmatrix")
    engine = EngineWith(RepoTags=["localhost/tfmatrix:1", "localhost/app:1"], Size=5)
    assert images.own_images(engine) == {"localhost/tfmatrix:1": 5}


@pytest.mark.parametrize("name, reason", [("ABRT", "it aborted: LLVM ERROR"), ("KILL", "it was ended by signal 9")])
def test_the_last_line_of_a_worker_is_its_reason_only_if_it_aborted(name, reason):
    channel = PipeChannel(["sh", "-c", f"ulimit -c 0; echo LLVM ERROR >&2; kill -{name} $$"])
    assert channel.exit_reason() == reason
    channel.close()
