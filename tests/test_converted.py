"""The modes `litert` and `onnx`, with the real converters and runtimes."""

import json

import pytest
import shipped_models
from shipped_models import KINDS, entries, explanation
from support import BASELINE, OLD

pytestmark = pytest.mark.tensorflow

CONVERTED = ("litert", "onnx")
# It finds the 16 by 7 kernel in the bytes that each runtime is given, and makes it 0.1% larger.
TAMPER = """
import gc
import importlib.util

import numpy as np
import tensorflow as tf


def with_fault(converted):
    variables = [item for item in gc.get_objects() if issubclass(type(item), tf.Variable)]
    kernel = next(variable for variable in variables if variable.shape == (16, 7)).numpy()
    stored = kernel if kernel.tobytes() in converted else kernel.T
    assert converted.count(stored.tobytes()) == 1
    return converted.replace(stored.tobytes(), (stored * np.float32(1.001)).tobytes())


if importlib.util.find_spec("ai_edge_litert"):
    from ai_edge_litert.interpreter import Interpreter

    start = Interpreter.__init__
    Interpreter.__init__ = lambda self, model_content: start(self, model_content=with_fault(model_content))
if importlib.util.find_spec("onnxruntime"):
    import onnxruntime

    session = onnxruntime.InferenceSession
    onnxruntime.InferenceSession = lambda converted, **options: session(with_fault(converted), **options)
"""
INPUTS = "def inputs():\n    return {'x': np.random.rand(3, 4).astype('float32')}\n"
# tf2onnx rounds the quotient of negative integers towards zero, where TensorFlow rounds it down.
ONLY_ITS_FIRST_CALL_DIFFERS = """
import tensorflow as tf

class Halver(tf.Module):
    def halve(self, whole):
        return whole // 2

halver = Halver()
print(halver.halve(tf.constant([-7, -3])))
print(halver.halve(tf.constant([7, 3])))
"""
AROUND_THE_MODEL = """
    WRAP = False
    def inputs():
        return {"whole": np.array([[-7, -3]], np.int32)}
    def build():
        return tf.keras.Sequential([tf.keras.Input((2,)), tf.keras.layers.Dense(2)])
    def step(model, whole):
        return model(tf.cast(whole // 2, tf.float32))
"""
LSTM = """
    def inputs():
        return {"x": np.random.normal(size=(1, 4, 3)).astype(np.float32)}
    def build():
        return tf.keras.Sequential([tf.keras.Input((4, 3)), tf.keras.layers.LSTM(5)])
    def step(model, x):
        return model(x)
"""


@pytest.fixture(scope="module")
def converted(shared_project):
    project = shared_project
    shipped_models.save_models(project)
    project.write("tamper.py", TAMPER)
    project.write("fit.py", shipped_models.FIT)
    project.case("infers", INPUTS + "def step(x):\n    return {'b': tf.sin(x), 'a': tf.argmax(x), 'none': None}\n")
    project.write("twice.py", ONLY_ITS_FIRST_CALL_DIFFERS)
    project.case("around", AROUND_THE_MODEL)
    project.case("svd", INPUTS + "def step(x):\n    return tf.linalg.svd(x, compute_uv=False)\n")
    project.case("half", INPUTS + "def step(x):\n    return tf.cast(tf.sin(tf.cast(x, tf.float16)), tf.float32)\n")
    project.case("no_model", INPUTS + "w = tf.Variable(1.5)\ndef step(x):\n    w.assign_add(tf.reduce_sum(x))\n")

    faulty = '{ model = "dense.keras", name = "faulty", imports = ["tamper"] }'
    cases = f'[{entries()}, {faulty}, "cases/*.py", {{ capture = "fit.py" }}, {{ capture = "twice.py" }}]'
    project.matrix(cases=cases, top='modes = ["litert", "eager", "onnx"]')
    project.found = project.run(status=1)
    return project


@pytest.mark.parametrize("mode", CONVERTED)
@pytest.mark.parametrize("case", [*KINDS, "infers", "fit"])
def test_a_sound_model_agrees_and_the_row_says_what_it_covers(converted, case, mode):
    row = converted.found.one(case, mode)
    assert row["verdict"] in ("identical", "round-off") and row["against"] == "mode", row["detail"]
    assert any("covers inference alone" in note for note in row["notes"])


