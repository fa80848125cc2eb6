"""Speed may never change a result, and evidence is reused only when nothing that could change it has changed."""

import json
import os
import re
import shutil
import sys
import sysconfig
import threading
from pathlib import Path

import pytest
from support import IMAGE_PREFIX, RANDOM, ROOT, docker, in_private_mounts
from tfmatrix.environments import pythons
from tfmatrix.execution import reuse
from tfmatrix.execution.limiter import HostLimiter
from tfmatrix.execution.threads import in_parallel
from tfmatrix.store.results import open_results
from tfmatrix.worker.shared.machine import describe
from tfmatrix.worker.shared.messages import Machine

PARTS = {
    "request": {
        "files": {"case.py": "1", "data.npz": "2"},
        "settings": {"threads": 1},
        "mode": "graph",
    },
    "fixture": "3",
    "lock": "4",
    "backend": "docker",
    "runtime": {"base": "5", "python": "6", "emulator": "7"},
    "machine": vars(describe()),
    "worker": "8",
}
MACHINE = ("cpu", "instruction_sets", "cores", "python_build", "libc")
CHANGES = [
    ("fixture",),
    ("lock",),
    ("backend",),
    ("worker",),
    ("request", "files", "case.py"),
    ("request", "files", "data.npz"),
]
CHANGES += [("request", key) for key in PARTS["request"]] + [("runtime", key) for key in PARTS["runtime"]]
CHANGES += [("machine", key) for key in MACHINE]


def key_of(parts):
    work = reuse.work_key(**{name: part for name, part in parts.items() if name != "machine"})
    return reuse.evidence_key(work, Machine(**parts["machine"]), is_in_cluster=False)


@pytest.mark.parametrize("path", CHANGES, ids=".".join)
def test_each_part_is_in_the_key(path):
    changed = holder = json.loads(json.dumps(PARTS))
    assert key_of(changed) == key_of(PARTS)
    for key in path[:-1]:
        holder = holder[key]
    holder[path[-1]] = "other"
    assert key_of(changed) != key_of(PARTS)


def reruns(project, *words, **options):
    """Whether the project's one arm ran, and was not reused."""
    process = project.start("run", *words, **options)
    errors = process.communicate()[1]
    assert process.returncode == 0 and re.search("Ran (1 arms and reused 0|0 arms and reused 1)", errors), errors
    return "Ran 1 arms" in errors


def test_each_change_to_the_work_reruns_the_arm(stub):
    top = 'modes = ["eager"]\nfiles = ["data.txt"]'
    case = stub.case("one", RANDOM)
    stub.write("data.txt", "1")
    stub.matrix(top=top)
    assert reruns(stub) and not reruns(stub) and reruns(stub, "--fresh")
    case.write_text(case.read_text() + "# edited\n")
    assert reruns(stub)
    stub.write("data.txt", "2")
    assert reruns(stub)
    stub.tfmatrix("freeze", "--out", "other", env={"TFMATRIX_CACHE": str(stub.sibling().cache.root.parent)})
    assert reruns(stub, "--fixtures", "other")
    stub.matrix(top=top, axes="threads = 1")
    assert reruns(stub)
    stub.matrix(top=top + "\ntimeout = 900", axes="threads = 1")
    assert not reruns(stub)


def test_each_change_to_the_machine_reruns_the_arm(stub):
    """Each run differs from the first in one thing. The backend's turn is in test_docker.py."""
    stub.case("one", RANDOM)
    stub.matrix(top='modes = ["eager"]')
    assert reruns(stub)

    if len(os.sched_getaffinity(0)) > 1:
        assert reruns(stub, prefix=["taskset", "-c", str(min(os.sched_getaffinity(0)))])

    def on_cpu(description):
        script = 'mount --bind "$1" /proc/cpuinfo && shift && exec "$@"'
        return reruns(stub, prefix=in_private_mounts(script, stub.write("cpuinfo", description)))

    cpu = Path("/proc/cpuinfo").read_text()
    assert not on_cpu(cpu) and on_cpu(re.sub(r"(?m)^(model|CPU part)\s*: ", r"\g<0>9", cpu))

    copy = shutil.copytree(ROOT / "runner", stub.folder / "copy")
    with_copy = {"PYTHONPATH": os.pathsep.join([str(copy), stub.env["PYTHONPATH"]])}
    assert not reruns(stub, env=with_copy)
    with (copy / "tfmatrix/worker/tasks/arm.py").open("a") as worker:
        worker.write("# edited\n")
    assert reruns(stub, env=with_copy)

    (lock,) = (stub.folder / "images/locks").glob("*.txt")
    lock.write_text(lock.read_text() + "# edited\n")
    assert reruns(stub)


