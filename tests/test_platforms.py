"""The README's commands start on every platform, and a cell runs the TensorFlow that its label says."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from support import BASELINE, ROOT, program
from tfmatrix.environments import locks
from tfmatrix.environments.install import install
from tfmatrix.errors import Problem
from tfmatrix.plan import support
from tfmatrix.plan.matrix import environments, load
from tfmatrix.plan.values import PLATFORMS
from tfmatrix.report import notes
from tfmatrix.store.documents import CellRecord

FINE = "def step():\n    return 1.5\n"
OTHER_PLATFORMS = [platform for platform in PLATFORMS if platform != "linux/amd64"]


def words(text):
    return " ".join(text.split())


@pytest.mark.parametrize(
    "platform, version, onednn, falls_back",
    [
        ("linux/amd64", "2.21.0", True, False),
        ("linux/arm64", "2.21.0", True, False),
        ("macos/arm64", "2.21.0", False, True),
        ("macos/amd64", "2.15.1", True, True),
    ],
)
def test_the_shipped_matrix_has_a_baseline_on_every_platform(platform, version, onednn, falls_back):
    matrix = load(ROOT / "matrix.toml", platform)
    assert (matrix.baseline.environment.version, matrix.baseline.axes["onednn"]) == (version, onednn)
    assert bool(matrix.baseline_note) == falls_back
    assert len(matrix.named) == 2 and not any(map(support.why_no_cell, matrix.named))


@pytest.mark.parametrize("platform", PLATFORMS)
@pytest.mark.parametrize("file", [[], ["cases/one.py"]])
def test_what_init_writes_is_planned_on_every_platform(stub, platform, file):
    stub.case("one", FINE)
    stub.tfmatrix("init", *file)
    planned = words(stub.tfmatrix("plan", "--default-platform", platform).stdout)
    if platform.startswith("linux"):
        assert "it is the baseline here" not in planned
    if platform == "macos/arm64":  # it has no oneDNN
        assert "it is the baseline here" in planned


def test_only_a_baseline_that_lacks_by_chance_of_the_machine_falls_back(stub):
    stub.case("one", FINE)
    with pytest.raises(Problem, match="the baseline cannot exist"):
        load(stub.matrix(axes='onednn = [true, false]\nplatform = "macos/arm64"'), "macos/arm64")
    with pytest.raises(Problem, match="the baseline cannot exist"):
        load(stub.matrix('["2.4.4", "2.15.1"]', axes="onednn = true"), "macos/amd64")

    matrix = load(stub.matrix(axes="[[cell]]\nonednn = true"), "macos/arm64")
    assert len(matrix.cells) == 2 and matrix.named == []


def default_locks(project, platform):
    shutil.copy(ROOT / "matrix.toml", project.folder)
    matrix = load(project.folder / "matrix.toml", platform)
    return [locks.obtain(environment, project.build_context()) for environment in environments(matrix.cells)]


@pytest.mark.tensorflow
@pytest.mark.parametrize(
    "platform, most",
    [
        ("macos/arm64", 1),
        ("macos/amd64", 1),
        *(pytest.param(platform, None, marks=pytest.mark.exhaustive) for platform in OTHER_PLATFORMS),
    ],
)
def test_the_default_locks_install_and_hold_tensorflow(project, platform, most):
    project = project.sibling(share=False)
    magic = b"\x7fELF" if platform.startswith("linux") else b"\xcf\xfa\xed\xfe"
    with project.cache.in_use():
        for lock in default_locks(project, platform)[:most]:
            site = install(lock, project.build_context())
            library = next((site / "tensorflow").glob("libtensorflow_framework*"))
            with library.open("rb") as file:
                assert file.read(4) == magic
            assert (site / "keras/__init__.py").is_file()
            shutil.rmtree(site)


@pytest.mark.tensorflow
def test_a_stored_lock_with_the_empty_wheel_is_made_again(project):
    stored = "# tfmatrix lock, format 1\ntensorflow-macos==2.15.1 \\\n    --hash=sha256:00\n"
    project.write("images/locks/tensorflow-2.15.1_python-3.11_macos-arm64.txt", stored)
    assert default_locks(project, "macos/arm64")[0].packages["tensorflow"] == "2.15.1"


@pytest.mark.tensorflow
def test_an_override_of_the_projects_cannot_change_the_version_unseen(project):
    project.case("one", FINE)
    project.write("pyproject.toml", '[tool.uv]\noverride-dependencies = ["tensorflow-cpu==2.19.0"]\n')
    project.matrix('"2.18.1"')
    assert "has TensorFlow 2.19.0, though the cell asks for 2.18.1" in words(project.tfmatrix("run", status=2).stderr)
    assert not list(project.folder.glob("images/locks/*"))


def test_an_edited_lock_cannot_change_the_version_unseen(stub):
    stub.case("one", FINE)
    stub.matrix()
    stub.run()
    (lock,) = stub.folder.glob("images/locks/*.txt")
    lock.write_text(lock.read_text().replace("tensorflow-cpu==2.21.0", "tensorflow-cpu==2.20.0"))
    assert "has TensorFlow 2.20.0" in words(stub.tfmatrix("run", status=2).stderr)


def test_one_version_that_stands_for_two_releases_gets_a_note(stub):
    stub.case("one", FINE)
    axes = {**load(stub.matrix()).baseline.axes, "tensorflow": "2.22"}
    used = {"linux/amd64": "2.22.0", "linux/arm64": "2.22.1"}
    cells = [CellRecord(id=key, axes={**axes, "platform": key}, in_effect={"tensorflow": used[key]}) for key in used]
    (note,) = notes._on_unlike_releases(cells)
    assert "2.22.0 on linux/amd64; 2.22.1 on linux/arm64" in note.text
    assert notes._on_unlike_releases(cells[:1]) == []


@pytest.mark.tensorflow
def test_a_plugin_outside_the_lock_is_not_loaded_and_the_devices_are_recorded(project):
    plugin = project.write("base/site-packages/tensorflow-plugins/libbroken.so", "no library")
    script = f"import sys\nsys.path.append({str(plugin.parent.parent)!r})\nimport tensorflow as tf\ny = tf.ones(2)\n"
    project.write("imports.py", script)
    project.matrix(cases='[{ script = "imports.py", outputs = ["y"] }]')
    project.run().assert_agree()
    (cell,) = json.loads(project.last.stdout)["cells"]
    assert cell["recorded"]["in_effect"]["devices"] == ["CPU"]


def test_packages_for_a_gpu_get_a_word(stub):
    stub.case("one", FINE)
    matrix = load(stub.matrix(axes='packages = ["tensorflow[and-cuda]"]'))
    shipped = (locks.SHIPPED_FOLDER / "tensorflow-2.21.0_keras-3.15.1_python-3.11_linux-amd64.txt").read_text()
    stub.write(f"images/locks/{locks.lock_name(matrix.baseline.environment)}", shipped)
    assert "cells run on the CPU" in words(stub.tfmatrix("run").stdout)


@pytest.mark.tensorflow
def test_explain_tries_onednns_matrix_multiply(project):
    is_off = "os.environ.get('TENSORFLOW_USE_CUSTOM_CONTRACTION_KERNEL') == 'false'"
    project.case("one", f"import os\ndef step():\n    assert {is_off}\n    return tf.ones(2)\n")
    project.matrix(BASELINE, top='modes = "eager"', axes="onednn = false")
    project.run(status=1)
    assert "its matrix multiply too, the error ends" in words(project.tfmatrix("explain", status=None).stdout)


def test_make_names_a_python_that_is_too_old_and_leaves_no_venv(tmp_path):
    for name in ("Makefile", "pyproject.toml"):
        shutil.copy(ROOT / name, tmp_path)
    old = tmp_path / "python3.9"
    old.write_text(f'#!/bin/sh\nexec {sys.executable} -c "import sys; sys.version_info = (3, 9); $2"\n')
    old.chmod(0o755)

    done = subprocess.run([program("make"), "matrix", f"PYTHON={old}"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode != 0 and "needs Python 3.10 or later" in done.stderr
    assert not (tmp_path / ".venv").exists()


def test_windows_is_sent_to_wsl():
    code = "import sys; sys.platform = 'win32'; import tfmatrix.cli.main"
    environment = {**os.environ, "PYTHONPATH": str(ROOT / "runner")}
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)
    assert done.returncode != 0 and "WSL" in done.stderr and "Traceback" not in done.stderr


def test_the_workflow_keeps_the_package_as_text(stub):
    stub.case("one", FINE)
    stub.matrix()
    text = stub.tfmatrix("workflow", "--package", 'a"b: ${{ secrets.X }}').stdout
    assert """TFMATRIX_PACKAGE: "a\\"b: ${{ '${{' }} secrets.X }}"\n""" in text
