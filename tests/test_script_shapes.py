"""Further ways in which people write a training script. Each is captured, or refused with the reason."""

import pytest
from support import AGREE, BASELINE, HEADER, OLD, ROOT

pytestmark = pytest.mark.tensorflow

SHAPES = ROOT / "tests/scripts/shapes"
LEGACY = '{ version = "2.21.0", keras = "legacy" }'


def run_shapes(project, names, versions=f"[{OLD}, {BASELINE}]", status=0, top=""):
    for name in names:
        project.write(f"{name}/{name}.py", (SHAPES / f"{name}.py").read_text())
    project.matrix(versions, cases='[{ capture = "*/*.py" }]', top=top, axes="onednn = true")
    return project.run("--jobs", "2", status=status)


def assert_steps_agree(rows):
    steps = [row for row in rows if row["mode"] != "script"]
    assert [(row["case"], row["detail"]) for row in steps if row["verdict"] not in AGREE] == []
    assert {row["verdict"] for row in rows.where(mode="script")} == {"ran"}


@pytest.mark.parametrize(
    "names",
    [
        ["by_hand", "no_input_shape", "vae"],
        pytest.param(["accumulate", "dqn", "pinn", "seq2seq", "style_transfer"], marks=pytest.mark.exhaustive),
        pytest.param(["fine_tune", "mixed_precision", "tabular"], marks=pytest.mark.exhaustive),
    ],
    ids=" ".join,
)
def test_a_healthy_script_agrees_between_modes_and_versions(project, names):
    assert_steps_agree(run_shapes(project, names))


@pytest.mark.exhaustive
def test_the_oldest_release_legacy_keras_and_xla_capture_the_same_steps(project):
    versions = f'["2.12.1", {OLD}, {LEGACY}]'
    rows = run_shapes(project, ["accumulate", "by_hand", "vae"], versions, top='modes = ["eager", "graph", "xla"]')
    assert_steps_agree(rows)


@pytest.mark.exhaustive
def test_a_step_that_plays_an_episode_is_compared_eagerly(project):
    rows = run_shapes(project, ["actor_critic"])
    rows.where(mode="eager").assert_agree()
    assert {row["verdict"] for row in rows.where(mode="graph")} == {"unsupported"}


@pytest.mark.exhaustive
def test_a_critic_that_keras_3_finds_frozen_diverges(project):
    rows = run_shapes(project, ["stacked_gan"], status=1).where(against="baseline")
    step = rows.one(mode="eager")
    assert step["verdict"] == "diverges" and "has no trainable weight" in " ".join(step["notes"])
    assert "the script also trains at" in " ".join(rows.one(mode="script")["notes"])


@pytest.mark.exhaustive
def test_a_method_that_keras_3_lacks_breaks_at_its_line(project):
    rows = run_shapes(project, ["minimize"], status=1)
    rows.where(mode="graph", tensorflow="2.15.1").assert_agree()
    assert "minimize.py:9" in rows.one(mode="eager", against="baseline")["detail"]


def test_a_script_that_cannot_be_captured_gets_the_reason_and_the_way_to_write_a_case(project):
    rows = run_shapes(project, ["session"], versions=OLD, status=1)
    for row in [*rows.where(mode="eager"), *rows.where(mode="graph")]:
        assert row["verdict"] == "error"
        assert "runs in a session" in row["detail"] and "write it as a case" in row["detail"]


def test_a_script_does_not_undo_what_its_cell_has_chosen(project):
    threads = "tf.config.threading"
    project.write(
        "threads/threads.py",
        f"{HEADER}{threads}.set_intra_op_parallelism_threads(3)\n"
        f"assert {threads}.get_intra_op_parallelism_threads() == 1\nprint(tf.constant(1.5))\n",
    )
    project.write("layers/layers.py", f"{HEADER}import keras\nprint(keras.layers.Dense(1)(tf.ones((1, 2))))\n")
    project.write("helper/helper.py", f"{HEADER}from keras.utils import to_categorical\nprint(to_categorical([1]))\n")
    project.matrix(LEGACY, cases='[{ capture = "*/*.py" }]', top='modes = "eager"', axes="onednn = true\nthreads = 1")
    rows = project.run(status=None)

    assert rows.one("threads")["verdict"] == "identical"
    assert "set_intra_op_parallelism_threads(), which has no effect" in " ".join(rows.one("threads")["notes"])
    assert rows.one("helper")["verdict"] == "identical"
    refused = rows.one("layers", "eager")
    assert refused["verdict"] == "unsupported" and "import tf_keras as keras" in refused["detail"]