@pytest.mark.tensorflow
@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="only then does a cell use the Python that runs tfmatrix")
def test_another_build_of_python_reruns_the_arm(project):
    project.case("one", RANDOM)
    project.matrix(top='modes = ["eager"]')
    assert reruns(project) and not reruns(project)

    with project.cache.in_use():
        other = pythons.fetch("3.11", describe().platform, project.build_context())
    paths = os.pathsep.join([str(ROOT / "runner"), sysconfig.get_path("purelib")])
    assert reruns(project, python=other.folder / "bin/python3", env={"PYTHONPATH": paths})


@pytest.mark.tensorflow
@pytest.mark.exhaustive
def test_another_base_image_reruns_the_arm(project, base_image):
    project.case("one", RANDOM)
    project.matrix(top='modes = ["eager"]')
    assert reruns(project, "--backend", "docker")
    source = docker("create", base_image, "true")
    docker("commit", "--change", "LABEL edition=2", source, f"{IMAGE_PREFIX}-other:1")
    docker("rm", source)
    project.matrix(top=f'modes = ["eager"]\nbase = "{IMAGE_PREFIX}-other:1"')
    assert reruns(project, "--backend", "docker") and not reruns(project, "--backend", "docker")


def test_raising_a_limit_reruns_the_arms_that_hit_it(stub):
    waits_once = f"if not {stub.IS_EAGER} and pauses: time.sleep(pauses.pop())"
    stub.case("slow", f"import time\npauses = [3]\ndef step():\n    {waits_once}\n    return 1.5\n")
    stub.matrix(top="timeout = 2")
    for _ in range(2):
        assert stub.run(status=1).one(mode="graph")["verdict"] == "crash"
    assert "reused 2" in stub.last.stderr
    stub.matrix(top="timeout = 60")
    stub.run().assert_agree()
    assert "Ran 1 arms" in stub.last.stderr


def test_a_run_with_nothing_new_imports_no_tensorflow(stub):
    log = stub.folder / "imports"
    stub.case("one", RANDOM)
    stub.matrix(axes=f'threads = [1, 2]\nenv = {{ STUB_IMPORT_LOG = "{log}" }}')
    first = stub.run()
    assert log.read_text() == "imported\n"  # the two cells share a worker
    assert stub.run() == first and log.read_text() == "imported\n"


@pytest.mark.tensorflow
def test_the_bits_do_not_depend_on_jobs_or_on_fork(project):
    def bits(*words, env=None):
        project.run("--fresh", *words, env=env)
        with open_results(project.folder / "results") as results:
            return {
                key: (results.load(arm).evidence.tensors, results.load(arm).evidence.values)
                for key, arm in results.arms.items()
            }

    project.copy_cases("image_l1")
    project.matrix(axes="onednn = true")
    assert bits("--jobs", 1) == bits("--jobs", 8) == bits(env={"TFMATRIX_START": "spawn"})


@pytest.mark.parametrize(("slots", "memory", "at_once"), [(3, 100, 3), (8, 25, 2), (8, 5, 1)])
def test_parallel_arms_follow_cores_and_memory(slots, memory, at_once):
    limiter, together, inside, most = HostLimiter(slots, memory), threading.Barrier(at_once), set(), []

    def arm(number):
        with limiter.entered(10):
            inside.add(number)
            together.wait(20)
            most.append(len(inside))
            together.wait(20)
            inside.remove(number)

    in_parallel(arm, range(12), 12)
    assert max(most) == at_once
