"""The five reports, each with the answer that its writer never got."""

import shutil

import pytest
from support import ROOT

pytestmark = pytest.mark.tensorflow


def check_resnet50(rows):
    graph, plain = (rows.one("resnet50", mode, "mode") for mode in ("graph", "graph-no-grappler"))
    assert graph["verdict"] == "amplified" and 150 <= graph["over_tolerance"] <= 175
    assert graph["worst"].startswith("grads/conv") and graph["top1_flipped"] == 0
    assert graph["smallest_visible_fault"] > 0.01 and "could hide" in graph["detail"]
    assert not plain["fails"] and plain["over_tolerance"] <= 6


def test_resnet50_is_amplified_round_off(project):
    project.matrix(cases='["resnet50"]', top='modes = ["eager", "graph", "graph-no-grappler"]', axes="onednn = true")
    check_resnet50(project.run())


def test_the_other_four(project):
    cases = (
        '[{ case = "mlp-drift", steps = 300 }, "second-order", { case = "optimizers", steps = 5 }, "softmax-backprop"]'
    )
    project.matrix(cases=cases, axes="onednn = true\ndeterminism = [false, true]")
    rows = project.run()
    drift = rows.one("mlp-drift", "graph", "mode", determinism=False)
    assert drift["drift"]["steps"][-1] == 300 and drift["drift"]["last_bit"][-1] > 0
    assert "After 300 steps" in drift["detail"] and "op determinism" in " ".join(drift["notes"])
    (note,) = rows.one("second-order", "graph", "mode", determinism=False)["notes"]
    assert "grad_disconnected" in note and "grad_nested" not in note
    assert {row["against"] for row in rows.where("softmax-backprop")} >= {"reference", "same"}


def test_on_a_long_run_the_traced_mode_follows_the_last_bit_change(project):
    project.case(
        "chaos",
        """
        STEPS = 1001
        x = tf.Variable([0.3, 0.7])
        def step():
            x.assign(3.9 * x * (1 - x) if tf.executing_eagerly() else 3.9 * (x - x * x))
        """,
    )
    project.matrix()
    row = project.run().one(against="mode")
    assert "moves graph by" in row["detail"] and min(row["drift"]["between"][-1], row["drift"]["last_bit"][-1]) > 1e-4


@pytest.mark.exhaustive
def test_the_default_matrix(project):
    shutil.copy(ROOT / "matrix.toml", project.folder)
    rows = project.run()
    answer_and_table = "\n\n".join(project.tfmatrix("report").stdout.split("\n\n")[:2])
    assert answer_and_table in (ROOT / "README.md").read_text()
    rows.where(against="mode").assert_agree()
    check_resnet50(rows.where(tensorflow="2.21.0", onednn=True, determinism=False, threads="default"))
    accepted = {name for row in rows if row["accepted"] for name in row["failing"]}
    assert accepted and all(name.endswith("/moving_variance") for name in accepted)
