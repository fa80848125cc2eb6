import os
import shutil
import subprocess
from pathlib import Path

import hypothesis
import pytest
from support import IMAGE_PREFIX, ROOT, Project, StubProject, docker, lacking

# Every run tries the same examples, and none depends on how busy the machine is.
hypothesis.settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[hypothesis.HealthCheck.too_slow]
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """Environments and Pythons, which all tests share. TFMATRIX_TEST_BUILT names a folder that keeps them."""
    kept = os.environ.get("TFMATRIX_TEST_BUILT")
    folder = Path(kept) if kept else tmp_path_factory.mktemp("built")
    yield folder
    if not kept:
        shutil.rmtree(folder)


@pytest.fixture
def project(tmp_path, built):
    yield Project(tmp_path, built)
    shutil.rmtree(tmp_path, ignore_errors=True)


@pytest.fixture
def stub(tmp_path):
    """A project on the stub backend, which needs no TensorFlow."""
    return StubProject(tmp_path)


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
    yield f"{IMAGE_PREFIX}-base:{docker('version', '--format', '{{.Server.Arch}}')}"
    if not os.environ.get("TFMATRIX_TEST_BUILT"):
        docker("rmi", *docker("images", "--format", "{{.Repository}}:{{.Tag}}", f"{IMAGE_PREFIX}*").split())
