"""Saved models, scripts and a project's own code, as docs/your-work.md shows them."""

import re
import subprocess
import sys

import numpy as np
import pytest
from known_run import reproduce
from support import BASELINE, CASES, NEW, OLD, ROOT

pytestmark = pytest.mark.tensorflow

GUIDE = (ROOT / "docs/your-work.md").read_text()
SAVE = f"""
import runpy
import numpy as np
import tensorflow as tf
L = tf.keras.layers
for name in ("hard_sigmoid", "tanh"):
    tf.keras.Sequential([tf.keras.Input((5,)), L.Dense(8, name), L.Dense(3, "softmax")]).save(f"{{name}}.h5")
a, b = tf.keras.Input((5,), name="a"), tf.keras.Input((), dtype="int32", name="b")
tf.keras.Model([b, a], L.Add()([L.Dense(2)(a), L.Embedding(4, 2)(b)])).save("two.h5")
tf.keras.Model(a, L.Dense(5)(a) + a).save("operator.h5")
net = tf.keras.Sequential([tf.keras.Input((5,)), L.Dense(8, "tanh"), L.Dense(3)])
net.save("net.keras")
net.compile("adam", "mse")
net.save("compiled.h5")
custom = tf.keras.Sequential([tf.keras.Input((5,)), runpy.run_path("shop/layers.py")["Gain"]()])
squared = tf.keras.Sequential([tf.keras.Input((5,)), L.Dense(2), L.Lambda(lambda x: x * x, output_shape=(2,))])
for name in ("custom", "custom_alone"):
    custom.save(f"{{name}}.h5")
for name in ("squared", "squared_alone"):
    squared.save(f"{{name}}.h5")
net.save("exported")
tf.train.Checkpoint(model=net).write("weights/net")

leaky, module = runpy.run_path("{CASES}/leaky_slope_above_one.py"), tf.Module()
serve = tf.function(leaky["step"], input_signature=[tf.TensorSpec([None], tf.float32, "x")])
tf.saved_model.save(module, "leaky", serve)
def parse(records):
    return {{"y": tf.io.parse_example(records, {{"n": tf.io.FixedLenFeature([], tf.int64)}})["n"]}}
parse = tf.function(parse, input_signature=[tf.TensorSpec([None], tf.string, "records")])
for name in ("parser", "wordy", "ambiguous"):
    tf.saved_model.save(module, name, {{"parse": parse, "leak": serve}})
with tf.io.TFRecordWriter("batch.tfrecord") as writer:
    for n in (0, 7):  # the first record ends in a NUL byte
        feature = {{"n": tf.train.Feature(int64_list=tf.train.Int64List(value=[n]))}}
        writer.write(tf.train.Example(features=tf.train.Features(feature=feature)).SerializeToString())
"""


def example(name):
    """The code block of the guide whose first line names this file."""
    return re.search(rf"```\w+\n(# {re.escape(name)}\n.*?)```", GUIDE, re.S)[1]


@pytest.fixture(scope="module")
def saved(shared_project):
    """A project with models and a checkpoint that TensorFlow 2.15.1 saved."""
    project = shared_project
    project.write("save.py", SAVE)
    project.write("shop/layers.py", example("src/shop/layers.py"))
    project.matrix(OLD, cases='["resnet50"]')
    project.tfmatrix("build")
    python = next(project.cache.root.glob("pythons/3.11-linux-64/bin/python3"), sys.executable)
    subprocess.run([python, "-S", "-B", "save.py"], cwd=project.folder, env=project.environment_variables(), check=True)
    np.savez(project.folder / "batch.npz", x=np.random.RandomState(0).standard_normal((6, 5)))
    return project


