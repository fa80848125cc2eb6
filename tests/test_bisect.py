"""Test `tfmatrix bisect`."""

import json
import math
import zipfile

import pytest
from support import BASELINE, OLD, ROOT
from tfmatrix.diagnose.context import ExperimentContext, Setup
from tfmatrix.diagnose.halving import narrow
from tfmatrix.diagnose.responsible import crossings, may_use_keras
from tfmatrix.diagnose.tried import Tried
from tfmatrix.environments import releases
from tfmatrix.environments.context import BuildContext
from tfmatrix.execution import freezing
from tfmatrix.execution.executor import ExecutionOptions, open_executor
from tfmatrix.plan.cells import Cell, Environment
from tfmatrix.plan.matrix import load
from tfmatrix.progress import Progress
from tfmatrix.store.cache import Cache
from tfmatrix.worker.shared.messages import FindKerasUse

LOCKS = "images/locks"
BY_VERSION = """
    def inputs():
        return {"x": np.array([0.1, 0.7], np.float32)}

    def step(x):
        return {"y": x * (2.0 if tf.__version__.startswith("2.22") else 1.0)}
"""
PLAIN_TENSORFLOW = """
    # Nothing here needs keras.
    weight = tf.Variable([1.0, 2.0])

    def step():
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(tf.nn.relu(weight * weight))
        return tape.gradient(loss, weight)
"""
OPTIMIZER_BY_ALIAS = """
    def build():
        return {"weight": tf.Variable([1.0, 2.0]), "optimizer": tf.optimizers.Adam()}

    def step(model):
        model["optimizer"].apply_gradients([(tf.ones(2), model["weight"])])
        return model["weight"] + 0
"""
LOSS_BY_ALIAS = """
    def step():
        return tf.losses.mae([[1.0]], [[2.0]])
"""
ONLY_AN_IMPORT = """
    def step():
        return tf.constant(len(__import__("keras").__version__))
"""


