"""Test `tfmatrix explain`, through the real command."""

import json
import shutil

import pytest
from support import BASELINE, OLD, ROOT

pytestmark = pytest.mark.tensorflow

# By case: the pass that is to blame, and what it rewrote.
PASSES = {
    "leaky_slope_above_one": ("remapping", "Mul and Maximum became LeakyRelu"),
    "matmul_row_bias": ("remapping", "MatMul and AddV2 became one fused op"),
    "fold_epsilon": ("constant_folding", "Sub and AddV2 became Sub"),
    "argmin_relu": ("arithmetic_optimization", "Relu was removed before ArgMin"),
    "log_of_softmax": ("arithmetic_optimization", "Softmax and Log became LogSoftmax"),
}
# In a graph the inputs move by noise that any nudge reshuffles, which flips some ReLUs as round-off can.
NOISY = """
    L = tf.keras.layers

    def inputs():
        return {"x": np.random.RandomState(0).standard_normal((16, 32, 32, 3)).astype(np.float32)}

    def build():
        layers = [L.Conv2D(16, 3, activation="relu", name="first"), L.Conv2D(16, 3), L.BatchNormalization()]
        layers += [L.ReLU(6.0), L.MaxPooling2D(3, 2, "same"), L.Conv2D(16, 3), L.LeakyReLU()]
        return tf.keras.Sequential([tf.keras.Input((32, 32, 3)), *layers, L.GlobalMaxPooling2D(), L.Dense(4)])

    def step(model, x):
        in_graph = not tf.executing_eagerly()
        x = x + 3e-5 * tf.sin(x * 1e7) if in_graph else x
        with tf.GradientTape() as tape:
            tape.watch(x)
            loss = tf.reduce_sum(model(x, training=True) ** 2)
        dx, grads = tape.gradient(loss, [x, model.trainable_variables])
        return {"loss": loss, "grads": grads, "dx": dx * FAULT if in_graph else dx}
"""
WRONG_LAYER = """
    class Odd(tf.keras.layers.Layer):
        def call(self, x):
            return x if tf.executing_eagerly() else x * 1.5

    def inputs():
        return {"x": np.random.RandomState(0).standard_normal((4, 8)).astype(np.float32)}

    def build():
        dense = tf.keras.layers.Dense
        return tf.keras.Sequential([tf.keras.Input((8,)), dense(8), Odd(name="odd"), dense(8)])

    def step(model, x):
        return [model(x)]
"""
# Grappler drops the ReLU before the argmin, unless something else reads it.
SHY = """
    def inputs():
        return {"x": np.array([[2.0, -0.5, 1.0, -7.0], [-1.0, 3.0, -4.0, 0.5]], np.float32)}

    def build():
        return tf.keras.Sequential([tf.keras.Input((4,)), tf.keras.layers.ReLU()])

    def step(model, x):
        return tf.argmin(model(x), axis=1)
"""
TWO_FAULTS = """
    def inputs():
        return {"p": np.array([0.25, 0.75, 1.0], np.float32), "x": np.array([-2.0, 0.25, 4.0], np.float32)}

    def step(p, x):
        return {"folded": -tf.math.log((1.0 - p) + 1e-9), "leaky": tf.maximum(x, 3.0 * x)}
"""


def explain(project, case, *words, results="results"):
    flags = ["--format", "json", "--shrink-seconds", "0", *words]  # test_shrinking.py is about that
    return json.loads(project.tfmatrix("explain", results, "--case", case, *flags).stdout)


def refusal(project, *words):
    """Check that the command stops with one line of error, and return that line."""
    done = project.tfmatrix("explain", *words, status=2)
    assert done.stdout == ""
    assert len(done.stderr.splitlines()) == 1
    return done.stderr


@pytest.fixture(scope="module")
def ran(shared_project):
    shared_project.copy_cases(*PASSES)
    shared_project.case("noisy", NOISY + "\n    FAULT = 1.0\n")
    shared_project.case("noisy_and_wrong", NOISY + "\n    FAULT = 1.002\n")
    shared_project.case("wrong_layer", WRONG_LAYER)
    shared_project.case("shy", SHY)
    shared_project.case("two_faults", TWO_FAULTS)

    shared_project.matrix(axes="onednn = true")
    shared_project.run(status=1)
    return shared_project


