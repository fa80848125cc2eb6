"""Dropout stays on with the same draws everywhere, shuffles have one order, and every variable is restored."""

import pytest
from known_run import reproduce
from support import BASELINE, OLD

pytestmark = pytest.mark.tensorflow

INNOCENT = ("innocent_converts_to_tflite", "innocent_dataset_shuffles", "innocent_fit_shuffles", "innocent_lazy_metric")
FRAMES = """
    L = tf.keras.layers
    IS_OLD = tf.__version__.startswith("2.15")

    def inputs():
        return {"x": np.random.normal(size=(8, 6, 8)).astype(np.float32)}
"""
EVERY_RANDOM_LAYER = """
    class Noisy(L.Layer):
        def call(self, x):
            return x + tf.random.normal(tf.shape(x))

    def build():
        x = tf.keras.Input((6, 8))
        outputs = {
            "plain": L.Dropout(0.3)(x),
            "seeded": L.Dropout(0.3, seed=1)(x),
            "spatial": L.SpatialDropout1D(0.3)(x),
            "noise": L.GaussianNoise(0.2)(x),
            "gaussian": L.GaussianDropout(0.2)(x),
            "alpha": L.AlphaDropout(0.2)(x),
            "each_frame": L.TimeDistributed(L.Dropout(0.3))(x),
            "own": Noisy()(x),
            "nested": tf.keras.Sequential([L.Dense(4), L.Dropout(0.5), L.Dense(3), L.Dropout(0.5)])(x),
            "attention": L.MultiHeadAttention(2, 4, dropout=0.3)(x, x),
        }
        return tf.keras.Model(x, outputs)

    def step(model, x):
        outputs = model(x, training=True)
        dropped = tf.reduce_mean(tf.cast(outputs["plain"] == 0, tf.float32))
        tf.debugging.assert_less(dropped, 0.4)
        return {**outputs, "op": tf.nn.dropout(x, 0.4)}
"""
LSTM_AND_DROPOUT = """
    def build():
        layers = [L.LSTM(4, dropout=0.5), L.Dropout(RATE), L.Dense(2)]
        return tf.keras.Sequential([tf.keras.Input((6, 8)), *layers])

    def step(model, x):
        return {"y": model(x, training=True)}
"""
DROPS_ON_ONE_SIDE = """
    def build():
        return tf.keras.Sequential([tf.keras.Input((6, 8)), L.Dropout(0.5), L.Dense(2)])

    def step(model, x):
        return {"y": model(x, training=IS_OLD)}
"""
OWN_CHECKS = """
    SAME = [("y", "again")]

    def build():
        return tf.keras.Sequential([tf.keras.Input((6, 8)), L.Dropout(0.5), L.GaussianNoise(0.5)])

    def step(model, x):
        return {"y": model(x, training=True), "again": model(x, training=True)}

    def reference(x):
        return {"y": x}
"""
AUGMENTS = """
    def build():
        return tf.keras.Sequential([tf.keras.Input((6, 8, 1)), L.RandomFlip(), L.RandomRotation(0.2), L.Dense(2)])

    def step(model, x):
        return {"y": model(x[..., None], training=True)}
"""


@pytest.fixture(scope="module")
def rows(shared_project):
    project = shared_project
    project.copy_cases(*[f"rule/{name}" for name in (*INNOCENT, "real_dropout_rate", "real_lstm_dropout_mask")])
    project.case("every_random_layer", FRAMES + EVERY_RANDOM_LAYER)
    project.case("lstm", FRAMES + "    RATE = 0.3\n" + LSTM_AND_DROPOUT)
    project.case("lstm_and_rate", FRAMES + "    RATE = 0.3 if IS_OLD else 0.6\n" + LSTM_AND_DROPOUT)
    project.case("drops_on_one_side", FRAMES + DROPS_ON_ONE_SIDE)
    project.case("own_checks", FRAMES + OWN_CHECKS)
    project.case("augments", FRAMES + AUGMENTS)
    cases = '["cases/*.py", { case = "cases/every_random_layer.py", modes = ["eager", "xla"] }]'
    project.matrix(f"[{BASELINE}, {OLD}]", cases, top='modes = ["eager", "graph"]')
    return project.run(status=1)


@pytest.mark.parametrize("case", [*INNOCENT, "every_random_layer", "own_checks", "augments"])
def test_a_healthy_step_agrees_between_modes_and_versions(rows, case):
    rows.where(case).assert_agree()


