"""`explain` cuts a failing graph down, and `bug-report` writes the result as minimal.py."""

import csv
import json
import subprocess

import pytest
from known_run import bare_python, reproduce
from support import BASELINE, CASES, NEW

pytestmark = pytest.mark.tensorflow

BOOST = """
class Boost(tf.keras.layers.Layer):
    def call(self, x):
        return tf.maximum(x, 3.0 * x)
"""
# The fault is in the part that is not trained, since a gradient that reads the product would stop the fusion.
TRAINING_SCRIPT = f"""
import numpy as np
import tensorflow as tf
{BOOST}
rows = np.random.RandomState(0).normal(size=(32, 6)).astype("float32")
model = tf.keras.Sequential([tf.keras.Input((6,)), Boost(name="payroll_boost"), tf.keras.layers.Dense(1)])
model.compile("sgd", "mse")
model.fit(rows, rows[:, :1], batch_size=16, verbose=0)
"""
SAVE_MODEL = """
import tensorflow as tf

class Looping(tf.Module):
    def __init__(self):
        self.weight = tf.Variable(tf.random.normal((5, 5), seed=1))

    @tf.function(input_signature=[tf.TensorSpec((3, 5))])
    def __call__(self, x):
        for _ in tf.range(2):
            x = tf.tanh(x @ self.weight)
            x = tf.maximum(x, 3.0 * x)
        return {"y": x}

tf.saved_model.save(module := Looping(), "looping", signatures=module.__call__)
"""
# No graph can show these by its ops: the step itself takes another path in each mode, or draws unseeded numbers.
NOT_IN_THE_OPS = {
    *("clip_boundary", "large_ids", "masked_scores", "short_operands", "none_grad_branch"),
    *("determinism_needs_seed", "unseeded_initializer"),
}


def explain(project, case, *words):
    return json.loads(project.tfmatrix("explain", "--case", case, "--format", "json", *words).stdout)


def minimal_script(project, case, *words):
    out = project.folder / f"report-{case}"
    project.tfmatrix("bug-report", "--case", case, "--out", out, *words)
    assert len((out / "minimal.py").read_text().splitlines()) <= 25
    return out / "minimal.py"


@pytest.fixture(scope="module")
def ran(shared_project):
    project = shared_project
    project.copy_cases("explain/leaky_inside_network", "argmin_relu", "large_ids")
    project.write("payroll.py", TRAINING_SCRIPT)
    project.matrix(f"[{BASELINE}, {NEW}]", '["cases/*.py", { capture = "payroll.py" }]', axes="onednn = true")
    project.run(status=1)
    return project


def test_a_fault_inside_a_network_shrinks_to_two_ops(ran):
    found = explain(ran, "leaky_inside_network")
    assert (found["ops"], found["first_layer"], found["cell"]["tensorflow"]) == (["Mul", "Maximum"], "boost", "2.22.0")
    assert found["values"] <= 8

    script = minimal_script(ran, "leaky_inside_network")
    assert "return tf.maximum(x, 3.0 * x)" in script.read_text()
    printed = reproduce(ran, script, "2.22.0", status=1)
    reproduce(ran, script, None, status=2)  # that Python has no TensorFlow

    issue = (script.parent / "issue.md").read_text()
    assert issue.startswith("# Mul and Maximum: ") and "2.22.0" in issue.splitlines()[0]
    assert script.read_text() in issue and printed.splitlines()[-1] in issue


def test_the_script_passes_where_the_fault_is_fixed(ran):
    found = explain(ran, "argmin_relu", "--against", "mode")
    assert found["ops"] == ["Relu", "ArgMin"] and "with 0 in [2.22.0" in found["summary"]

    script = minimal_script(ran, "argmin_relu")
    reproduce(ran, script, "2.21.0", status=1)
    reproduce(ran, script, "2.22.0", status=0)


def test_two_versions_of_an_op_are_told_apart(ran):
    found = explain(ran, "argmin_relu", "--against", "baseline", "--mode", "graph")
    assert (found["ops"], found["stage"]) == (["Relu", "ArgMin"], "forward")
    assert "expected = np.array(" in found["minimal"]["script"] and found["minimal"]["passes_in"]


