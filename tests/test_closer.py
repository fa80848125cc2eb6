"""Test the second look on real TensorFlow. tests/test_second_look.py tests how its evidence is judged and kept."""

import json

import pytest
from support import BASELINE, NEW, OLD, ROOT

pytestmark = pytest.mark.tensorflow

# In a graph the inputs move by a few last bits, which flips some decisions as round-off does in a larger network.
NETWORK = """
    L = tf.keras.layers

    def inputs():
        return {"x": np.random.RandomState(0).standard_normal((32, 32, 32, 3)).astype(np.float32)}

    def network():
        layers = [L.Conv2D(16, 3, activation=RELU, name="first"), L.MaxPooling2D(3, 2, "same")]
        for activation in (L.ReLU(), L.ReLU(6.0), L.LeakyReLU()):
            layers += [L.Conv2D(16, 3, padding="same", use_bias=False), L.BatchNormalization(), activation]
        return tf.keras.Sequential([tf.keras.Input((32, 32, 3)), *layers, L.GlobalMaxPooling2D(), L.Dense(4)])

    def shaken(x):
        return x if tf.executing_eagerly() else x + 5e-5 * tf.sin(x * 1e7)

    def gradients(model, x):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(model(shaken(x), training=True) ** 2)
        first, *others = tape.gradient(loss, model.trainable_variables)
        return [first if tf.executing_eagerly() else first * FAULT, *others]

    RELU = "relu"
    FAULT = 1.0
    build = network
"""
STEP = NETWORK + "\n    step = gradients\n"
FAULT = "\n    FAULT = 1.002\n"
# Its value is a ReLU's, but in a graph its gradient drops the smallest positive units.
WRONG_DECISIONS = """
    def RELU(x):
        shift = 0.0 if tf.executing_eagerly() else 2e-3
        return tf.nn.relu(x - shift) + tf.stop_gradient(tf.clip_by_value(x, 0.0, shift))
"""
# One trace serves two batches of different sizes.
OWN_FUNCTION = """
    WRAP = False

    def build():
        model = network()
        signature = [tf.TensorSpec((None, 32, 32, 3))]
        model.own = tf.function(lambda x: gradients(model, x), input_signature=signature)
        return model

    def step(model, x):
        return {"large": model.own(x[:18]), "small": model.own(x[18:])}
"""
FIT = """
    WRAP = False

    def build():
        model = tf.keras.Sequential([tf.keras.Input((32, 32, 3)), L.Lambda(shaken), network()])
        model.compile(tf.keras.optimizers.SGD(0.01, momentum=0.9), "mse")
        return model

    def step(model, x):
        model.fit(x, x[:, 0, :4, 0], batch_size=18, shuffle=False, verbose=0)
        return model.train_on_batch(x, x[:, 1, :4, 0])
"""
SMALL_BLIND_SPOT = 1e-3


@pytest.fixture(scope="module")
def ran(shared_project):
    shared_project.case("sound", STEP)
    shared_project.case("faulty", NETWORK + FAULT + OWN_FUNCTION)
    shared_project.case("wrong_decisions", STEP + WRONG_DECISIONS)
    shared_project.matrix(axes="onednn = true")
    shared_project.run("--closer", status=1)
    return shared_project


def test_a_sound_step_passes_with_a_small_blind_spot(ran):
    row = ran.rows().one("sound", "graph")
    assert (row["verdict"], row["second_look"], row["weak"]) == ("amplified", True, False), row["detail"]
    assert row["smallest_visible_fault"] < SMALL_BLIND_SPOT


def test_a_small_fault_shows_in_a_function_of_the_case_with_dynamic_shapes(ran):
    row = ran.rows().one("faulty", "graph")
    assert sorted(row["failing"]) == ["large/first/kernel", "small/first/kernel"], row["detail"]
    assert "differs by 0.2%" in row["detail"]
    assert "a second look showed it" in row["detail"]


def test_pins_do_not_hide_wrong_decisions(ran):
    row = ran.rows().one("wrong_decisions", "graph")
    assert row["weak"], row["detail"]
    assert "decisions in first went another way" in row["why_weak"]
    assert row["smallest_visible_fault_worst"] > 0.01


