"""A real Slurm and a real Kubernetes, each of one node and in namespaces of its own, for the length of a block."""

import contextlib
import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import servers
from support import ROOT, lacking, program, wait_for


@contextlib.contextmanager
def _started(script, variables):
    if os.geteuid() != 0 or not Path("/sys/fs/cgroup/memory").exists():
        lacking("a cluster of the tests' own needs root, and version 1 of the control groups")

    folder = Path(tempfile.mkdtemp(prefix="tfmatrix-cluster-"))
    folder.chmod(0o755)
    command = ["bash", ROOT / "tests/clusters" / script, folder]
    try:
        subprocess.run(command, env={**os.environ, **variables}, check=True)
        yield folder
    finally:
        subprocess.run([*command, "stop"])
        shutil.rmtree(folder, ignore_errors=True)


class Scheduler:
    def __init__(self, folder):
        self.folder = folder
        self.variables = {"PATH": f"{folder / 'bin'}:{os.environ['PATH']}"}

    def ask(self, name, *words, stdin=None):
        command = [self.folder / "bin" / name, *words]
        return subprocess.run(command, input=stdin, check=True, capture_output=True, text=True).stdout


class Slurm(Scheduler):
    def table(self, memory="1500M", impossible=False):
        return f'slurm = {{ partition = "{"none" if impossible else "main"}", memory = "{memory}" }}'

    def workers(self):
        return self.ask("squeue", "--noheader", "--format=%i").split()

    def running(self):
        return self.ask("squeue", "--noheader", "--format=%i", "--states=R").split()

    def take_away(self, worker):
        self.ask("scancel", worker)

    @contextlib.contextmanager
    def full(self):
        self.ask("scontrol", "update", "PartitionName=main", "State=DOWN")
        try:
            yield "PartitionDown"
        finally:
            self.ask("scontrol", "update", "PartitionName=main", "State=UP")


class Kubernetes(Scheduler):
    """tfmatrix gets an account with the role of the docs, in a namespace that admits only restricted pods."""

    def __init__(self, folder, registry):
        super().__init__(folder)
        self.registry = registry
        self.ask("kubectl", "create", "namespace", "ml")
        self.ask("kubectl", "label", "namespace", "ml", "pod-security.kubernetes.io/enforce=restricted")
        role = (ROOT / "docs/clusters.md").read_text().split("```yaml\n")[1].split("```")[0]
        self.ask("kubectl", "create", "--filename=-", stdin=role)
        self.ask("kubectl", "-n=ml", "create", "serviceaccount", "user")
        self.ask("kubectl", "-n=ml", "create", "rolebinding", "user", "--role=tfmatrix", "--serviceaccount=ml:user")

        token = self.ask("kubectl", "-n=ml", "create", "token", "user", "--duration=4h").strip()
        self.ask("kubectl", "config", "set-credentials", "user", f"--token={token}")
        self.ask("kubectl", "config", "set-context", "user", "--cluster=test", "--user=user")
        wait_for(lambda: "default" in self.ask("kubectl", "-n=ml", "get", "serviceaccounts"))

    def table(self, memory="1500Mi", impossible=False):
        namespace = "default" if impossible else "ml"
        place = f'context = "user", namespace = "{namespace}", registry = "{self.registry}/ml"'
        return f'kubernetes = {{ {place}, memory = "{memory}" }}'

    def pods(self):
        return json.loads(self.ask("kubectl", "-n=ml", "get", "pods", "--output=json"))["items"]

    def workers(self):
        return [pod["metadata"]["name"] for pod in self.pods()]

    def running(self):
        return [pod["metadata"]["name"] for pod in self.pods() if pod["status"]["phase"] == "Running"]

    def take_away(self, worker):
        self.ask("kubectl", "-n=ml", "delete", "pod", worker)

    @contextlib.contextmanager
    def full(self):
        self.ask("kubectl", "cordon", "node")
        try:
            yield "were unschedulable"
        finally:
            self.ask("kubectl", "uncordon", "node")


@contextlib.contextmanager
def slurm():
    for name in ("slurmctld", "slurmd", "srun", "munged", "ip"):
        program(name)
    with _started("start-slurm.sh", {"PATH": f"{os.environ['PATH']}:/usr/sbin"}) as folder:
        yield Slurm(folder)


@contextlib.contextmanager
def kubernetes():
    """The cluster has a loopback of its own, so each side has a registry, at one address and over one folder."""
    prefix = Path(program("kubelet")).parent.parent
    with _started("start-k8s.sh", {"PREFIX": str(prefix), "BUSYBOX": program("busybox")}) as folder:
        enter = ["nsenter", "--net", f"--target={(folder / 'pid').read_text().strip()}"]
        with servers.registry(folder) as address:
            command = [*enter, program("docker-registry"), "serve", folder / "registry.yml"]
            with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as inside:
                try:
                    yield Kubernetes(folder, address)
                finally:
                    inside.kill()
