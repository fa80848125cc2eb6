"""The axis `keras_backend`, on real JAX. PyTorch is so large that only the exhaustive tests install it."""

import json

import pytest
import shipped_models
from shipped_models import KINDS, entries, explanation
from support import BASELINE, OLD
from tfmatrix.errors import Problem
from tfmatrix.plan import support
from tfmatrix.plan.matrix import load

KERAS_ALONE = """
import keras
import numpy as np

def inputs():
    return {"x": np.random.rand(5, 4).astype("float32")}
"""
MAKES_ITS_WEIGHTS = """
def build():
    layers = keras.layers
    random_layers = [layers.GaussianNoise(0.1), layers.Dropout(0.5)]
    return keras.Sequential([layers.Dense(4), layers.BatchNormalization(), *random_layers])

def step(model, x):
    return {"y": keras.ops.softmax(model(x, training=True)), "count": 3, "none": None}
"""
USES_AN_OP = """
import tensorflow as tf

def step(x):
    return tf.nn.softmax(keras.ops.sin(x))
"""
DRAWS = "def step(x):\n    return x + keras.random.normal((5, 4), seed=1)\n"
OWN_LAYER = """
class Scale(keras.Layer):
    def call(self, x):
        return x * (1.0 if keras.backend.backend() == "tensorflow" else 1.001)

def build():
    stack = [keras.layers.Dense(4), keras.layers.Dropout(0.5), Scale(name="odd"), keras.layers.Dense(2)]
    return keras.Sequential([keras.Input((4,)), *stack])

def step(model, x):
    return model(x, training=True)
"""
TAPE = """
import tensorflow as tf

model = tf.keras.Sequential([tf.keras.Input((4,)), tf.keras.layers.Dense(2)])
optimizer = tf.keras.optimizers.SGD()
with tf.GradientTape() as tape:
    loss = tf.reduce_mean(model(tf.ones((3, 4))) ** 2)
optimizer.apply_gradients(zip(tape.gradient(loss, model.trainable_variables), model.trainable_variables))
"""
OWN_TRAIN_STEP = """
import keras
import numpy as np
import tensorflow as tf

class Net(keras.Sequential):
    def train_step(self, data):
        with tf.GradientTape() as tape:
            loss = self.compute_loss(y=data[1], y_pred=self(data[0]))
        self.optimizer.apply(tape.gradient(loss, self.trainable_variables), self.trainable_variables)
        return {"loss": loss}

model = Net([keras.Input((4,)), keras.layers.Dense(1)])
model.compile("sgd", "mse")
model.fit(np.random.rand(8, 4), np.random.rand(8, 1))
"""
FIT_WITH_TF = shipped_models.FIT.replace("import keras\n", "import keras, tensorflow as tf\n")
IN_A_METRIC = FIT_WITH_TF.replace('["accuracy"]', "[lambda y, p: tf.reduce_mean(p)]")
IN_A_LAMBDA = FIT_WITH_TF.replace("layers.Dropout(0.3)", "layers.Lambda(lambda x: tf.sin(x))")
# Its updates are 1% too large on another back end, and its loss and gradients are right.
FAULTY_UPDATE = shipped_models.FIT.replace(
    '"adam"', 'keras.optimizers.SGD(0.1 if keras.backend.backend() == "tensorflow" else 0.101)'
)


@pytest.fixture(scope="module", params=["jax", pytest.param("torch", marks=pytest.mark.exhaustive)])
def moved(shared_project, request):
    project = shared_project.sibling(request.param)
    project.backend = request.param
    shipped_models.save_models(project)
    project.copy_cases("runtimes/conv_on_jax", "runtimes/saturated_loss_on_jax")
    for name, body in {"uses_an_op": USES_AN_OP, "draws": DRAWS}.items():
        project.write(f"cases/{name}.py", KERAS_ALONE + body)
    for name, body in {"makes_its_weights": MAKES_ITS_WEIGHTS, "own_layer": OWN_LAYER}.items():
        project.write(f"both/{name}.py", KERAS_ALONE + body)
    scripts = {"faulty_update": FAULTY_UPDATE, "tape": TAPE, "own_train_step": OWN_TRAIN_STEP}
    for name, text in {**scripts, "in_a_metric": IN_A_METRIC, "in_a_lambda": IN_A_LAMBDA}.items():
        project.write(f"scripts/{name}.py", text)
    project.write("fit.py", shipped_models.FIT)

    both_modes = 'modes = ["eager", "graph"]'
    in_both = f'{{ case = "both/*.py", {both_modes} }}, {{ capture = "fit.py", {both_modes} }}'
    cases = f'[{entries()}, "cases/*.py", {{ capture = "scripts/*.py" }}, {in_both}]'
    project.matrix(cases=cases, top='modes = ["eager"]', axes=f'keras_backend = ["tensorflow", "{request.param}"]')
    project.found = project.run(status=1).where(keras_backend=request.param)
    return project


def against_tensorflow(project, case, mode="eager"):
    return project.found.one(case, mode, "baseline")


@pytest.mark.tensorflow
@pytest.mark.parametrize("case", [*KINDS, "makes_its_weights", "fit"])
def test_sound_keras_code_agrees(moved, case):
    row = against_tensorflow(moved, case)
    assert row["verdict"] in ("round-off", "amplified"), row["detail"]