def test_another_rate_of_dropout_diverges(rows):
    for row in rows.where("real_dropout_rate", against="baseline"):
        assert (row["verdict"], row["failing"]) == ("diverges", ["y"])
    rows.where("real_dropout_rate", against="mode").assert_agree()


@pytest.mark.parametrize("case", ["lstm", "real_lstm_dropout_mask"])
def test_a_layer_that_draws_differently_diverges_and_the_rest_agrees_without_it(rows, case):
    for row in rows.where(case, against="baseline"):
        assert (row["verdict"], row["failing"]) == ("diverges", ["draws/lstm"])
        assert "draws its random numbers differently" in row["detail"]
        assert "with that layer off" in row["detail"]
    rows.where(case, against="mode").assert_agree()


def test_the_other_layers_stay_on_beside_one_that_draws_differently(rows):
    assert sorted(rows.one("lstm_and_rate", "graph", "baseline")["failing"]) == ["draws/lstm", "y"]


def test_dropout_that_one_side_leaves_out_is_named(rows):
    row = rows.one("drops_on_one_side", "graph", "baseline")
    assert row["failing"] == ["draws/dropout"]
    assert "384 at once against none" in row["detail"]


@pytest.mark.parametrize(
    ("case", "against", "words"),
    [
        ("augments", "baseline", "switched off: RandomFlip, RandomRotation"),
        ("innocent_fit_shuffles", "baseline", "one fixed order"),
        ("innocent_lazy_metric", "baseline", "TruePositives is named true_positives"),
        ("own_checks", "reference", "random layers were off"),
    ],
)
def test_a_note_says_what_was_not_compared(rows, case, against, words):
    for row in rows.where(case, against=against):
        assert words in " ".join(row["notes"])


def test_other_draws_are_no_fix_of_the_old_modes(project):
    gru = "tf.keras.layers.GRU(3, recurrent_dropout=0.2)"
    project.case(
        "gru",
        f"""
        def inputs():
            return {{"x": np.random.normal(size=(4, 5, 2)).astype(np.float32)}}
        def build():
            return tf.keras.Sequential([tf.keras.Input((5, 2)), {gru}])
        def step(model, x):
            return model(x, training=True)
        """,
    )
    project.case(
        "start",
        """
        def build():
            return {"rate": tf.Variable(0.1 if tf.__version__.startswith("2.15") else 0.5)}
        def step(model):
            return 2 * model["rate"]
        """,
    )
    project.matrix(f"[{OLD}, {BASELINE}]", axes="onednn = true")
    rows = project.run(status=1)
    assert "rate starts at 0.5 here" in " ".join(rows.one("start", "graph", "baseline")["notes"])

    sides = ["--old", "tensorflow=2.15.1", "--new", "tensorflow=2.21.0"]
    done = project.tfmatrix("compare", "results", *sides, status=1)
    assert "is not safe: gru changed" in " ".join(done.stdout.split())


def test_an_entry_for_the_draws_covers_nothing_else(rows, shared_project):
    accept = '[[accept]]\ncase = "lstm*"\noutputs = ["draws/lstm"]\nreason = "we know"'
    shared_project.matrix(f"[{BASELINE}, {OLD}]", '["cases/lstm*.py"]', top='modes = ["eager", "graph"]', axes=accept)
    accepted = shared_project.run("--out", "accepted", status=1)
    assert not accepted.one("lstm", "graph", "baseline")["fails"]
    assert accepted.one("lstm_and_rate", "graph", "baseline")["fails"]


@pytest.mark.parametrize("case", ["real_dropout_rate", "lstm", "lstm_and_rate"])
def test_a_bug_reports_script_has_the_same_draws(rows, shared_project, case):
    shared_project.tfmatrix("bug-report", "results", "--case", case, "--mode", "graph", "--out", case)
    script = shared_project.folder / case / "reproduce.py"
    reproduce(shared_project, script, "2.21.0", status=0)
    if case != "real_dropout_rate":
        reproduce(shared_project, script, "2.15.1", status=1)


def test_explain_puts_a_difference_down_to_the_draws(rows, shared_project):
    shared_project.matrix(f"[{BASELINE}, {OLD}]", '["cases/lstm.py"]', top='modes = ["eager", "graph"]')
    assert "Those draws are the whole cause" in " ".join(
        shared_project.tfmatrix("explain", "--case", "lstm").stdout.split()
    )