@pytest.mark.parametrize("case", PASSES)
def test_names_the_pass_and_what_it_rewrote(ran, case):
    name, rewrite = PASSES[case]
    found = explain(ran, case)
    assert (found["mode"], found["against"], found["passes"]) == ("graph", "mode", [name])
    assert rewrite in found["summary"]
    assert f'tf.config.optimizer.set_experimental_options({{"{name}": False}})' in found["summary"]


def test_two_faults_need_two_passes(ran):
    assert explain(ran, "two_faults")["passes"] == ["remapping", "constant_folding"]


def test_pinning_shows_that_flips_magnify_round_off(ran):
    found = explain(ran, "noisy")
    assert (found["verdict"], found["first_layer"], found["faults"]) == ("amplified", "first", [])
    assert found["decisions"] == {"relu": 16 * 16 * (30**2 + 28**2 + 12**2), "pool": 16 * 16 * (14**2 + 1)}
    assert 0 < found["flipped"]["relu"] < 100
    assert found["pinned"]["after"] < found["pinned"]["before"] / 10
    assert found["float64"]["narrow"] == []
    assert found["float64"]["against"] < found["float64"]["row"]


def test_pinning_finds_a_fault_that_round_off_hid(ran):
    found = explain(ran, "noisy_and_wrong")
    assert (found["verdict"], found["faults"]) == ("amplified", ["dx"])
    assert "dx differs by 0.2%" in found["summary"]
    assert "this is round-off" not in found["summary"]


def test_names_the_layer_and_admits_that_no_switch_helps(ran):
    found = explain(ran, "wrong_layer")
    assert (found["first_layer"], found["passes"], found["workaround"]) == ("odd", [], None)
    assert not found["explained"]
    assert "No switch" in found["summary"]


def test_says_when_looking_inside_ends_the_difference(ran):
    found = explain(ran, "shy")
    assert (found["passes"], found["survives_looking"]) == (["arithmetic_optimization"], False)
    assert "first_layer" not in found
    assert "Looking inside the step ends the difference" in found["summary"]


def test_findings_are_stored_once_and_shown(ran):
    summary = explain(ran, "argmin_relu")["summary"]
    flags = ["--mode", "graph", "--cell", "onednn=true", "--shrink-seconds", "0"]
    printed = ran.tfmatrix("explain", "--case", "argmin_relu", *flags).stdout
    assert max(map(len, printed.splitlines())) <= 80
    assert summary in " ".join(printed.split())

    stored = json.loads((ran.folder / "results/manifest.json").read_text())["explanations"]
    assert [each["summary"] for each in stored if each["case"] == "argmin_relu"] == [summary]
    assert "Relu was removed before ArgMin" in (ran.folder / "results/table.md").read_text()


def test_an_identical_row_has_nothing_to_explain(ran):
    found = explain(ran, "fold_epsilon", "--mode", "eager", "--against", "repeat")
    assert found["passes"] == []
    assert "no difference to explain" in found["summary"]


def test_a_zip_is_explained_but_not_changed(ran):
    archive = shutil.make_archive(ran.folder / "sent", "zip", ran.folder / "results")
    done = ran.tfmatrix("explain", archive, "--case", "argmin_relu", "--format", "json")
    assert json.loads(done.stdout)["stored"] is False
    assert "not stored" in " ".join(done.stderr.split())


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--case", "argmin_rely"], "did you mean argmin_relu?"),
        (["--case", "argmin_relu", "--mode", "xla"], "--mode xla matches no row"),
        (["--case", "argmin_relu", "--cell", "threads=7"], "matches no cell"),
        (["--case", "argmin_relu", "--matrix", "nowhere.toml"], "nowhere.toml does not exist"),
        (["elsewhere", "--case", "argmin_relu"], "elsewhere does not exist"),
    ],
)
def test_bad_input_gets_one_error(ran, words, said):
    assert said in refusal(ran, *words)


