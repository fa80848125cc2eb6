"""What a case may return and declare."""

import pytest

pytestmark = pytest.mark.tensorflow

X = 'def inputs():\n    return {"x": np.linspace(0.1, 2.3, 12, dtype=np.float32)}\n'
# Each returns one thing eagerly, and another when `off` is 1.
KINDS = {
    "nested": '{"a": [x, {"b": (x + off,)}]}',
    "none": '{"y": None if off else x}',
    "key": '{"y" if off else "z": x}',
    "shape": "x[off:]",
    "dtype": "tf.cast(x, tf.float64 if off else tf.float32)",
    "integer": "tf.constant([2**62 + off], tf.int64)",
    "boolean": "x > 1 + off",
    "string": 'tf.constant([b"a" + b"\\0" * off])',
    "complex": "tf.complex(x, x * (1 + off))",
    "half": "tf.cast(x, tf.float16) + off",
    "double": "tf.cast(x, tf.float64) * (1 + off * 1e-9)",
    "empty": "tf.zeros((0, 2 + off))",
    "ragged": "tf.RaggedTensor.from_row_lengths(x, [5 + off, 7 - off])",
    "sparse": "tf.SparseTensor([[off]], x[:1], [3])",
    "slices": "tf.IndexedSlices(x[:2], tf.constant([0, 1 + off]), tf.constant([4]))",
    "nan": "tf.where(tf.range(12) == off, np.nan, x)",
    "infinity": "tf.where(tf.range(12) == 0, np.inf * (1 - 2 * off), x)",
}
CASES = {
    "nothing": "def step(x):\n    x + 1",
    "no_step": "",
    "not_a_tensor": "def step(x):\n    return {'y': object()}",
    "missing_import": "import pandas\ndef step(x):\n    return x",
    "same": "SAME = [('a', 'b'), ('a', 'c')]\ndef step(x):\n    return {'a': x * 3, 'b': x + x + x, 'c': x * 3.01}",
    "same_typo": "SAME = [('a', 'nope')]\ndef step(x):\n    return {'a': x}",
    "reference_typo": "def step(x):\n    return {'y': x}\ndef reference(x):\n    return {'z': x}",
    "reseeded": "RESEED = True\ndef step(x):\n    return x + tf.random.uniform([12]) * tf.random.normal([12])",
    "own_graph": "double = tf.function(lambda x: x * 2)\ndef step(x):\n    return double(x)",
    "checked": "def step(x):\n    tf.debugging.assert_equal(x[0], np.float32(0.1))\n    return x",
    "lost_update": """
def build():
    model = tf.Module()
    model.v = tf.Variable([1.3, 2.7])
    return model
def step(model, x):
    if not tf.executing_eagerly():
        model.v.assign_add(x[:2])
    return x""",
    "environment": """
import os
def step(x):
    assert "TF_LEAK" not in os.environ and os.environ["MINE"] == "1"
    return x""",
}


@pytest.fixture(scope="module")
def rows(shared_project):
    for name, value in KINDS.items():
        for variant, off in (("equal", "0"), ("unequal", "int(not tf.executing_eagerly())")):
            shared_project.case(f"{name}_{variant}", f"{X}def step(x):\n    off = {off}\n    return {value}\n")
    for name, body in CASES.items():
        shared_project.case(name, f"{X}{body}\n")
    shared_project.case("limited", X + "def step(x):\n    return x * (1.0 if tf.executing_eagerly() else 1.00001)\n")
    shared_project.copy_cases("leaky_slope_above_one")
    shared_project.matrix(
        cases='["cases/*.py", { case = "cases/limited.py", modes = ["eager", "xla"], limit = 1e-6 }]',
        axes="""
        onednn = true
        env = { MINE = "1" }
        [[accept]]
        case = "leaky*"
        outputs = "y"
        reason = "reported upstream"
        [[accept]]
        case = "same"
        outputs = "b"
        reason = "the wrong output"
        """,
    )
    hostile = {"TF_LEAK": "1", "TF_ENABLE_ONEDNN_OPTS": "0", "XLA_FLAGS": "--nonsense", "KERAS_BACKEND": "jax"}
    return shared_project.run(status=1, env=hostile)


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_output_is_compared(rows, kind):
    if kind == "empty":  # it has no value to compare
        assert {row["verdict"] for row in rows.where("empty_equal")} == {"ran"}
    else:
        rows.where(f"{kind}_equal").assert_agree()
    assert rows.one(f"{kind}_unequal", "graph", "mode")["verdict"] == "diverges"


@pytest.mark.parametrize(
    ("case", "against", "words"),
    [
        ("nothing", "repeat", "nothing to compare"),
        ("no_step", "repeat", "no step()"),
        ("not_a_tensor", "repeat", "the output y"),
        ("missing_import", "repeat", "`packages`"),
        ("same_typo", "same", "nope"),
        ("reference_typo", "reference", "returns z"),
        ("own_graph", "repeat", "WRAP = False"),
    ],
)
def test_a_mistake_in_a_case_is_an_error_that_says_so(rows, case, against, words):
    row = rows.one(case, "eager", against)
    assert row["verdict"] == "error" and words in row["detail"]


def test_same_pairs_are_judged_each(rows):
    row = rows.one("same", "eager", "same")
    assert row["failing"] == ["a = c"] and row["fails"]


def test_an_accepted_difference_is_shown_and_does_not_fail(rows):
    row = rows.one("leaky_slope_above_one", "graph", "mode")
    assert (row["verdict"], row["fails"]) == ("diverges", False) and "reported upstream" in row["detail"]


def test_a_case_has_its_own_modes_and_limit(rows):
    assert {row["mode"] for row in rows.where("limited")} == {"eager", "xla"}
    assert "limit" in rows.one("limited", "xla", "mode")["detail"]


def test_reseeding_makes_random_ops_repeat(rows):
    rows.where("reseeded").assert_agree()


def test_a_step_that_refuses_nudged_inputs_is_still_judged(rows):
    rows.where("checked").assert_agree()
    assert "nudged inputs" in rows.one("checked", "graph", "mode")["notes"][0]


def test_an_update_in_one_mode_only_diverges(rows):
    assert rows.one("lost_update", "graph", "mode")["failing"] == ["variables/v"]


def test_arms_inherit_nothing_from_the_shell(rows):
    rows.where("environment").assert_agree()