@pytest.mark.tensorflow
def test_the_public_reports_get_their_answers(moved):
    assert against_tensorflow(moved, "saturated_loss_on_jax")["verdict"] == "diverges"
    # On PyTorch, that case's np.array() of an output really raises.
    assert against_tensorflow(moved, "conv_on_jax")["verdict"] == {"jax": "round-off", "torch": "error"}[moved.backend]


@pytest.mark.tensorflow
def test_graph_mode_is_jit_on_jax_and_lacking_on_pytorch(moved):
    verdicts = [against_tensorflow(moved, case, "graph")["verdict"] for case in ("makes_its_weights", "own_layer")]
    assert verdicts == {"jax": ["round-off", "diverges"], "torch": ["unsupported"] * 2}[moved.backend]


@pytest.mark.tensorflow
def test_a_scripts_gradients_and_updates_are_compared(moved):
    row = against_tensorflow(moved, "faulty_update")
    assert row["verdict"] == "diverges" and "of its update" in row["detail"], row["detail"]
    assert any("random layers were off" in note for note in row["notes"])
    assert against_tensorflow(moved, "fit", "script")["verdict"] == "ran"


@pytest.mark.tensorflow
@pytest.mark.parametrize(
    "case, words",
    [
        ("uses_an_op", "cases/uses_an_op.py:11: return tf.nn.softmax"),
        ("in_a_metric", "scripts/in_a_metric.py:10: model.compile"),
        ("in_a_lambda", "scripts/in_a_lambda.py:8: stack = "),
        ("tape", "scripts/tape.py:"),
        ("draws", "keras.random.normal, which gives other numbers"),
    ],
)
def test_what_needs_tensorflow_is_unsupported_with_its_line(moved, case, words):
    row = against_tensorflow(moved, case)
    assert row["verdict"] == "unsupported" and words in row["detail"], row["detail"]


@pytest.mark.tensorflow
def test_a_train_step_for_tensorflow_is_unsupported_with_the_line_that_fails(moved):
    line = {"jax": "7: def train_step", "torch": "10: self.optimizer.apply(tape.gradient"}[moved.backend]
    row = against_tensorflow(moved, "own_train_step")
    assert row["verdict"] == "unsupported" and f"scripts/own_train_step.py:{line}" in row["detail"], row["detail"]


@pytest.mark.tensorflow
def test_the_layer_and_the_project_are_named_and_the_script_shows_the_fault(moved):
    found = explanation(moved, "--case", "own_layer", "--mode", "eager")
    assert (found["first_layer"], found["project"], found["settings"]) == ("odd", "Keras", ["keras_backend"]), found

    moved.tfmatrix("bug-report", "--case", "saturated_loss_on_jax", "--out", "bug-report")
    assert "keras-team/keras" in (moved.folder / "bug-report/issue.md").read_text()
    shipped_models.reproduce(moved, moved.backend, status=1)


@pytest.mark.tensorflow
def test_compare_passes_over_a_mode_that_a_back_end_lacks_but_not_over_code_that_it_cannot_run(moved):
    def answer(case):
        sides = ["--old", "keras_backend=tensorflow", "--new", f"keras_backend={moved.backend}"]
        return json.loads(moved.tfmatrix("compare", *sides, "--case", case, "--format", "json", status=None).stdout)[
            "answer"
        ]

    assert [answer(case) for case in ("makes_its_weights", "uses_an_op", "own_layer")] == [
        "safe",
        "cannot-tell",
        "not-safe",
    ]


@pytest.mark.tensorflow
def test_pytorch_can_be_locked(project):
    project.matrix(cases='["mlp-drift"]', axes='keras_backend = "torch"')
    own, with_torch = (project.folder / name for name in project.tfmatrix("lock").stdout.split())
    assert "\ntorch==" in with_torch.read_text() and "\ntorch==" not in own.read_text()
    assert "\nkeras==3.15.1" in with_torch.read_text()


def test_what_a_back_end_lacks_is_known_without_running(stub):
    axes = 'keras_backend = ["tensorflow", "jax", "torch"]\nthreads = ["default", 1]'
    cells = load(stub.matrix(f"[{BASELINE}, {OLD}]", cases='["mlp-drift"]', axes=axes)).cells
    possible = [cell for cell in cells if not support.why_no_cell(cell) and cell != cell.on_tensorflow]
    found = {(cell.axes["tensorflow"], cell.axes["keras_backend"], cell.axes["threads"]) for cell in possible}
    assert found == {("2.21.0", "jax", "default"), ("2.21.0", "torch", "default"), ("2.21.0", "torch", 1)}
    assert all(support.why_no_mode(cell, mode) for cell in possible for mode in ("session", "litert"))


def test_the_variable_points_to_the_axis(stub):
    with pytest.raises(Problem, match='write keras_backend = "jax"'):
        load(stub.matrix(cases='["mlp-drift"]', axes='env = { KERAS_BACKEND = "jax" }'))

    stub.write("flat.py", "print(1)")
    assert load(stub.matrix(cases='[{ script = "flat.py" }]', axes='env = { KERAS_BACKEND = "jax" }')).cells
    assert load(stub.matrix(cases='["mlp-drift"]', axes='env = { KERAS_BACKEND = "tensorflow" }')).cells