def publish(folder, *versions, tag="py3-none-any"):
    """Write wheels with nothing in them, and return the variables that make them all that an index has."""
    folder.mkdir(exist_ok=True)
    for version in versions:
        with zipfile.ZipFile(folder / f"tensorflow_cpu-{version}-{tag}.whl", "w") as wheel:
            info = f"tensorflow_cpu-{version}.dist-info"
            wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: tensorflow-cpu\nVersion: {version}\n")
            wheel.writestr(f"{info}/WHEEL", f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n")
    return {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(folder)}


def use_shipped_2_21(project):
    """Make the shipped lock the project's own lock of 2.21.0, so that no further environment is built."""
    shipped = next((ROOT / LOCKS).glob("tensorflow-2.21.0_keras-*_linux-amd64.txt"))
    project.write(f"{LOCKS}/tensorflow-2.21.0_python-3.11_linux-amd64.txt", shipped.read_text())


def bisect(project, case, old, new, *words, env=None):
    done = project.tfmatrix("bisect", case, "--old", old, "--new", new, "--format", "json", *words, env=env)
    return json.loads(done.stdout)


def tried_release(version, keras):
    cell = Cell(Environment(version, version, "default", "3.11", "linux/amd64"))
    return Tried(cell, version, keras, arms={})


def contexts_by_case(executor):
    cases = [executor.record(case) for case in executor.matrix.cases]
    fixtures = freezing.freeze(executor, cases, executor.matrix.cells, given={})
    return {case.name: ExperimentContext(executor, case, fixtures.digests.get(case.name)) for case in cases}


@pytest.mark.parametrize("count", [2, 3, 6, 17, 70])
def test_halving_finds_every_change_in_the_fewest_tries(count):
    for first_new in range(1, count):
        tried = []

        def is_old(release, tried=tried, first_new=first_new):
            tried.append(release)
            return release < first_new

        assert narrow(range(count), is_old) == (first_new - 1, first_new)
        assert len(tried) <= math.ceil(math.log2(count - 1))


@pytest.mark.parametrize(("broken", "pair"), [({4}, (5, 6)), ({5}, (4, 6)), ({5, 6}, (4, 7)), (range(9), (0, 8))])
def test_halving_goes_around_releases_that_cannot_be_tried(broken, pair):
    def is_old(release):
        if release in broken:
            return None
        return release < 6

    assert narrow(range(9), is_old) == pair


def test_releases_come_from_the_users_own_index(tmp_path, monkeypatch):
    variables = publish(tmp_path, "2.9.0", "2.9.1", "2.9.10", "2.10.0rc1", "2.10.0", "2.12.0.post1", "2.12.1", "2.13.0")
    publish(tmp_path, "2.11.0", tag="cp39-cp39-win_amd64")
    publish(tmp_path, "2.11.1", tag="cp36-cp36m-manylinux2010_x86_64")
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    found = releases.between("2.9.0", "2.12.1", "linux/amd64", BuildContext(tmp_path, Cache(tmp_path), Progress()))
    assert found == ["2.9.1", "2.9.10", "2.10.0", "2.11.0", "2.11.1", "2.12.0.post1"]


@pytest.mark.parametrize(
    ("old", "new", "wanted"),
    [
        (("2.15.1", "2.15.0"), ("2.16.1", "3.15.1"), [("2.16.1", "legacy")]),
        (("2.20.0", "3.10.0"), ("2.21.0", "3.15.1"), [("2.21.0", "3.10.0"), ("2.20.0", "3.15.1")]),
        (("2.12.1", "2.12.0"), ("2.13.0", "2.13.1"), []),
    ],
)
def test_keras_is_crossed_only_where_it_can_be(old, new, wanted):
    found = crossings(tried_release(*old), tried_release(*new))
    assert [(crossing.tensorflow_of.version, crossing.keras) for crossing in found] == wanted


@pytest.mark.tensorflow
@pytest.mark.parametrize("tensorflow", [BASELINE, OLD], ids=["keras 3", "keras 2"])
def test_the_use_of_keras_is_found_by_running_the_case(project, monkeypatch, tensorflow):
    project.case("plain", PLAIN_TENSORFLOW)
    project.case("optimizer", OPTIMIZER_BY_ALIAS)
    project.case("loss", LOSS_BY_ALIAS)
    project.case("imports", ONLY_AN_IMPORT)
    project.write("plain_script.py", "import tensorflow as tf\ntf.ones(2) + 1  # no keras\n")
    project.write("loss_script.py", "import tensorflow as tf\ntf.losses.mae([[1.0]], [[2.0]])\n")
    project.write("broken_script.py", "raise ValueError\n")
    matrix = load(project.matrix(tensorflow, cases='["cases/*.py", { script = "*_script.py" }]'))
    monkeypatch.setenv("TFMATRIX_CACHE", str(project.cache.root))
    wanted = {
        ("plain", "eager"): False,
        ("plain", "graph"): False,
        ("optimizer", "eager"): True,
        ("loss", "graph"): True,
        ("imports", "graph"): True,
        ("plain_script", "script"): False,
        ("loss_script", "script"): True,
    }

    with open_executor(matrix, ExecutionOptions(backend="venv"), Progress()) as executor:
        contexts = contexts_by_case(executor)
        found = {}
        for name, mode in wanted:
            evidence = contexts[name].run(Setup(matrix.baseline, mode), FindKerasUse()).evidence
            assert evidence.status == "ok", (name, evidence.detail)
            found[name, mode] = evidence.extra["uses_keras"]

        assert found == wanted
        assert may_use_keras(contexts["broken_script"], matrix.baseline)
        assert may_use_keras(contexts["optimizer"], matrix.baseline)
        assert not may_use_keras(contexts["plain"], matrix.baseline)
        assert not may_use_keras(contexts["plain_script"], matrix.baseline)


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("resnet5 --old 2.15.1 --new 2.22.0", "did you mean resnet50?"),
        ("resnet50 --old latest --new 2.22.0", "--old latest is not a version"),
        ("resnet50 --old 2.22.0 --new 2.15.1", "--old must be earlier"),
        ("resnet50 --old 1.12.0 --new 2.15.1", "needs TensorFlow 1.15 or later"),
        ("resnet50 --old 2.15.1 --new 2.22.0 --mode grpah", "did you mean graph?"),
        ("resnet50 --old 2.15.1 --new 2.22.0 --cell tensorflow=2.21.0", "--old and --new give the versions"),
        ("resnet50 --old 2.15.1 --new 2.22.0 --cell threads=1 threads=2", "give it once"),
        ("resnet50 --old 2.15.1 --new 2.22.0 --cell name=mac", "needs a matrix file"),
        ("resnet50 --old 2.15.1 --new 2.22.0 --cell host=mini", "no [hosts.mini]"),
    ],
)
def test_bad_input_gets_one_error(stub, words, said):
    done = stub.tfmatrix("bisect", *words.split(), status=2)
    assert done.stdout == ""
    assert done.stderr.count("tfmatrix: ") == 1
    assert said in done.stderr


