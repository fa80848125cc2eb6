"""Other hosts, through a real sshd on loopback."""

import json
import shutil
import subprocess

import pytest
import servers
from support import wait_for
from tfmatrix.worker.shared.machine import from_sysctl

HOSTS = """
onednn = true
host = ["local", "native", "engine", "down", "stranger"]
[hosts]
native = { ssh = "remote" }
engine = { docker = "ssh://remote" }
down = { ssh = "down" }
stranger = { ssh = "stranger" }
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ssh")
    with servers.sshd(folder) as running:
        yield running
    shutil.rmtree(folder)


def is_sleeping():
    return subprocess.run(["pgrep", "-f", "^sleep 4.321"], capture_output=True).stdout


def cut_connections(server):
    """Kill the processes that serve the open sessions, and leave the server listening."""
    sessions = subprocess.run(["pgrep", "-P", str(server.process.pid)], capture_output=True, text=True).stdout.split()
    subprocess.run(["pkill", "-KILL", "-P", ",".join(sessions), "^sshd"])
    subprocess.run(["kill", "-KILL", *sessions])


@pytest.mark.tensorflow
def test_cells_run_natively_and_in_docker_over_ssh(project, server, base_image):
    project.copy_cases("mlp_step")
    project.write("src/shared_value.py", "VALUE = 1.5\n")
    project.case(
        "own",
        """
        import os, shared_value
        assert "TF_LEAK" not in os.environ
        def step():
            return shared_value.VALUE
        """,
    )
    project.matrix(top='files = ["src"]', axes=HOSTS)

    rows = project.run(status=1, env=server.variables)

    for host, backend in (("native", "ssh"), ("engine", "docker")):
        for row in rows.where(against="baseline", host=host, backend=backend):
            assert row["verdict"] == "identical"
    for host, words in (("down", "refused"), ("stranger", "Host key verification failed")):
        for row in rows.where(host=host):
            assert row["verdict"] == "not-run"
            assert words in row["detail"]

    remote = server.cache / "tfmatrix/remote"
    assert list(remote.glob("packages-*/site-packages/tensorflow"))
    assert list(remote.glob("tmp/*")) == []


@pytest.mark.parametrize(
    "table", ['ssh = "remote"', pytest.param('docker = "ssh://remote"', marks=pytest.mark.exhaustive)]
)
@pytest.mark.tensorflow
def test_a_cut_connection_costs_its_own_rows_and_the_next_run_fills_them(project, server, base_image, table):
    project.case(
        "slow",
        """
        import os, subprocess, sys
        def step():
            if "FAR" in os.environ and not tf.executing_eagerly():
                subprocess.run(["sleep", "4.321"])
            return tf.constant(1.5)
        """,
    )
    project.matrix(axes=f'[[cell]]\nhost = "far"\nenv = {{ FAR = "1" }}\n[hosts.far]\n{table}')

    process = project.start("run", env=server.variables)
    wait_for(is_sleeping, 300)
    cut_connections(server)
    process.communicate()

    assert process.returncode == 1
    assert project.rows().one(mode="graph", against="mode", host="far")["verdict"] == "not-run"
    project.rows().where(host="local").assert_agree()

    project.run(env=server.variables).assert_agree()
    assert project.containers() == []


@pytest.mark.tensorflow
def test_a_context_by_name_and_one_that_does_not_exist(project, server, base_image):
    variables = {**server.variables, "DOCKER_CONFIG": str(project.folder / "docker")}
    subprocess.run(["docker", "context", "create", "farm", "--docker", "host=ssh://remote"], env=variables, check=True)
    project.case("one", "def step():\n    return 1.5\n")
    hosts = 'host = ["known", "typo"]\n[hosts]\nknown = { docker = "farm" }\ntypo = { docker = "fram" }'
    project.matrix(top='modes = ["eager"]', axes=hosts)

    rows = project.run(status=1, env=variables)

    rows.where(host="known", backend="docker").assert_agree()
    assert "no Docker context named fram" in rows.one(against="repeat", host="typo")["detail"]


def test_a_macs_chip_is_read_from_sysctl():
    found = from_sysctl(
        "hw.memsize: 1024\nhw.optional.neon: 1\nhw.optional.arm.FEAT_SME: 0\nmachdep.cpu.brand_string: Apple M1\n"
    )
    assert found.cpu == "Apple M1"
    assert found.instruction_sets == ["neon"]
    assert found.memory == 1024


def on_host(project, place, server):
    """Write a matrix whose one cell is in Docker or behind SSH, and give the variables that a command needs for it."""
    project.copy_cases("argmin_relu")
    if place == "docker":
        project.matrix(axes="onednn = true")
        return {"TFMATRIX_BACKEND": "docker"}
    project.matrix(axes='onednn = true\nhost = "native"\n[hosts]\nnative = { ssh = "remote" }')
    return server.variables


@pytest.mark.tensorflow
@pytest.mark.parametrize("place", ["docker", "ssh"])
def test_explain_works_in_docker_and_over_ssh(project, server, base_image, place):
    variables = on_host(project, place, server)
    assert project.run(status=1, env=variables).one(mode="graph", against="mode")["cell"]["backend"] == place

    found = json.loads(project.tfmatrix("explain", "--format", "json", env=variables).stdout)
    assert (found["passes"], found["ops"]) == (["arithmetic_optimization"], ["Relu", "ArgMin"])
    assert "eager:" in found["minimal"]["printed"]


@pytest.mark.tensorflow
@pytest.mark.exhaustive
@pytest.mark.parametrize("place", ["docker", "ssh"])
def test_bisect_works_in_docker_and_over_ssh(project, server, base_image, place):
    variables = on_host(project, place, server)
    words = ["bisect", "argmin_relu", "--old", "2.21.0", "--new", "2.22.0", "--format", "json"]
    found = json.loads(project.tfmatrix(*words, env=variables).stdout)
    assert (found["first_new"], found["followed"]) == ("2.22.0", "verdict")