def test_only_the_local_unchanged_case_runs(ran, project):
    results = shutil.copytree(ran.folder / "results", project.folder / "results")
    manifest = json.loads((results / "manifest.json").read_text())
    (results / "manifest.json").write_text(json.dumps({**manifest, "matrix": "matrix.toml"}))
    assert "found no matrix file" in refusal(project, "--case", "argmin_relu")

    shutil.copy(ran.folder / "matrix.toml", results)
    assert "lies inside the results" in refusal(project, "--case", "argmin_relu")

    project.matrix(cases='["results/cases/*.py"]', axes="onednn = true")
    assert "lies inside the results" in refusal(project, "--case", "argmin_relu")

    project.matrix(axes="onednn = false")
    project.case("argmin_relu", "def step():\n    return 1\n")
    assert "the matrix has no cell [2.21.0, oneDNN on]" in refusal(project, "--case", "argmin_relu")

    project.matrix(axes="onednn = true")
    assert "hash differs, in cases/argmin_relu.py" in refusal(project, "--case", "argmin_relu")

    project.copy_cases("argmin_relu")
    assert explain(project, "argmin_relu")["passes"] == ["arithmetic_optimization"]


def test_names_the_one_setting_that_matters_between_two_cells(project):
    project.copy_cases("threads_bias_grad")
    cell = "threads = 2\n[[cell]]\nthreads = 1\ninter_threads = 1\ndeterminism = true"
    project.matrix(top='modes = ["eager"]', axes=cell)
    project.run(status=1)
    found = explain(project, "threads_bias_grad")
    assert (found["against"], found["settings"], found["passes"]) == ("baseline", ["threads"], [])
    assert found["workaround"] == "tf.config.threading.set_intra_op_parallelism_threads(2)"


def test_keras_2_is_looked_into_too(project):
    project.case("noisy", NOISY + "\n    FAULT = 1.002\n")
    project.matrix(OLD)
    project.run()
    found = explain(project, "noisy")
    assert (found["first_layer"], found["faults"]) == ("first", ["dx"])
    assert found["flipped"]["relu"] > 0
    assert found["float64"]["against"] < 1e-4


@pytest.mark.exhaustive
def test_a_difference_between_versions_is_traced_to_its_layer(project):
    project.case("changed", WRONG_LAYER.replace('Odd(name="odd")', 'dense(8, "hard_sigmoid", name="odd")'))
    project.matrix(f"[{BASELINE}, {OLD}]", top='modes = ["eager"]', axes="[[cell]]\ntensorflow = '2.15.1'\nthreads = 1")
    project.run(status=1)
    found = explain(project, "changed", "--cell", "threads=1")
    assert found["settings"] == ["tensorflow"]
    assert "tfmatrix bisect" in found["summary"]
    assert "odd" in (found["first_layer"], found["jump_layer"])


@pytest.mark.exhaustive
def test_resnet50_is_round_off_from_arithmetic_optimization(project):
    project.matrix(BASELINE, '["resnet50"]', axes="onednn = true")
    project.run()
    found = explain(project, "resnet50")
    assert (found["passes"], found["faults"]) == (["arithmetic_optimization"], [])
    assert found["decisions"]["relu"] == 18_163_712
    assert 12 <= found["flipped"]["relu"] <= 100
    assert found["pinned"]["before"] >= 100 * found["pinned"]["after"]
    assert all(0.005 < found["float64"][side] < 0.05 for side in ("row", "against"))


@pytest.mark.exhaustive
def test_a_one_percent_error_in_one_resnet50_gradient_is_found(project):
    source = (ROOT / "runner/tfmatrix/cases/resnet50.py").read_text().replace("def step(", "def sound_step(")
    fault = """
def step(model, images, labels):
    outputs = sound_step(model, images, labels)
    if not tf.executing_eagerly():
        outputs["grads"][0] *= 1.01
    return outputs
"""
    project.write("cases/faulty.py", source + fault)
    project.matrix(axes="onednn = true")
    assert project.run().one(mode="graph")["verdict"] == "amplified"
    assert explain(project, "faulty")["faults"] == ["grads/conv1_conv/kernel"]