@pytest.mark.tensorflow
def test_follows_the_verdict_to_a_fix(project):
    project.copy_cases("argmin_relu")
    use_shipped_2_21(project)
    found = bisect(project, "cases/argmin_relu.py", "2.21.0", "2.22.0")
    assert (found["last_old"], found["first_new"]) == ("2.21.0", "2.22.0")
    assert (found["followed"], found["mode"], found["responsible"]) == ("verdict", "graph", "tensorflow")
    assert "diverges in 2.21.0 and identical in 2.22.0: a fix" in found["summary"]


@pytest.mark.tensorflow
def test_follows_the_values_and_skips_what_cannot_be_installed(project):
    project.case("by_version", BY_VERSION)
    use_shipped_2_21(project)
    project.tfmatrix("build", project.matrix('["2.15.1", "2.21.0", "2.22.0"]'))  # while the real index is in reach
    index = publish(project.folder / "index", "2.20.0", "2.21.0", "2.21.1")
    found = bisect(project, "by_version", "2.15.1", "2.22.0", "--mode", "eager", env=index)
    assert (found["last_old"], found["first_new"], found["followed"]) == ("2.21.0", "2.22.0", "values")
    assert [each["version"] for each in found["skipped"]] == ["2.21.1"]
    assert found["undecided"] == ["2.21.1"]
    assert "changed in 2.21.1 or 2.22.0" in found["summary"]
    assert "Skipped 2.21.1" in found["summary"]


@pytest.mark.tensorflow
def test_ends_that_behave_alike_name_no_release(project):
    project.copy_cases("fold_epsilon")
    found = bisect(project, "cases/fold_epsilon.py", "2.15.1", "2.22.0")
    assert (found["last_old"], found["first_new"], found["tried"]) == (None, None, ["2.15.1", "2.22.0"])


@pytest.mark.tensorflow
@pytest.mark.exhaustive
def test_finds_the_fix_of_argmin_relu_with_few_environments(project):
    project.copy_cases("argmin_relu")
    found = bisect(project, "cases/argmin_relu.py", "2.18.1", "2.22.0")
    assert (found["last_old"], found["first_new"]) == ("2.21.0", "2.22.0")
    assert len(list((project.folder / LOCKS).iterdir())) == len(found["tried"])
    assert len(found["tried"]) <= 5


@pytest.mark.tensorflow
@pytest.mark.exhaustive
def test_blames_keras_for_the_hard_sigmoid(project):
    project.copy_cases("keras_hard_sigmoid")
    found = bisect(project, "cases/keras_hard_sigmoid.py", "2.15.1", "2.16.1")
    assert (found["first_new"], found["followed"], found["responsible"]) == ("2.16.1", "values", "keras")


@pytest.mark.tensorflow
@pytest.mark.exhaustive
def test_tells_two_releases_of_keras_3_from_tensorflow(project):
    project.case(
        "by_keras",
        BY_VERSION.replace('tf.__version__.startswith("2.22")', '__import__("keras").__version__ == "3.15.1"'),
    )
    use_shipped_2_21(project)
    found = bisect(project, "cases/by_keras.py", "2.21.0", "2.22.0", "--mode", "eager")
    assert found["responsible"] == "keras"
    assert "2.22.0 with Keras 3.15.1 behaves like 2.21.0" in found["summary"]