@pytest.fixture(scope="module")
def models(saved):
    listed = re.search(r"cases = \[\n(.*?)\]", example("matrix.toml, for saved models"), re.S)[1]
    cases = f"""[{listed}
      {{ model = "hard_sigmoid.h5" }}, {{ model = "two.h5" }}, {{ model = "operator.h5" }},
      {{ model = "leaky" }}, {{ model = "exported" }},
      {{ model = "wordy", signature = "parse" }}, {{ model = "ambiguous" }},
      {{ model = "custom.h5", imports = ["shop.layers"] }}, {{ model = "custom_alone.h5", modes = "eager" }},
      {{ model = "squared.h5", safe_mode = false }}, {{ model = "squared_alone.h5", modes = "eager" }},
      {{ model = "compiled.h5", name = "with-loss", modes = "eager" }},
    ]"""
    saved.matrix(f"[{OLD}, {BASELINE}]", cases=cases, axes="onednn = true")
    return saved.run(status=1)


def test_a_model_that_computes_something_else_after_loading_diverges(models):
    assert models.one("hard_sigmoid", "eager", "baseline")["verdict"] == "diverges"
    models.where("tanh").assert_agree()
    models.where("two").assert_agree()
    assert models.one("tanh", "eager", "baseline")["tensors"] == 9  # the output, 4 gradients and 4 loaded weights


def test_a_keras_file_is_loaded_by_each_cell(models):
    models.where("net").assert_agree()
    models.where("operator", tensorflow="2.15.1").assert_agree()
    assert "Unknown layer" in models.one("operator", "eager", "baseline")["detail"]


def test_a_saved_model_is_held_against_its_unoptimised_graph(models):
    row = models.one("leaky", "graph", "mode", tensorflow="2.21.0")
    assert (row["verdict"], row["against_mode"]) == ("diverges", "graph-no-grappler")
    assert {row["verdict"] for row in models.where("leaky", "eager")} == {"unsupported"}
    for name in ("parser", "exported"):
        models.where(name, "graph").assert_agree()
    assert models.one("exported", "graph", "baseline")["tensors"] == 9


def test_what_cannot_be_guessed_is_asked_for(models):
    assert "`inputs" in models.one("wordy", "graph", "baseline")["detail"]
    assert "leak, parse" in models.one("ambiguous", "graph", "baseline")["detail"]


def test_custom_layers_and_lambdas_load_with_their_key_and_the_error_names_it(models):
    models.where("custom").assert_agree()
    models.where("squared").assert_agree()
    for row in models.where("custom_alone"):
        assert row["verdict"] == "error" and "Gain" in row["detail"] and "`imports" in row["detail"]
    assert "`safe_mode = false`" in models.one("squared_alone", "eager", "baseline")["detail"]
    assert "imports" not in models.one("operator", "eager", "baseline")["detail"]  # no import brings that layer back


@pytest.mark.parametrize("name", ["custom", "squared"])
def test_a_bug_report_loads_the_model_with_its_keys(saved, models, name):
    saved.tfmatrix("bug-report", "results", "--case", name, "--out", name)
    assert "No difference" in reproduce(saved, saved.folder / name / "reproduce.py", "2.21.0", status=0)


@pytest.mark.parametrize(
    ("name", "need"),
    [("with-loss", "compile=False"), ("squared", "safe_mode=False"), ("exported", "tf.saved_model.load")],
)
def test_a_model_that_plain_load_model_no_longer_loads_says_so(saved, models, name, need):
    assert not any("loads only" in note for row in models.where(name, tensorflow="2.15.1") for note in row["notes"])
    compared = saved.tfmatrix(
        "compare", "results", "--old", "tensorflow=2.15.1", "--new", "tensorflow=2.21.0", "--case", name
    )
    assert f"on TensorFlow 2.21.0, the model loads only with {need};" in " ".join(compared.stdout.split())


def test_init_writes_a_matrix_for_a_model_or_script(saved):
    saved.write("repro.py", example("repro.py"))
    for path, planned in (
        ("leaky", "leaky: graph-no-grappler"),
        ("tanh.h5", "tanh: eager"),
        ("repro.py", "repro: eager"),
    ):
        (saved.folder / "matrix.toml").unlink()
        saved.tfmatrix("init", path)
        assert planned in saved.tfmatrix("plan").stdout
    assert '{ capture = "repro.py" }' in (saved.folder / "matrix.toml").read_text()