def test_a_scripts_report_can_do_without_all_that_is_the_users(ran):
    refusal = ran.tfmatrix("bug-report", "--case", "payroll", "--out", "none", "--minimal-only", status=2).stderr
    assert "run `tfmatrix explain`" in refusal

    assert explain(ran, "payroll")["ops"] == ["Mul", "Maximum"]
    out = minimal_script(ran, "payroll", "--minimal-only").parent
    assert sorted(path.name for path in out.iterdir()) == ["issue.md", "minimal.py"]
    assert "payroll" not in (out / "issue.md").read_text()
    assert "x = tf.constant([1.0])" in (out / "minimal.py").read_text()


def test_a_step_that_chooses_other_ops_in_each_mode_gets_no_script(ran):
    found = explain(ran, "large_ids")
    assert found["ops"] is None and "ops alone do not show" in found["summary"]


def test_the_search_stops_when_its_time_is_up(ran):
    assert explain(ran, "leaky_inside_network", "--cell", "tensorflow=2.21.0", "--shrink-seconds", "0")["ops"] is None
    found = explain(ran, "leaky_inside_network", "--cell", "tensorflow=2.21.0", "--shrink-seconds", "1")
    assert {"Mul", "Maximum"} <= set(found["ops"])


def test_a_check_is_followed_and_neither_its_words_nor_a_needless_variable_are_shown(project):
    step = """
    def inputs():
        return {"p": np.float32([0.25, 1.0])}

    def step(p):
        return tf.debugging.check_numerics(tf.math.log((1.0 - p) + 1e-9), "bluebird's odds")
    """
    project.case("odds", step)
    project.matrix(axes='env = { TF_PROJECT = "bluebird" }')
    project.run(status=1)
    assert explain(project, "odds")["ops"] == ["Sub", "AddV2", "Log", "CheckNumerics"]

    out = minimal_script(project, "odds", "--minimal-only").parent
    assert "bluebird" not in (out / "issue.md").read_text() + (out / "minimal.py").read_text()


@pytest.mark.exhaustive
def test_a_fault_in_the_loop_of_a_saved_model(project):
    project.copy_cases("argmin_relu")
    project.matrix(axes="onednn = true")
    project.run(status=1)
    subprocess.run([bare_python(project, "2.21.0"), "-B", project.write("save.py", SAVE_MODEL)], cwd=project.folder)

    project.matrix(cases='[{ model = "looping" }]', top='modes = ["graph-no-grappler", "graph"]', axes="onednn = true")
    project.run(status=1)
    assert explain(project, "looping")["ops"] == ["Mul", "Maximum"]
    reproduce(project, minimal_script(project, "looping"), "2.21.0", status=1)


@pytest.mark.exhaustive
def test_a_fault_in_the_middle_of_resnet50(project):
    step = """
    def inputs():
        return {"images": np.random.normal(size=(2, 224, 224, 3)).astype(np.float32)}

    def build():
        model = tf.keras.applications.ResNet50(weights=None, classifier_activation=None)
        model.get_layer("conv4_block2_out").activation = lambda x: tf.maximum(x, 3.0 * x)
        return model

    def step(model, images):
        return model(images, training=True)
    """
    project.case("deep", step)
    project.matrix(axes="onednn = true")
    project.run(status=1)
    found = explain(project, "deep")
    assert (found["ops"], found["first_layer"]) == (["Mul", "Maximum"], "conv4_block2_out")
    assert found["values"] <= 8


def failures_on_2_21():
    with (CASES / "expected.csv").open() as file:
        lines = [line for line in csv.DictReader(file) if line["mode"] in ("graph", "xla")]
    found = []
    for line in lines:
        failing = [onednn for onednn in ("on", "off") if line[f"2.21.0 {onednn}"] not in ("agree", "unsupported")]
        if failing:
            found.append((line["case"], line["mode"], failing[0]))
    return found


@pytest.mark.exhaustive
@pytest.mark.parametrize(("case", "mode", "onednn"), failures_on_2_21())
def test_every_known_fault_gets_a_script_or_a_reason(project, case, mode, onednn):
    project.copy_cases(case)
    project.matrix(top=f'modes = ["eager", "{mode}"]', axes=f"onednn = {str(onednn == 'on').lower()}")
    project.run(status=1)
    found = explain(project, case, "--mode", mode)

    if case in NOT_IN_THE_OPS:
        assert found["ops"] is None
    else:
        assert "minimal" in found, found["summary"]
        script = minimal_script(project, case)
        print(script.read_text())
        reproduce(project, script, "2.21.0", status=1)