def test_outputs_are_matched_by_name_and_another_order_is_noted(converted):
    def notes_on_order(case, mode):
        return [note for note in converted.found.one(case, mode)["notes"] if "another order" in note]

    assert notes_on_order("attention", "litert")
    assert not notes_on_order("attention", "onnx") and not notes_on_order("dense", "litert")


@pytest.mark.parametrize("mode", CONVERTED)
def test_a_thousandth_in_one_converted_weight_is_caught(converted, mode):
    assert converted.found.one("faulty", mode)["verdict"] == "diverges"
    assert converted.found.one("faulty", "eager")["verdict"] == "identical"


@pytest.mark.parametrize("case", ["twice", "around"])
def test_a_converters_own_fault_is_found_wherever_the_code_meets_it(converted, case):
    assert converted.found.one(case, "onnx")["verdict"] == "diverges"
    assert converted.found.one(case, "litert")["verdict"] in ("identical", "round-off")


@pytest.mark.parametrize("mode, words", [("litert", "does not convert"), ("onnx", "converts, but ONNX Runtime")])
def test_an_op_that_cannot_be_shipped_is_named(converted, mode, words):
    row = converted.found.one("svd", mode)
    assert row["verdict"] == "error" and words in row["detail"] and "op Svd" in row["detail"]


@pytest.mark.parametrize("case, words", [("half", "float32 models"), ("no_model", "calls no Keras model")])
def test_what_cannot_be_compared_does_not_pass(converted, case, words):
    for row in (converted.found.one(case, mode) for mode in CONVERTED):
        assert row["verdict"] == "unsupported" and words in row["detail"]


def test_the_packages_of_a_mode_are_added_to_the_cells_own_and_kept_with_the_results(converted):
    (cell,) = json.loads(converted.tfmatrix("report", "--format", "json").stdout)["cells"]
    recorded = cell["recorded"]
    assert not {"onnxruntime", "ai-edge-litert"} & recorded["packages"].keys()
    assert recorded["mode_locks"]["onnx"]["packages"].keys() == {"tf2onnx", "onnxruntime"}

    locks = converted.folder / "results/locks"
    own_pins = [line for line in (locks / recorded["lock_name"]).read_text().splitlines() if "==" in line]
    for added in recorded["mode_locks"].values():
        assert set(own_pins) < set((locks / added["lock_name"]).read_text().splitlines())


def test_the_other_modes_are_as_they_would_be_alone(converted):
    text = (converted.folder / "matrix.toml").read_text()
    converted.write("matrix.toml", text.replace('"litert", "eager", "onnx"', '"eager"'))
    converted.run("--out", "../alone")
    converted.write("matrix.toml", text)
    assert "Ran 0 arms" in converted.last.stderr


@pytest.mark.parametrize(
    "mode, project", [("litert", "LiteRT"), pytest.param("onnx", "tf2onnx", marks=pytest.mark.exhaustive)]
)
def test_the_layer_and_the_project_are_named_and_the_script_shows_the_fault(converted, mode, project):
    found = explanation(converted, "--case", "faulty", "--mode", mode)
    assert (found["first_layer"], found["project"]) == ("second", project), found["summary"]

    converted.tfmatrix("bug-report", "--case", "faulty", "--mode", mode, "--out", "bug-report")
    assert f"This belongs to {project}" in (converted.folder / "bug-report/issue.md").read_text()
    assert converted.rows("bug-report/results.zip").one("faulty", mode)["verdict"] == "diverges"
    shipped_models.reproduce(converted, mode, status=1)

    (converted.folder / "bug-report/files/tamper.py").write_text("")
    shipped_models.reproduce(converted, mode, status=0)
    (converted.folder / "bug-report").rename(converted.folder / f"report-{mode}")


def test_the_state_that_an_older_converter_leaves_in_an_lstm_is_found(project):
    project.case("lstm", LSTM)
    project.matrix(f"[{OLD}, {BASELINE}]", top='modes = ["litert"]')
    rows = project.run(status=1).where(mode="litert", against="mode")

    old = rows.one(tensorflow="2.15.1")
    assert old["verdict"] == "unstable" and "keeps state between calls" in old["detail"]
    assert rows.one(tensorflow="2.21.0")["verdict"] == "round-off"

    upgrade = json.loads(
        project.tfmatrix(
            "compare", "--old", "tensorflow=2.15.1", "--new", "tensorflow=2.21.0", "--format", "json"
        ).stdout
    )
    assert {row["mode"]: row["change"] for row in upgrade["rows"]} == {"eager": "same", "litert": "fixed"}