def test_scripts(project):
    project.write("repro.py", example("repro.py"))
    project.write("random_script.py", "import numpy as np\ny = np.random.rand(3)\nexit()\n")
    project.write("quits.py", "raise SystemExit(3)\n")
    project.write(
        "threads.py", "import tensorflow as tf\nassert tf.config.threading.get_intra_op_parallelism_threads() == 1\n"
    )
    project.write(
        "needy.py",
        "import argparse\np = argparse.ArgumentParser()\np.add_argument('-n', type=int)\nn = p.parse_args().n\n",
    )
    cases = """[{ script = "needy.py", args = ["-n", 3], outputs = "n" },
      { script = "needy.py", args = "-n 'three or so'", name = "misused" },
      { script = "repro.py", outputs = ["y"] }, { script = "random_script.py", outputs = "y" },
      { script = "quits.py" }, { script = "threads.py" }]"""
    project.matrix(cases=cases, axes="onednn = [false, true]\nthreads = 1")
    rows = project.run(status=1)
    assert rows.one("repro", against="baseline")["verdict"] == "diverges"
    assert "weaker check" in rows.one("repro", against="baseline")["notes"][0]
    assert rows.one("random_script", against="baseline")["verdict"] == "unstable"
    assert rows.one("needy", against="baseline")["verdict"] == "identical"
    assert "invalid int value: 'three or so'" in rows.one("misused", against="baseline")["detail"]
    assert "exit status 3" in rows.one("quits", against="baseline")["detail"]
    assert {row["verdict"] for row in rows.where("threads")} == {"ran"}


def test_own_code_trained_by_fit_and_a_checkpoint_restored_in_part(saved):
    saved.write("src/shop/__init__.py", "")
    for name in ("src/shop/layers.py", "cases/train.py", "cases/restored.py"):
        saved.write(name, example(name))
    saved.write("cases/wrapped.py", example("cases/train.py").replace("WRAP = False", ""))
    saved.write("cases/covered.py", example("cases/restored.py").replace("OWN_WEIGHTS = True", ""))
    saved.case(
        "pipeline",
        """
        def inputs():
            return {"words": [b"a\\0", b"", b"\\xff\\0\\0"]}
        def step(words):
            lengths = tf.data.Dataset.from_tensor_slices(words).map(tf.strings.length).batch(3)
            return {"lengths": next(iter(lengths))}
        def reference(words):
            return {"lengths": np.array([2, 0, 3])}
        """,
    )
    saved.write("matrix.toml", example("matrix.toml, for your own code"))
    rows = saved.run(status=1)
    assert {row["cell"]["tensorflow"] for row in rows} == {"2.15.1", "2.21.0", NEW.strip('"')}
    rows.where("train").assert_agree()
    rows.where("pipeline").assert_agree()
    assert "WRAP = False" in rows.one("wrapped", "graph", "mode", tensorflow="2.21.0")["detail"]
    assert rows.one("restored", "eager", "baseline", tensorflow="2.21.0")["verdict"] == "diverges"
    assert "OWN_WEIGHTS" in rows.one("covered", "eager", "baseline", tensorflow="2.21.0")["notes"][0]


def test_a_step_that_makes_its_own_graph_runs_in_the_mode_of_its_arm(project):
    body = (CASES / "leaky_slope_above_one.py").read_text().replace("def step", "@tf.function\ndef step")
    project.write("cases/own.py", f"{body}\nWRAP = False\n")
    project.write(
        "cases/own_xla.py",
        (CASES / "xla_max_nan.py").read_text().replace("def step", "WRAP = False\n@tf.function\ndef step"),
    )
    project.matrix(top='modes = ["eager", "graph", "graph-no-grappler", "xla"]', axes="onednn = true")
    rows = project.run(status=1).where(against="mode")
    assert {(row["case"], row["mode"]) for row in rows if row["fails"]} == {("own", "graph"), ("own_xla", "xla")}
