"""Real faults and innocent models, with the verdicts of cases/expected.csv and cases/README.md."""

import csv

import pytest
from support import AGREE, BASELINE, CASES, NEW, OLD

pytestmark = pytest.mark.tensorflow

EXPECTED = list(csv.DictReader((CASES / "expected.csv").open()))
EVERY = sorted({line["case"] for line in EXPECTED})
SLOW = {"cnn_swish", "cnn_relu", "lstm", "wide_softmax", "column_sum_saturates", "threads_bias_grad", "image_l1"}
MODES = 'modes = ["eager", "graph", "xla"]'


def wrong_verdicts(rows):
    wrong = []
    for row in rows.where(against="mode"):
        (line,) = (line for line in EXPECTED if (line["case"], line["mode"]) == (row["case"], row["mode"]))
        expected = line[f"{row['cell']['tensorflow']} {'on' if row['cell']['onednn'] else 'off'}"]
        if ("agree" if row["verdict"] in AGREE else row["verdict"]) not in expected.split("|"):
            wrong.append((row["case"], row["mode"], row["cell"]["label"], expected, row["verdict"], row["detail"]))
    return wrong


def test_the_quick_cases_in_one_cell(project):
    quick = [name for name in EVERY if name not in SLOW]
    project.copy_cases(*quick)
    project.matrix(top=MODES, axes="onednn = true")
    rows = project.run(status=1)
    assert len(rows.where(against="mode")) == 2 * len(quick)
    assert wrong_verdicts(rows) == []
    assert rows.one("log_of_softmax", "graph", "mode")["wrong"] == ["eager"]
    assert rows.one("bf16_cumsum", "xla", "mode")["wrong"] == ["eager"]
    assert rows.one("leaky_slope_above_one", "graph", "mode")["wrong"] == ["graph"]
    assert "grad_w" in " ".join(rows.one("none_grad_mistake", "graph", "mode")["notes"])
    assert "RESEED" in rows.one("unseeded_initializer", "graph", "mode")["detail"]
    raised = rows.one("xla_gather_out_of_range", "graph", "mode")["detail"]
    assert "InvalidArgumentError" in raised and "Gather" in raised and "tf.gather(table, indices)" in raised
    assert len(raised) < 400
    for name in ("mlp_step", "softmax_grad_two_ways", "resize_scale", "sparse_grad_plain"):
        rows.where(name).assert_agree()


def test_differences_between_versions(project):
    project.copy_cases("keras_hard_sigmoid", "sparse_adagrad", "argmin_relu", "position_table", "mixed_classifier")
    project.write("u_net.py", (CASES / "rule/real_moving_variance.py").read_text())
    cases = '["cases/*.py", { case = "u_net.py", modes = ["eager"] }]'
    project.matrix(f"[{BASELINE}, {OLD}, {NEW}]", cases, axes="onednn = true")
    rows = project.run(status=1)
    variances = rows.one("u_net", "eager", "baseline", tensorflow="2.15.1")["failing"]
    assert variances and all(name.endswith("/moving_variance") for name in variances)
    sigmoid = rows.one("keras_hard_sigmoid", "eager", "baseline", tensorflow="2.15.1")
    assert sigmoid["verdict"] == "diverges"
    assert rows.one("sparse_adagrad", "eager", "baseline", tensorflow="2.15.1")["wrong"] == ["the baseline"]
    assert rows.one("argmin_relu", "graph", "baseline", tensorflow="2.22.0")["verdict"] == "diverges"
    rows.where("position_table").assert_agree()
    rows.where("mixed_classifier").assert_agree()


def test_thread_counts(project):
    project.copy_cases("threads_bias_grad")
    project.matrix(top='modes = ["eager"]', axes="onednn = false\nthreads = [1, 2]")
    row = project.run(status=1).one(against="baseline")
    assert row["verdict"] == "diverges" and "16777216" in row["detail"].replace("1.6777216e+07", "16777216")


@pytest.mark.exhaustive
def test_every_case_in_every_cell(project):
    project.copy_cases(*EVERY)
    project.matrix(f"[{BASELINE}, {OLD}, {NEW}]", top=MODES, axes="onednn = [true, false]")
    rows = project.run(status=1)
    assert len(rows.where(against="mode")) == 6 * len(EXPECTED)
    assert wrong_verdicts(rows) == []
    for name in ("mlp_step", "softmax_grad_two_ways", "resize_scale", "sparse_grad_plain"):
        rows.where(name).assert_agree()
    for name in ("position_table", "image_l1", "mixed_classifier", "uint8_resize", "cnn_relu", "cnn_swish", "lstm"):
        rows.where(name).assert_agree()
    for name in ("column_sum_saturates", "bf16_cumsum"):
        assert {tuple(row["wrong"]) for row in rows.where(name, "xla", "mode")} == {("eager",)}