def test_looks_are_reused_and_count_only_when_asked_for(ran):
    ran.run("--closer", "--out", "again", status=1)
    assert "Ran 0 arms and reused 12." in ran.last.stderr

    rows = ran.run("--out", "plain")
    assert "Ran 0 arms and reused 6." in ran.last.stderr
    assert all(row["weak"] for row in rows.where(mode="graph"))
    assert "--closer" in json.loads(ran.last.stdout)["summary"]


@pytest.mark.exhaustive
def test_explain_starts_from_the_fault_that_the_second_look_saw(ran):
    found = json.loads(ran.tfmatrix("explain", "--case", "faulty", "--format", "json").stdout)
    assert (found["verdict_here"], found["passes"]) == ("diverges", [])
    assert found["faults"] == ["large/first/kernel", "small/first/kernel"]


@pytest.mark.exhaustive
@pytest.mark.parametrize("tensorflow", [OLD, BASELINE])
def test_every_mode_and_fit_can_be_pinned(project, tensorflow):
    project.case("faulty", STEP + FAULT)
    project.case("fit", NETWORK + FIT)
    project.matrix(tensorflow, top='modes = ["eager", "graph", "xla", "session"]\ncloser = true', axes="onednn = true")

    for row in project.run(status=1).where(against="mode"):
        if row["verdict"] != "unsupported":
            assert row["second_look"], (row["case"], row["mode"], row["detail"])
            assert row["failing"] == (["output/first/kernel"] if row["case"] == "faulty" else []), row["detail"]


@pytest.mark.exhaustive
def test_shards_share_the_decisions_that_freeze_kept(project):
    differs_by_cell = """
    def shaken(x):
        is_shaken = not tf.executing_eagerly()
        return x + 5e-5 * tf.sin(x * 1e7 + THREADS) if is_shaken else x

    THREADS = tf.config.threading.get_intra_op_parallelism_threads()
    FAULT = 1.002 if THREADS == 2 else 1.0
"""
    project.case("faulty", STEP + differs_by_cell)
    project.matrix(top="closer = true", axes="threads = [1, 2]")
    project.tfmatrix("freeze", "--out", "frozen")
    project.run("--cell", "threads=1", "--fixtures", "frozen", "--out", "one")
    project.run("--cell", "threads=2", "--fixtures", "frozen", "--out", "two", status=1)
    project.tfmatrix("merge", "one", "two", "--out", "merged", status=None)
    assert project.rows("merged").one(mode="graph", against="baseline")["failing"] == ["output/first/kernel"]

    # Earlier results give their decisions too.
    project.run("--cell", "threads=2", "--fixtures", "one", "--out", "later", status=1)
    project.tfmatrix("merge", "one", "later", "--out", "merged", status=None)
    assert project.rows("merged").one(mode="graph", against="baseline")["failing"] == ["output/first/kernel"]


@pytest.mark.exhaustive
def test_resnet50_has_a_small_blind_spot_also_between_versions(project):
    project.matrix(f"[{BASELINE}, {NEW}]", '["resnet50"]', axes="onednn = true")
    for row in project.run("--closer"):
        if row["against"] != "repeat":
            assert not row["weak"], row["detail"]
            assert row["smallest_visible_fault_worst"] <= SMALL_BLIND_SPOT


@pytest.mark.exhaustive
def test_small_errors_in_an_early_and_a_late_resnet50_gradient_diverge(project):
    source = (ROOT / "runner/tfmatrix/cases/resnet50.py").read_text().replace("def step(", "def sound_step(")
    fault = """
def step(model, images, labels):
    outputs = sound_step(model, images, labels)
    if not tf.executing_eagerly():
        outputs["grads"][0] *= 1.002
        outputs["grads"][-10] *= 1.002
    return outputs
"""
    project.write("cases/faulty.py", source + fault)
    project.matrix(axes="onednn = true")
    row = project.run("--closer", status=1).one(mode="graph")
    assert sorted(row["failing"]) == ["grads/conv1_conv/kernel", "grads/conv5_block3_2_conv/kernel"]
