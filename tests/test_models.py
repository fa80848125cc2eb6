"""Every way to hold variables, matched between Keras 2 and Keras 3."""

import pytest
from support import BASELINE, NEW, OLD

pytestmark = pytest.mark.tensorflow

START = """
L = tf.keras.layers
def inputs():
    return {"x": np.random.RandomState(0).standard_normal((8, 6, 4)).astype(np.float32)}
"""
GRADIENTS = """
def step(model, x):
    with tf.GradientTape() as tape:
        y = model(x, training=True)
        loss = tf.reduce_mean(tf.square(y - 0.3))
    return {"logits": y, "grads": tape.gradient(loss, model.trainable_variables)}
"""
UPDATE = """
def step(model, x):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(tf.square(model.net(x) - 0.3))
    weights = model.net.trainable_variables
    model.optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights))
    return loss
"""
MODELS = {
    "attention": """
def build():
    x = tf.keras.Input((6, 4))
    h = L.LayerNormalization()(x + L.MultiHeadAttention(2, 4, dropout=0.2)(x, x))
    return tf.keras.Model(x, L.Dense(3)(L.Dropout(0.5)(L.GlobalAveragePooling1D()(h))))
""",
    "recurrent": """
def build():
    stack = [L.Bidirectional(L.GRU(5, return_sequences=True)), L.LSTM(4), L.Dense(3)]
    return tf.keras.Sequential([tf.keras.Input((6, 4)), *stack])
""",
    "convolutional": """
def build():
    stack = [L.Reshape((6, 2, 2)), L.Conv2D(4, 2, padding="same"), L.DepthwiseConv2D(2), L.PReLU(), L.Flatten()]
    return tf.keras.Sequential([tf.keras.Input((6, 4)), *stack, L.BatchNormalization(), L.Dense(3)])
""",
    "subclassed": """
class Block(L.Layer):
    def build(self, shape):
        self.inner, self.drop = L.Dense(5, "tanh"), L.Dropout(0.5)
        self.gain = self.add_weight(shape=(5,), initializer="random_normal")
    def call(self, x, training=None):
        return self.drop(self.inner(x), training=training) * self.gain
class Net(tf.keras.Model):
    def __init__(self):
        super().__init__()
        self.blocks, self.head = [Block(), Block()], L.Dense(2)
    def call(self, x, training=None):
        for block in self.blocks:
            x = block(x, training=training)
        return self.head(x)
def build():
    return Net()
""",
}
OTHERS = {
    "compiled": """
def build():
    model = tf.keras.Sequential([tf.keras.Input((6, 4)), L.Dense(5, "tanh"), L.Dense(4)])
    model.compile("adam", "mse", metrics=["mae"])
    return model
def step(model, x):
    return model.train_step((x, x * 0.5))
""",
    "module_level": """
net = tf.keras.Sequential([tf.keras.Input((6, 4)), L.Dense(2)])
scale = tf.Variable(tf.random.normal([2]))
def step(x):
    scale.assign_add(tf.reduce_mean(net(x), [0, 1]))
    return {"y": net(x) * scale}
""",
    "closure": """
def build():
    w = tf.Variable(tf.keras.initializers.GlorotUniform()((4, 2)))
    return lambda x: x @ w
def step(model, x):
    return model(x)
""",
}
OPTIMIZERS = ["Adam()", "SGD(0.1)", "SGD(0.1, momentum=0.9)", "RMSprop(momentum=0.5, centered=True)", "Adamax()"]


def write_cases(project):
    for name, body in MODELS.items():
        project.case(name, START + body + GRADIENTS)
    for name, body in OTHERS.items():
        project.case(name, START + body)
    for index, optimizer in enumerate(OPTIMIZERS):
        build = f"""
def build():
    model = tf.Module()
    model.net, model.optimizer = tf.keras.Sequential([L.Dense(3, "tanh"), L.Dense(2)]), tf.keras.optimizers.{optimizer}
    return model
"""
        project.case(f"optimizer_{index}", START + build + UPDATE)


@pytest.fixture(scope="module")
def rows(shared_project):
    write_cases(shared_project)
    unmatched = """
def build():
    return tf.keras.Sequential([tf.keras.Input((6, 4)), L.Dense(3 if hasattr(tf.keras, "ops") else 2, name="odd")])
"""
    shared_project.case("unmatched", START + unmatched + GRADIENTS)
    shared_project.matrix(f"[{BASELINE}, {OLD}]", axes="onednn = true")
    return shared_project.run(status=1)


@pytest.mark.parametrize("name", [*MODELS, *OTHERS, *(f"optimizer_{i}" for i in range(len(OPTIMIZERS)))])
def test_it_agrees_across_modes_and_versions(rows, name):
    assert len(rows.where(name)) == 6
    rows.where(name).assert_agree()


def test_slots_and_updated_weights_are_outputs(rows):
    # The loss, the step count, and for each of four weights itself and Adam's two moments.
    assert rows.one("optimizer_0", "eager", "baseline")["tensors"] == 2 + 4 * 3


def test_dropout_is_not_switched_off(rows):
    for name in ("attention", "subclassed"):
        assert "switched off" not in " ".join(rows.one(name, "eager", "baseline")["notes"])


def test_variables_that_cannot_be_matched_are_named(rows):
    row = rows.one("unmatched", "eager", "baseline")
    assert row["verdict"] == "incomparable" and "odd/kernel" in row["detail"]
    rows.where("unmatched", against="mode").assert_agree()


@pytest.mark.exhaustive
def test_models_agree_across_versions_onednn_and_threads(project):
    for name, body in MODELS.items():
        project.case(name, START + body + GRADIENTS)
    project.matrix(f"[{BASELINE}, {OLD}, {NEW}]", axes="onednn = [true, false]\nthreads = [1, 2]")
    project.run().assert_agree()
