"""Locks, old and new versions, and a user's own environment."""

import base64
import functools
import http.server
import json
import re
import subprocess
import sys
import threading
import zipfile

import pytest
from support import BASELINE, OLD, ROOT
from test_own_work import example
from tfmatrix.environments import uv_settings
from uv import find_uv_bin

SESSION = 'modes = ["session", "eager", "graph", "xla"]'
REPORTS = '["softmax-backprop", "second-order", { case = "optimizers", steps = 4, modes = ["session", "graph"] }]'


def locks(project):
    return {path.name: path.read_text() for path in (project.folder / "images/locks").glob("*.txt")}


def only_lock(project, pattern):
    (path,) = (project.folder / "images/locks").glob(pattern)
    return path.read_text()


def pins_in(lock):
    return re.findall(r"(?m)^\S+==\S+", lock)


def write_wheel(folder, name, version, files):
    path = folder / f"{name}-{version}-py3-none-any.whl"
    about = f"{name}-{version}.dist-info"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(f"{about}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
        archive.writestr(f"{about}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr(f"{about}/RECORD", "")
        for place, text in files.items():
            archive.writestr(place, text)


def check_old_versions(project, versions, backend):
    project.matrix(json.dumps(versions), cases=REPORTS, top=SESSION)
    rows = project.run("--backend", backend, status=None)

    for row in rows:
        if row["case"] != "optimizers":
            assert not row["fails"], (row["case"], row["mode"], row["cell"]["label"], row["detail"])
    for version in versions:
        rows.where("softmax-backprop", "session", "reference", tensorflow=version, backend=backend).assert_agree()
    for version in {"1.15.5", "2.8.4"} & set(versions):
        rows.where("optimizers", against="mode", tensorflow=version).assert_agree()
    assert rows.one("second-order", "xla", "mode", tensorflow="1.15.5")["verdict"] == "unsupported"


@pytest.mark.tensorflow
@pytest.mark.parametrize("newer", ["2.12.1", pytest.param("2.8.4", marks=pytest.mark.exhaustive)])
def test_old_versions_in_virtual_environments(project, newer):
    check_old_versions(project, [newer, "1.15.5"], "venv")


@pytest.mark.exhaustive
@pytest.mark.tensorflow
def test_old_versions_in_docker(project, base_image):
    check_old_versions(project, ["2.8.4", "1.15.5", "2.12.1"], "docker")


@pytest.mark.tensorflow
def test_locks_for_other_platforms_and_open_versions(project):
    cells = [
        ("2.18", "linux/amd64", "tensorflow-cpu==2.18.1"),
        ("nightly", "linux/amd64", r"tf-nightly==[\d.]+dev\d{8}"),
        ("2.15.1", "linux/arm64", "tensorflow-cpu-aws==2.15.1"),
        ("2.12.0", "macos/arm64", "tensorflow-macos==2.12.0"),
        ("2.15.1", "macos/arm64", "tensorflow==2.15.1"),
        ("2.21.0", "macos/arm64", "tensorflow==2.21.0"),
        ("2.16.2", "macos/amd64", "tensorflow==2.16.2"),
    ]
    tables = "".join(f'[[cell]]\ntensorflow = "{version}"\nplatform = "{platform}"\n' for version, platform, _ in cells)
    project.matrix(cases='["resnet50"]', axes=tables)
    project.tfmatrix("lock")

    for version, platform, pin in cells:
        text = only_lock(project, f"*-{version}_*{platform.replace('/', '-')}*")
        assert re.search(rf"(?m)^{pin} \\\n +--hash=sha256:", text)
        assert "://" not in text


@pytest.mark.parametrize("tensorflow", ['"2.17.9"', '{ version = "2.21.0", keras = "3.99.1" }'])
@pytest.mark.tensorflow
def test_a_version_that_does_not_exist_stops_the_run(project, tensorflow):
    project.matrix(f"[{BASELINE}, {tensorflow}]", cases='["resnet50"]')
    assert "has no version" in project.tfmatrix("run", status=2).stderr
    assert not (project.folder / "results").exists()


@pytest.mark.tensorflow
def test_a_release_without_a_cpu_wheel_takes_the_full_one(project):
    (project.folder / "wheels").mkdir()
    write_wheel(project.folder / "wheels", "tensorflow", "2.99.1", {"tensorflow/__init__.py": ""})
    project.matrix('"2.99.1"', cases='["resnet50"]')
    project.tfmatrix("lock", env={"UV_FIND_LINKS": str(project.folder / "wheels")})
    assert re.search(r"(?m)^tensorflow==2\.99\.1", only_lock(project, "*2.99.1*"))


def test_a_lock_of_a_newer_format_is_refused(project):
    project.matrix(cases='["resnet50"]')
    project.tfmatrix("lock")
    ((name, text),) = locks(project).items()
    project.write(f"images/locks/{name}", text.replace("format 1", "format 2"))
    assert "upgrade tfmatrix" in project.tfmatrix("run", status=2).stderr


@pytest.mark.tensorflow
def test_a_private_index_from_pips_settings_leaves_no_trace(project):
    class Private(http.server.SimpleHTTPRequestHandler):
        def send_head(self):
            if self.headers.get("Authorization") == f"Basic {base64.b64encode(b'me:hunter2').decode()}":
                return super().send_head()
            return self.send_error(401)

    (project.folder / "index/secret-sauce").mkdir(parents=True)
    write_wheel(project.folder / "index/secret-sauce", "secret_sauce", "1.0", {"secret_sauce.py": "VALUE = 1.5\n"})

    handler = functools.partial(Private, directory=project.folder / "index")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        config = project.write(
            "pip.conf", f"[global]\nextra-index-url = http://me:hunter2@127.0.0.1:{server.server_port}/\n"
        )
        project.case("sauce", "import secret_sauce\ndef step():\n    return secret_sauce.VALUE\n")
        project.matrix(top='modes = ["eager"]', axes='packages = ["secret-sauce"]')
        project.run(env={"PIP_CONFIG_FILE": str(config)}).assert_agree()
        server.shutdown()

    for path in [*project.folder.glob("results/**/*"), *project.folder.glob("images/**/*")]:
        if path.is_file():
            assert b"hunter2" not in path.read_bytes()
            assert b"127.0.0.1" not in path.read_bytes()


def test_uvs_own_settings_win_over_pips(tmp_path):
    given = {
        "PIP_INDEX_URL": "http://127.0.0.1:1/pip",
        "PIP_PROXY": "http://127.0.0.1:2",
        "XDG_CONFIG_HOME": str(tmp_path),
    }
    variables = uv_settings.settings(given, tmp_path).variables
    assert variables["UV_DEFAULT_INDEX"] == given["PIP_INDEX_URL"]
    assert variables["ALL_PROXY"] == given["PIP_PROXY"]

    (tmp_path / "uv.toml").write_text('[[index]]\nurl = "http://127.0.0.1:1/uv"\n')
    assert "UV_DEFAULT_INDEX" not in uv_settings.settings(given, tmp_path).variables


@pytest.mark.tensorflow
def test_legacy_keras_and_a_setting_that_does_not_take(project):
    project.copy_cases("keras_hard_sigmoid", "keras_batchnorm")
    cell = '[[cell]]\nname = "forced"\nonednn = true\nenv = { TF_ENABLE_ONEDNN_OPTS = "0" }'
    project.matrix(
        f'[{OLD}, {{ version = "2.21.0", keras = "legacy" }}]', top='modes = ["eager", "session"]', axes=cell
    )

    rows = project.run()

    legacy = rows.one("keras_hard_sigmoid", "eager", "baseline", keras="legacy")["cell"]
    assert legacy["resolved"]["keras"].startswith("2.21")
    assert "did not take" in rows.one("keras_batchnorm", "eager", "repeat", name="forced")["notes"][0]


@pytest.mark.exhaustive
@pytest.mark.tensorflow
def test_production_pins_and_a_patched_wheel(project):
    shipped_lock = next(ROOT.glob("images/locks/*2.15.1*")).read_text()
    pins = pins_in(re.sub(r"(?m)^six==\S+", "six==1.16.0", shipped_lock))
    project.write("prod.lock", "--index-url http://me:hunter2@127.0.0.1:1/\n" + "\n".join(pins))

    download = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "--python-version", "3.11"]
    subprocess.run([*download, "tensorflow-cpu==2.21.0"], cwd=project.folder, check=True)
    (built,) = project.folder.glob("*.whl")
    with zipfile.ZipFile(built, "a") as archive:
        archive.writestr("tensorflow/patched.py", "")

    project.write("matrix.toml", example("matrix.toml, for your own environment"))
    project.case(
        "which",
        """
        import importlib.util, six
        def step():
            return {"six": six.__version__, "patched": bool(importlib.util.find_spec("tensorflow.patched"))}
        def reference():
            return {"six": "1.16.0", "patched": False}
        """,
    )

    rows = project.run(status=1)
    rows.where(tensorflow="prod.lock").assert_agree()
    assert "patched" in rows.one(mode="eager", against="reference", label="patched")["failing"]

    assert pins_in(only_lock(project, "*2.15.1*")) == pins
    for text in locks(project).values():
        assert "://" not in text
        assert str(project.folder) not in text


@pytest.mark.tensorflow
def test_installed_from_a_wheel_away_from_the_checkout(project):
    def uv_does(*words):
        subprocess.run([find_uv_bin(), *words, "-q"], cwd=project.folder, check=True)

    def installed(command):
        words = ["tool/bin/tfmatrix", command]
        return subprocess.run(words, cwd=project.folder, env=project.env, check=True, capture_output=True, text=True)

    uv_does("build", "--wheel", ROOT, "-o", "dist", "--python", sys.executable)
    uv_does("venv", "tool", "--python", sys.executable)
    uv_does("pip", "install", "--python", "tool", *project.folder.glob("dist/*.whl"))

    installed("init")
    assert (project.folder / "matrix.toml").read_text() == (ROOT / "matrix.toml").read_text()

    project.matrix(cases='["second-order"]')
    assert "locking" not in installed("run").stderr
    project.rows().assert_agree()
