"""The one real run that the tests of `compare`, `bug-report` and their guides all read."""

import functools
import json
import subprocess
import sys
import venv

import pytest
from support import BASELINE, NEW, OLD, Project

CASES = ("argmin_relu", "keras_hard_sigmoid", "sparse_adagrad", "mlp_step", "leaky_slope_above_one")


@functools.cache
def _run(folder, built):
    project = Project(folder, built)
    project.copy_cases(*CASES)
    project.matrix(f"[{OLD}, {BASELINE}, {NEW}]", axes="onednn = true")
    project.run(status=1)
    return project


@pytest.fixture(scope="module")
def known(tmp_path_factory, built):
    """A fixture that modules import is set up once for each of them, so the run itself is cached."""
    return _run(tmp_path_factory.getbasetemp() / "known", built)


@functools.cache
def bare_python(project, version):
    """A Python that has the packages of one of the project's environments, and nothing of tfmatrix."""
    cells = json.loads((project.folder / "results/manifest.json").read_text())["cells"]
    lock = next(cell["lock"] for cell in cells if cell["axes"]["tensorflow"] == version)
    site = project.cache.root / "environments" / lock[:24] / "site-packages"
    folder = project.folder.parent / f"python-{version}"
    venv.create(folder, symlinks=True)
    (own,) = folder.glob("lib/*/site-packages")
    (own / "cell.pth").write_text(f"import site; site.addsitedir({str(site)!r})\n")
    return folder / "bin/python"


def reproduce(project, script, version, status):
    """Run a script from another folder, with no inherited variable. It must write no bytecode into the cache."""
    python = bare_python(project, version) if version else sys.executable
    done = subprocess.run([python, "-B", script], cwd="/", env={}, capture_output=True, text=True)
    assert done.returncode == status, f"{done.stdout}\n{done.stderr[-3000:]}"
    return done.stdout
