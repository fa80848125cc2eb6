"""Speed may never change a result, and evidence is reused only when nothing that could change it has changed."""

import json
import os
import threading

import pytest
from tfmatrix.run import reuse
from tfmatrix.run.gate import Gate, in_parallel
from tfmatrix.store.results import open_results
from tfmatrix.worker.machine import describe

PARTS = {
    "request": {
        "files": {"case.py": "1", "data.npz": "2"},
        "fixture": "3",
        "settings": {"threads": 1},
        "mode": "graph",
    },
    "lock": "4",
    "backend": "docker",
    "runtime": {"base": "5", "python": "6", "emulator": "7"},
    "machine": describe(),
    "worker": "8",
}
MACHINE = ("cpu", "instruction_sets", "cores", "python_build", "libc")
CHANGES = [("lock",), ("backend",), ("worker",), ("request", "files", "case.py"), ("request", "files", "data.npz")]
CHANGES += [("request", key) for key in PARTS["request"]] + [("runtime", key) for key in PARTS["runtime"]]
CHANGES += [("machine", key) for key in MACHINE]


@pytest.mark.parametrize("path", CHANGES, ids=".".join)
def test_each_part_is_in_the_key(path):
    changed = holder = json.loads(json.dumps(PARTS))
    assert reuse.evidence_key(**changed) == reuse.evidence_key(**PARTS)
    for key in path[:-1]:
        holder = holder[key]
    holder[path[-1]] = "other"
    assert reuse.evidence_key(**changed) != reuse.evidence_key(**PARTS)


@pytest.mark.tensorflow
def test_each_change_in_turn_reruns_the_arm(project):
    def reruns(*words, prefix=()):
        process = project.start("run", *words, prefix=prefix)
        errors = process.communicate()[1]
        assert process.returncode == 0, errors
        return "Ran 1 arms" in errors

    top = 'modes = ["eager"]\nfiles = ["data.txt"]'
    case = project.case(
        "one", "import os\ndef inputs():\n    return {'x': list(os.urandom(9))}\ndef step(x):\n    return x\n"
    )
    project.write("data.txt", "1")
    project.matrix(top=top)
    assert reruns() and not reruns() and reruns("--fresh")
    case.write_text(case.read_text() + "# edited\n")
    assert reruns()
    project.write("data.txt", "2")
    assert reruns()
    project.tfmatrix("freeze", "--out", "other", env={"TFMATRIX_CACHE": str(project.sibling().cache.root.parent)})
    assert reruns("--fixtures", "other")
    project.matrix(top=top, axes="threads = 1")
    assert reruns()
    if len(os.sched_getaffinity(0)) > 1:
        assert reruns(prefix=["taskset", "-c", str(min(os.sched_getaffinity(0)))])
    project.matrix(top=top + "\ntimeout = 900", axes="threads = 1")
    assert not reruns()


@pytest.mark.tensorflow
def test_raising_a_limit_reruns_the_arms_that_hit_it(project):
    project.case(
        "slow", "import time\ndef step():\n    time.sleep(0 if tf.executing_eagerly() else 4)\n    return 1.5\n"
    )
    project.matrix(top="timeout = 3")
    for _ in range(2):
        assert project.run(status=1).one(mode="graph")["verdict"] == "crash"
    assert "reused 2" in project.last.stderr
    project.matrix(top="timeout = 60")
    project.run().assert_agree()
    assert "Ran 1 arms" in project.last.stderr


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
    gate, together, inside, most = Gate(slots, memory), threading.Barrier(at_once), set(), []

    def arm(number):
        with gate.entered(10):
            inside.add(number)
            together.wait(20)
            most.append(len(inside))
            together.wait(20)
            inside.remove(number)

    in_parallel(arm, range(12), 12)
    assert max(most) == at_once
