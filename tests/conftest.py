"""Fixtures, and what lets the tests run in several processes at once."""

import compileall
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import hypothesis
import pytest
import stub_backend
from support import IMAGE_PREFIX, ROOT, Project, StubProject, docker, lacking

# Every run tries the same examples, and none depends on how busy the machine is.
hypothesis.settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[hypothesis.HealthCheck.too_slow]
)
hypothesis.settings.load_profile("seeded")

# This variable names a folder for all of a run's processes. The first one makes it, and removes it at the end.
SHARED = "TFMATRIX_TEST_SHARED"
KEPT = os.environ.get("TFMATRIX_TEST_BUILT")
# The tests that use one of these fixtures go to one process: Docker's look at the whole engine, and `known` is slow.
SHARED_BETWEEN_MODULES = ("base_image", "known")


def is_first_process(config):
    return not hasattr(config, "workerinput")


def pytest_configure(config):
    if is_first_process(config):
        os.environ[SHARED] = tempfile.mkdtemp(prefix="tfmatrix-tests-")
        # The tests start tfmatrix hundreds of times, and it may be set to write no bytecode itself.
        compileall.compile_dir(ROOT / "runner", quiet=2)
        os.environ["STUB_WORKER"] = os.path.join(os.environ[SHARED], "stub-worker")
        stub_backend.write_worker(os.environ["STUB_WORKER"])


def pytest_unconfigure(config):
    if not is_first_process(config):
        return
    shared = Path(os.environ[SHARED])
    # Removing gigabytes of small files mostly waits for the disk, so it all goes on at once.
    removals = [subprocess.Popen(["rm", "-rf", folder]) for folder in shared.glob("built/*/*")]
    if (shared / "has-images").exists() and not KEPT:
        docker("rmi", *docker("images", "--format", "{{.Repository}}:{{.Tag}}", f"{IMAGE_PREFIX}*").split())
    for removal in removals:
        removal.wait()
    shutil.rmtree(shared)


def group_of(test):
    """The name of the tests that have to run in the same process as this one, if there are any."""
    for name in SHARED_BETWEEN_MODULES:
        if name in test.fixturenames:
            return name
    for definitions in test._fixtureinfo.name2fixturedefs.values():
        if definitions[-1].scope == "module":
            return test.path.stem
    return None


@pytest.hookimpl(tryfirst=True)  # before pytest-xdist reads the marks
def pytest_collection_modifyitems(items):
    for test in items:
        if group := group_of(test):
            test.add_marker(pytest.mark.xdist_group(group))


@pytest.fixture(scope="session")
def built():
    """Environments and Pythons, which all tests share. TFMATRIX_TEST_BUILT names a folder that keeps them."""
    return Path(KEPT) if KEPT else Path(os.environ[SHARED], "built")


@pytest.fixture
def project(tmp_path, built):
    yield Project(tmp_path, built)
    shutil.rmtree(tmp_path, ignore_errors=True)


@pytest.fixture
def stub(tmp_path):
    """A project on the stub backend, which needs no TensorFlow."""
    return StubProject(tmp_path)


@pytest.fixture(params=["stub", pytest.param("project", marks=pytest.mark.tensorflow)])
def either(request):
    """Runs a test on the stub backend, and again on real TensorFlow."""
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="module")
def shared_project(tmp_path_factory, built):
    """One project for a module whose tests read a single run."""
    folder = tmp_path_factory.mktemp("shared")
    yield Project(folder, built)
    shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture(scope="session")
def base_image():
    """A Docker engine, with base images of the tests' own."""
    if not shutil.which("docker") or subprocess.run(["docker", "info"], capture_output=True).returncode:
        lacking("no Docker engine answers")
    environment = {**os.environ, "TFMATRIX_IMAGE_PREFIX": IMAGE_PREFIX}
    subprocess.run(["make", "base-image"], cwd=ROOT, env=environment, check=True, capture_output=True)
    Path(os.environ[SHARED], "has-images").touch()
    return f"{IMAGE_PREFIX}-base:{docker('version', '--format', '{{.Server.Arch}}')}"
