"""Between two versions, `explain` names the first stage that diverges, and no innocent layer."""

import json

import pytest
from support import BASELINE, OLD

pytestmark = pytest.mark.tensorflow

IS_NEW = '    IS_NEW = not tf.__version__.startswith("2.15")\n'
INPUTS = """
    def inputs():
        return {"x": np.random.RandomState(0).standard_normal((4, 8)).astype(np.float32)}
"""
MODEL = """
    def build():
        dense = tf.keras.layers.Dense
        layers = [dense(8, "tanh", name="before"), dense(8, ACTIVATION, name="gate"), dense(2, name="after")]
        return tf.keras.Sequential([tf.keras.Input((8,)), *layers])

    def step(model, x):
        with tf.GradientTape() as tape:
            y = model(x)
            loss = tf.reduce_sum(y**2) * LOSS_FACTOR
        return {"y": y, "loss": loss, "grads": tape.gradient(loss, model.trainable_variables)}
"""
BETWEEN_LAYERS = """
    def build():
        layers = {name: tf.keras.layers.Dense(8) for name in ("first", "innocent")}
        layers["innocent"](layers["first"](tf.ones((1, 8))))
        return layers

    def step(model, x):
        return model["innocent"](model["first"](x) * (1.2 if IS_NEW else 1.0))
"""
LOOP = """
    def build():
        return tf.Variable(tf.ones(8)), tf.keras.optimizers.SGD(0.1)

    def step(model, x):
        weight, optimizer = model
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(tf.tanh(x * weight))
        gradient = tf.clip_by_norm(tape.gradient(loss, weight), 0.5 if IS_NEW else 1.0)
        optimizer.apply_gradients([(gradient, weight)])
        AFTERWARDS
        return loss
"""
OWN_CASES = {
    "in_a_layer": f"{MODEL}\n    ACTIVATION = 'hard_sigmoid'\n    LOSS_FACTOR = 1.0\n",
    "in_the_loss": f"{MODEL}\n    ACTIVATION = 'tanh'\n    LOSS_FACTOR = 1.5 if IS_NEW else 1.0\n",
    "does_not_build": f"{MODEL}\n    ACTIVATION = 'unknown' if IS_NEW else 'tanh'\n    LOSS_FACTOR = 1.0\n",
    "between_layers": BETWEEN_LAYERS,
    "clipped": LOOP.replace("AFTERWARDS", "None"),
    "after_the_update": LOOP.replace("AFTERWARDS", "optimizer.lr"),
    "swapped": "    def step(x):\n        return [tf.sin(x), tf.cos(x)][:: -1 if IS_NEW else 1]\n",
    "turned": "    def step(x):\n        return tf.sin(x)[:: -1 if IS_NEW else 1]\n",
}


@pytest.fixture(scope="module")
def explain(shared_project):
    shared_project.copy_cases("explain/adam_repeated_tokens", "explain/reported_loss", "explain/module_holds_layers")
    for name, body in OWN_CASES.items():
        shared_project.case(name, IS_NEW + INPUTS + body)
    shared_project.matrix(f"[{OLD}, {BASELINE}]", top='modes = ["eager"]')
    shared_project.run(status=1)

    def call(case):
        return json.loads(shared_project.tfmatrix("explain", "--case", case, "--format", "json").stdout)

    return call


@pytest.mark.parametrize(
    ("case", "stage", "layer", "words"),
    [
        ("does_not_build", "loading", None, "before the first step"),
        ("in_a_layer", "forward", "gate", "whose output diverges is gate"),
        ("between_layers", "forward", None, "goes into the layer innocent differs already"),
        ("clipped", "gradients", None, "differs when it reaches the optimizer"),
        ("after_the_update", "update", None, "in the code that follows the update"),
        ("in_the_loss", "loss", None, "round-off in the forward pass"),
        ("reported_loss", "loss", None, "though the gradients and the update agree"),
        ("module_holds_layers", "gradients", None, "gradient of project/kernel"),
    ],
)
def test_the_first_stage_that_diverges_is_named(explain, case, stage, layer, words):
    found = explain(case)
    assert (found["stage"], found.get("first_layer"), found.get("jump_layer")) == (stage, layer, None)
    assert words in found["summary"]


def test_an_update_is_laid_to_its_optimizer_and_variable(explain):
    found = explain("adam_repeated_tokens")
    assert (found["stage"], found["optimizer"], found["first_layer"]) == ("update", "Adam", None)
    assert found["variables"] == ["embedding/embeddings", "embedding_1/embeddings"]
    assert found["dense_gradients_end_it"] and "lstm" not in found["summary"]


@pytest.mark.parametrize(
    ("case", "reordered"),
    [("swapped", {"output/0": "output/1", "output/1": "output/0"}), ("turned", {"output": "output"})],
)
def test_outputs_in_another_order_are_called_that(explain, case, reordered):
    found = explain(case)
    assert (found["reordered"], found["stage"]) == (reordered, None)
    assert "merely in another order" in found["summary"]
