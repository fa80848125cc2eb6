"""No write of a captured script reaches the user's files, or a later arm."""

import os
import pty
import shutil
import signal
import subprocess
import sys
import tarfile

import pytest
import servers
from support import BASELINE, OLD, contents, in_private_mounts, without_overlay
from test_surroundings import SCRIPT, large_file, passes
from tfmatrix.execution.provisions import MOST_BYTES_COPIED_UNPROTECTED

RELATIVE_WRITES = """
import os, shutil, subprocess
assert open("notes.txt").read() == "mine"
assert open("model.bin", "rb").read(5) == b"large"
open("notes.txt", "w").write("overwritten")
open("model.bin", "wb").write(b"overwritten")
os.mkdir("logs")
os.mkdir("../beside")
os.mkdir(os.path.expanduser("~/in-home"))
"""
ABSOLUTE_WRITES = """
assert open("{outside}/best.ckpt").read() == "mine"
open("{outside}/best.ckpt", "w").write("overwritten")
assert open("{outside}/best.ckpt").read() == "overwritten"
os.mkdir("{outside}/new")
subprocess.run("echo more >> '{outside}/log.csv'", shell=True, check=True)
assert open("{outside}/log.csv").read() == "minemore\\n"
os.remove("{outside}/log.csv")
shutil.rmtree("{outside}/old")
os.mkdir("{outside}/old")
assert os.listdir("{outside}/old") == []
"""


def users_files(project):
    """Fill the project and a folder outside it. Returns that folder, and a script that overwrites all of both."""
    outside = project.folder.parent / "runs, mine"
    for name in ("best.ckpt", "log.csv", "old/weights"):
        project.write(outside / name, "mine")
    project.write("notes.txt", "mine")
    large_file(project.folder / "model.bin")
    return outside, RELATIVE_WRITES + ABSOLUTE_WRITES.format(outside=outside)


def state(project):
    return contents(project.folder.parent / "runs, mine"), contents(project.folder, but=("results", "images"))


@pytest.mark.parametrize("who", ["as it is", "with no right to the machine's mounts"])
def test_an_overlay_absorbs_every_write(stub, who):
    outside, script = users_files(stub)
    shared_memory = f"/dev/shm/tfmatrix-test-{os.getpid()}"
    stub.write("train.py", script + f"os.mkdir('{shared_memory}')\nimport multiprocessing\nmultiprocessing.Lock()\n")
    stub.matrix(cases=SCRIPT)
    before = state(stub)

    prefix = in_private_mounts('exec "$@"')
    passes(stub, prefix=() if who == "as it is" else prefix)

    assert state(stub) == before
    assert not os.path.exists(shared_memory)
    assert not (outside.parent / "beside").exists()
    assert list(stub.cache.scratch.parent.iterdir()) == []
    assert "cannot be contained" not in stub.last.stderr


def test_the_overlay_covers_other_mounts_and_works_where_the_cache_can_hold_none(stub, tmp_path):
    """A cache inside a container lies on an overlay, which cannot be the upper layer of another."""
    for name in ("disk", "upper", "work"):
        (tmp_path / name).mkdir()
    stub.write("train.py", f"assert open('{tmp_path}/disk/a').read() == 'mine'\nopen('{tmp_path}/disk/a', 'w')\n")
    stub.matrix(cases=SCRIPT)
    script = """
        cd "$1" && shift && mount -t tmpfs none disk && printf mine > disk/a &&
        mount -t overlay -o lowerdir=cache,upperdir=upper,workdir=work,userxattr none cache &&
        cd project && "$@" && test "$(cat ../disk/a)" = mine
    """
    passes(stub, prefix=in_private_mounts(script, str(tmp_path)))


def test_with_no_protection_and_nobody_to_ask_the_script_does_not_run(stub, tmp_path):
    stub.write("train.py", f"open('{tmp_path}/it-ran', 'w')\n")
    stub.matrix(cases=SCRIPT)
    with (stub.folder / "huge.bin").open("wb") as file:
        file.truncate(MOST_BYTES_COPIED_UNPROTECTED + 1)

    errors = " ".join(stub.tfmatrix("run", status=2, prefix=without_overlay()).stderr.split())

    assert "The writes of train.py cannot be contained on this machine" in errors
    assert "too large to copy: huge.bin" in errors
    assert "--unprotected" in errors
    assert not (tmp_path / "it-ran").exists()
    assert not (stub.folder / "results").exists()


