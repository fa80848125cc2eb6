"""A user's project in a temporary folder, driven through the real command."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest
from stub_backend.forked import ForkedCommand
from tfmatrix import digests
from tfmatrix.backends.docker.containers import owner_label
from tfmatrix.environments.context import BuildContext
from tfmatrix.environments.locks import obtain
from tfmatrix.plan.matrix import load
from tfmatrix.progress import ShownProgress
from tfmatrix.store.cache import BUILT, Cache

ROOT = Path(__file__).parent.parent
CASES = ROOT / "tests/cases"
IMAGE_PREFIX = "tfmatrix-test"
AGREE = ("identical", "round-off", "amplified")
# The three environments whose locks ship with tfmatrix, as TOML values.
OLD, BASELINE, NEW = '"2.15.1"', '{ version = "2.21.0", keras = "3.15.1" }', '"2.22.0"'
HEADER = "import numpy as np\nimport tensorflow as tf\n"
# A case whose fixture is another each time that it is frozen.
RANDOM = "import os\ndef inputs():\n    return {'x': list(os.urandom(9))}\ndef step(x):\n    return x\n"


def docker(*words):
    return subprocess.run(["docker", *words], check=True, capture_output=True, text=True).stdout.strip()


def lacking(what):
    """In CI, something that a test needs and lacks fails it; elsewhere it skips it."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(what)


def program(name):
    """The path of a program that a test needs."""
    found = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin:{Path(sys.executable).parent}")
    return found or lacking(f"{name} is not installed")


def in_private_mounts(script, *words):
    """The command that runs a shell script, whose mounts no other process sees."""
    command = [program("unshare"), "--map-root-user", "--mount"]
    if subprocess.run([*command, "true"], capture_output=True).returncode:
        lacking("this machine gives no private mount namespace")
    return [*command, "sh", "-c", script, "sh", *words]


def without_overlay():
    """The words before a command that may mount nothing, and gets no usable user namespace, as on Ubuntu 24.04."""
    return in_private_mounts('exec "$@"', program("setpriv"), "--bounding-set=-sys_admin,-setfcap")


def contents(folder, but=()):
    """All that a folder holds, to tell later whether it has changed. `but` names entries to leave out."""
    found = {}
    for path in folder.rglob("*"):
        place = path.relative_to(folder)
        if place.parts[0] not in but:
            found[str(place)] = path.is_file() and (digests.of_file(path), path.stat().st_mtime_ns)
    return found


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.05)
    return value


class Rows(list):
    def where(self, case=None, mode=None, against=None, **cell):
        wanted = {"case": case, "mode": mode, "against": against}
        found = Rows(
            row
            for row in self
            if all(value in (None, row[key]) for key, value in wanted.items())
            and all(row["cell"][key] == value for key, value in cell.items())
        )
        assert found, f"no row for {wanted} {cell}"
        return found

    def one(self, *args, **kwargs):
        (row,) = self.where(*args, **kwargs)
        return row

    def assert_agree(self):
        others = [(r["case"], r["mode"], r["cell"]["label"], r["detail"]) for r in self if r["verdict"] not in AGREE]
        assert not others, others


class Project:
    """It has a cache of its own, so every arm really runs; only built environments are shared."""

    MODULE = "tfmatrix"
    HEADER = HEADER
    IS_EAGER = "tf.executing_eagerly()"  # for a case that has to work on both kinds of project

    def __init__(self, root, built):
        self.folder, self.cache = root / "project", Cache(root / "cache")
        self.built = built
        self.folder.mkdir(parents=True)
        self.cache.root.mkdir(parents=True)
        for kind in BUILT if built else ():
            (built / kind).mkdir(parents=True, exist_ok=True)
            (self.cache.root / kind).symlink_to(built / kind)
        self.env = {
            **os.environ,
            "TFMATRIX_CACHE": str(root / "cache"),
            "TFMATRIX_BACKEND": "venv",
            "TFMATRIX_IMAGE_PREFIX": IMAGE_PREFIX,
            "TFMATRIX_BASE_REPOSITORY": "127.0.0.1:1/python",  # never a public registry
        }

    def sibling(self, name="sibling", share=True):
        """Another machine's project, with a cache of its own."""
        return type(self)(self.folder.parent / name, self.built if share else None)

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    def case(self, name, body):
        return self.write(f"cases/{name}.py", self.HEADER + textwrap.dedent(body))

    def copy_cases(self, *names):
        for name in names:
            self.write(f"cases/{Path(name).name}.py", (CASES / f"{name}.py").read_text())

    def matrix(self, tensorflow=BASELINE, cases='["cases/*.py"]', top="", axes=""):
        """`top` goes before [matrix]; `axes` goes into it, and may go on with further tables."""
        text = (
            f"cases = {cases}\n{textwrap.dedent(top)}\n[matrix]\ntensorflow = {tensorflow}\n{textwrap.dedent(axes)}\n"
        )
        return self.write("matrix.toml", text)

    def build_context(self):
        return BuildContext(self.folder, self.cache, ShownProgress())

    def environment_variables(self):
        """Variables under which `python -S` has the packages of the baseline cell, once that is built."""
        lock = obtain(load(self.folder / "matrix.toml").baseline.environment, self.build_context())
        return {"PYTHONPATH": str(self.cache.root / "environments" / lock.digest[:24] / "site-packages")}

    def containers(self):
        return docker("ps", "-aq", "--filter", f"label=tfmatrix.cache={owner_label(self.cache)}").split()

    def workers(self):
        """The processes of its venv workers and their arms."""
        found = []
        for path in Path("/proc").glob("[0-9]*/environ"):
            with contextlib.suppress(OSError):
                if f"TMPDIR={self.cache.root}".encode() in path.read_bytes():
                    found.append(int(path.parent.name))
        return found

    def start(self, *words, env=None, prefix=(), python=sys.executable):
        command = [*prefix, python, "-m", self.MODULE, *map(str, words)]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, cwd=self.folder, env={**self.env, **(env or {})}, text=True, **pipes)

    def tfmatrix(self, *words, status=0, env=None, prefix=()):
        """Run the command, and check its exit code unless `status` is None."""
        process = self.start(*words, env=env, prefix=prefix)
        out, errors = process.communicate()
        assert status in (None, process.returncode) and "this is a bug" not in errors, f"{out}\n{errors}"
        return subprocess.CompletedProcess(words, process.returncode, out, errors)

    def rows(self, results="results"):
        return Rows(json.loads(self.tfmatrix("report", results, "--format", "json").stdout)["rows"])

    def run(self, *words, status=0, env=None, prefix=()):
        self.last = self.tfmatrix("run", "--format", "json", *words, status=status, env=env, prefix=prefix)
        return Rows(json.loads(self.last.stdout)["rows"])


class StubProject(Project):
    """A project whose cases are numpy, and run on the stub backend."""

    MODULE = "stub_backend"
    HEADER = "import os\nimport numpy as np\n"
    IS_EAGER = "(os.environ['STUB_RUNNER'] == 'eager')"

    def __init__(self, root, built=None):
        super().__init__(root, None)
        paths = [str(ROOT / "tests"), *filter(None, [os.environ.get("PYTHONPATH")])]
        self.env.update(TFMATRIX_BACKEND="stub", PYTHONPATH=os.pathsep.join(paths))

    def start(self, *words, env=None, prefix=(), signal_at=None):
        if prefix or "PYTHONPATH" in (env or {}):  # these need a new interpreter
            return super().start(*words, env=env, prefix=prefix)
        return ForkedCommand(list(map(str, words)), self.folder, {**self.env, **(env or {})}, signal_at)
