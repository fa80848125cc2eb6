"""The known differences between Keras 2 and Keras 3, on the real thing: each is recognised, and no look-alike is."""

import json
import textwrap

import pytest
from support import BASELINE, OLD, ROOT

pytestmark = pytest.mark.tensorflow

SIDES = ("--old", "tensorflow=2.15.1", "--new", "tensorflow=2.21.0")
HARMLESS = """
    [[accept]]
    case = "*"
    outputs = ["known:moving-variance"]
    reason = "harmless"
"""

START = """
    layers = tf.keras.layers
    IS_KERAS_3 = hasattr(tf.keras, "ops")
"""
BATCH_NORM = """
    def inputs():
        return {{"x": np.random.normal(2, 3, size=(4, 5, 5, 2)).astype(np.float32)}}

    def build():
        return tf.keras.Sequential([tf.keras.Input((5, 5, 2)), layers.BatchNormalization(), layers.Dense(2)])

    def step(model, x):
        y = model(x, training=True)
        variance = model.layers[0].moving_variance
        {more}
        return {{"y": y, "returned": tf.convert_to_tensor(variance)}}
"""
CASES = {
    "variance": BATCH_NORM.format(more="y += model(x[::-1] / 2, training=True)"),
    "variance_off_by_more": BATCH_NORM.format(more="variance.assign(variance * (0.9999 if IS_KERAS_3 else 1))"),
    "variance_and_a_fault": BATCH_NORM.format(more="y *= 1.001 if IS_KERAS_3 else 1"),
    "sigmoid_and_a_fault": """
        def inputs():
            return {"x": np.random.normal(size=20).astype(np.float32)}

        def step(x):
            y = tf.keras.activations.hard_sigmoid(x)
            return {"plain": y, "hard_sigmoid": y * (1.001 if IS_KERAS_3 else 1)}
    """,
    # Its own graph has to be traced again for each difference.
    "all_at_once": """
        WRAP = False

        class Trainer(tf.keras.Model):
            def train_step(self, batch):
                x, y = batch
                with tf.GradientTape() as tape:
                    guess = self(x, training=True)
                    loss = self.compiled_loss(y, guess)
                self.optimizer.apply_gradients(zip(tape.gradient(loss, self.weights), self.weights))
                self.compiled_metrics.update_state(y, guess)
                return {metric.name: metric.result() for metric in self.metrics}

        def inputs():
            return {"ids": np.array([[1], [3], [1], [1]]), "y": np.random.normal(size=(4, 1, 2)).astype(np.float32)}

        def build():
            ids = tf.keras.Input((1,), dtype="int32")
            model = Trainer(ids, layers.Embedding(4, 2)(ids))
            model.compile(tf.keras.optimizers.Adam(0.1), "mse")
            return model

        def step(model, ids, y):
            model.reset_metrics()
            gate = tf.function(tf.keras.activations.hard_sigmoid)
            return {"loss": train(model, ids, y)["loss"], "gate": gate(y)}

        @tf.function
        def train(model, ids, y):
            return model.train_step((ids, y))
    """,
}


@pytest.fixture(scope="module")
def project(shared_project):
    for name, body in CASES.items():
        shared_project.case(name, textwrap.dedent(START) + textwrap.dedent(body))
    shared_project.matrix(f"[{OLD}, {BASELINE}]", top='modes = ["eager", "graph"]', axes=HARMLESS)
    shared_project.run(status=1)
    return shared_project


def compare(project, *words, status, results="results"):
    printed = project.tfmatrix("compare", results, *SIDES, "--format", "json", *words, status=status).stdout
    return json.loads(printed)


@pytest.mark.parametrize(
    ("case", "known", "answer"),
    [
        ("variance", ["moving-variance"], "safe"),
        ("variance_off_by_more", [], "not-safe"),
        ("variance_and_a_fault", ["moving-variance"], "not-safe"),
        ("sigmoid_and_a_fault", ["hard-sigmoid"], "not-safe"),
        ("all_at_once", ["repeated-rows", "hard-sigmoid", "reported-loss"], "not-safe"),
    ],
)
def test_the_evidence_decides_what_is_known(project, case, known, answer):
    upgrade = compare(project, "--case", case, status=int(answer != "safe"))

    assert upgrade["answer"] == answer
    assert [(row["change"], row["known"]) for row in upgrade["rows"]] == [("changed", known)] * 2
    assert [difference["name"] for difference in upgrade["known"]] == known
    assert [row["known"] for row in project.rows().where(case, against="baseline")] == [known] * 2


def test_a_fault_beside_a_known_difference_is_told_first(project):
    rows = project.rows()
    assert rows.one("variance_and_a_fault", "graph", "baseline")["failing"] == ["y"]

    row = rows.one("sigmoid_and_a_fault", "graph", "baseline")
    assert row["failing"] == ["hard_sigmoid", "plain"]
    assert "explains only 1 of these 2" in row["detail"]
    assert "The cause is known" in rows.one("all_at_once", "graph", "baseline")["detail"]


def test_the_sides_may_come_in_either_order(project):
    words = ("--old", "tensorflow=2.21.0", "--new", "tensorflow=2.15.1", "--case", "variance", "--format", "json")
    assert json.loads(project.tfmatrix("compare", "results", *words).stdout)["answer"] == "safe"


@pytest.mark.parametrize(
    "command",
    [("report", "results", "--format", form) for form in ("table", "markdown", "json", "csv", "junit", "html")]
    + [("compare", "results", *SIDES, "--format", form) for form in ("table", "markdown", "json")],
)
def test_every_format_says_what_it_means_and_what_to_do(project, command):
    printed = " ".join(project.tfmatrix(*command, "--verbose", status=None).stdout.split())
    assert "so frequent tokens take other steps" in printed
    assert "check the learning rate again" in printed


def test_the_printed_entries_cover_what_fails(project):
    entries = compare(project, status=1)["accept"]
    assert 'outputs = ["known:repeated-rows"]' in entries

    project.write("pasted.toml", (project.folder / "matrix.toml").read_text() + entries)
    project.run("pasted.toml", "--out", "pasted")
    upgrade = compare(project, results="pasted", status=0)
    assert (upgrade["answer"], upgrade["accept"]) == ("safe", "")
    assert not [note for note in upgrade["notes"] if "matches" in note]


def test_check_accepts_the_harmless_one_by_itself(project):
    alone = project.sibling()
    alone.write("train.py", (ROOT / "tests/scripts/batch_norm_cnn.py").read_text())
    words = ("--old", "2.15.1", "--new", "2.22.0", "--unprotected", "--format", "json", "train.py")
    checked = json.loads(alone.tfmatrix("check", *words).stdout)

    assert (checked["answer"], checked["accept"], checked["legacy_keras"]) == ("safe", "", None)
    assert [difference["name"] for difference in checked["known"]] == ["moving-variance"]
    assert "n/(n-1)" in " ".join(checked["notes"])