def test_unprotected_lets_it_run_and_relative_paths_are_still_safe(stub, tmp_path):
    users_files(stub)
    stub.write("train.py", RELATIVE_WRITES + f"open('{tmp_path}/it-ran', 'w')\n")
    stub.matrix(cases=SCRIPT)
    before = state(stub)

    passes(stub, "--unprotected", prefix=without_overlay())

    assert stub.last.stderr.count("The writes of train.py") == 1
    assert (tmp_path / "it-ran").exists()
    assert state(stub) == before


def test_a_case_needs_no_consent(stub):
    stub.case("plain", "def step():\n    return 1.5\n")
    stub.matrix()
    passes(stub, prefix=without_overlay())


@pytest.mark.parametrize(("typed", "status"), [("y\n", 0), ("\n", 2), (None, 130)])
def test_in_a_terminal_it_asks_once_before_the_script_runs(stub, tmp_path, typed, status):
    stub.write("train.py", f"open('{tmp_path}/it-ran', 'w')\n")
    stub.matrix(cases=SCRIPT, axes="onednn = [true, false]")
    ours, theirs = pty.openpty()
    command = [*without_overlay(), sys.executable, "-m", stub.MODULE, "run"]
    process = subprocess.Popen(
        command, cwd=stub.folder, env=stub.env, stdin=theirs, stdout=subprocess.DEVNULL, stderr=theirs
    )
    os.close(theirs)

    shown = b""
    while b"[y/N]" not in shown:
        shown += os.read(ours, 4096)
    assert not (tmp_path / "it-ran").exists()
    if typed:
        os.write(ours, typed.encode())
    else:
        process.send_signal(signal.SIGINT)
    assert process.wait(timeout=60) == status
    with pytest.raises(OSError):  # the terminal has closed
        while True:
            shown += os.read(ours, 4096)

    assert shown.count(b"[y/N]") == 1
    assert (tmp_path / "it-ran").exists() == (status == 0)


TRAINS = """
import numpy as np
import tensorflow as tf
from tensorflow import keras

rows = np.loadtxt(keras.utils.get_file("rows.txt", "{address}/rows.txt"), dtype="float32")
assert os.path.exists(keras.utils.get_file("kept", "{address}/kept.tar.gz", untar=True))
assert open(os.environ["LABELS"]).read() == "labels"
tf.io.write_file("{outside}/by-tensorflow", "x")

weight = tf.Variable([0.3, 0.7])
with tf.GradientTape() as tape:
    loss = tf.reduce_sum((rows * weight) ** 2)
weight.assign_sub(0.01 * tape.gradient(loss, weight))
"""
HOSTS = f"""
[[cell]]
tensorflow = {BASELINE}
host = "engine"
[[cell]]
tensorflow = {BASELINE}
host = "native"
[hosts]
engine = {{ docker = "ssh://remote" }}
native = {{ ssh = "remote" }}
"""


@pytest.mark.tensorflow
def test_a_script_downloads_and_writes_harmlessly_here_in_docker_and_over_ssh(project, base_image, tmp_path):
    outside, writes = users_files(project)
    labels = project.write(tmp_path / "labels/all.txt", "labels")
    kept = project.write(tmp_path / "keras/datasets/kept.tar.gz", "")
    with tarfile.open(kept, "w:gz") as archive:
        archive.add(labels.parent, "kept")
    (tmp_path / "ssh").mkdir()

    with servers.web(tmp_path / "web") as web, servers.sshd(tmp_path / "ssh") as ssh:
        (tmp_path / "web/rows.txt").write_text("0.1 0.2\n0.3 0.4\n")
        project.write("train.py", writes + TRAINS.format(address=web.address, outside=outside))
        project.matrix(OLD, cases=SCRIPT, top='modes = ["eager"]', axes=HOSTS)
        before = state(project), contents(tmp_path / "keras")

        shell = {**ssh.variables, "KERAS_HOME": str(tmp_path / "keras"), "LABELS": str(labels), "no_proxy": "127.0.0.1"}
        rows = project.run("--env", "LABELS", env=shell)
        shutil.rmtree(ssh.cache)

    for backend in ("docker", "ssh"):
        rows.where(mode="eager", against="baseline", backend=backend).assert_agree()
        assert {row["verdict"] for row in rows.where(mode="script", backend=backend)} == {"ran"}
    assert web.requests == ["/rows.txt"]
    assert (state(project), contents(tmp_path / "keras")) == before
