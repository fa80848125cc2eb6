"""Scripts that train, captured as their authors wrote them, on Keras 2 and Keras 3."""

import csv
import json
import shutil

import pytest
from known_run import reproduce
from support import AGREE, BASELINE, OLD, ROOT

pytestmark = pytest.mark.tensorflow

SCRIPTS = ROOT / "tests/scripts"
SIDES = ("--old", "tensorflow=2.15.1", "--new", "tensorflow=2.21.0")
WITHOUT_TRAINING = ("predict_only", "raw_ops", "activity_penalty", "custom_gradient_in_cond", "lstm_dropout_mask")
CHANGES_WORST_FIRST = ("broke", "changed", "unknown", "fixed", "same")

with open(SCRIPTS / "expected.csv", newline="") as file:
    EXPECTED = {line["script"].rpartition(".")[0]: line for line in csv.DictReader(file)}
TRAINING = {name: line for name, line in EXPECTED.items() if name not in WITHOUT_TRAINING}

# It makes the first gradient of each call 0.1% too large, in a cell that asks for that.
FAULT = """\
import os
import tensorflow as tf

true_gradient = tf.GradientTape.gradient

def gradient(*args, **kwargs):
    first, *others = true_gradient(*args, **kwargs)
    if isinstance(first, tf.IndexedSlices):
        return [tf.IndexedSlices(first.values * 1.001, first.indices, first.dense_shape), *others]
    return [first * 1.001, *others]

if os.environ.get("FAULT"):
    tf.GradientTape.gradient = gradient
"""


def case_of(name):
    return name.rpartition("/")[2]


def copy_script(project, name):
    """Each script gets a folder of its own, as it would have at its author's. Returns the script's path."""
    script = SCRIPTS / TRAINING[name]["script"]
    folder = project.folder / case_of(name)
    if script.parent == SCRIPTS:
        folder.mkdir()
        shutil.copy(script, folder)
    else:
        shutil.copytree(script.parent, folder)
    return folder / script.name


def entries(project, paths):
    tables = [f'{{ capture = "{path.relative_to(project.folder)}" }}' for path in paths]
    return f"[{', '.join(tables)}]"


@pytest.fixture(scope="module")
def rows(shared_project):
    paths = [copy_script(shared_project, name) for name in TRAINING]
    shared_project.matrix(f"[{OLD}, {BASELINE}]", cases=entries(shared_project, paths), axes="onednn = true")
    return shared_project.run("--jobs", "2", status=1)


@pytest.fixture(scope="module")
def changes(shared_project, rows):
    done = shared_project.tfmatrix("compare", "results", *SIDES, "--format", "json", status=1)
    return json.loads(done.stdout)["rows"]


def changes_of(changes, case):
    return {row["mode"]: row for row in changes if row["case"] == case}


@pytest.mark.parametrize("name", TRAINING)
def test_the_upgrade_has_the_expected_outcome(changes, name):
    found = [row["change"] for row in changes_of(changes, case_of(name)).values()]
    assert min(found, key=CHANGES_WORST_FIRST.index) == TRAINING[name]["upgrade"]


@pytest.mark.parametrize("name", TRAINING)
def test_the_new_graph_mode_has_the_expected_verdict(rows, name):
    row = rows.one(case_of(name), "graph", "mode", tensorflow="2.21.0")
    verdict = "agree" if row["verdict"] in AGREE else row["verdict"]
    assert verdict == TRAINING[name]["graph"], row["detail"]


@pytest.mark.parametrize(
    "case, mode, words",
    [
        ("train", "script", ["train.py:29", "must end in `.weights.h5`"]),
        ("saves_at_end", "script", ["saves_at_end.py:10", 'model.save("exported")']),
        ("python_if", "graph", ["python_if.py:12"]),
        ("batch_norm_cnn", "eager", ["The cause is known", "moving variance"]),
        ("own_train_step", "eager", ["metrics/loss", "The cause is known", "old train_step"]),
        ("text_lstm", "eager", ["draws/lstm", "repeated rows"]),
        ("padded_accuracy", "eager", ["The cause is known", "repeated rows"]),
    ],
)
def test_a_change_is_given_with_its_place_or_its_cause(changes, case, mode, words):
    detail = changes_of(changes, case)[mode]["detail"]
    assert [part for part in words if part not in detail] == [], detail


def test_a_break_after_training_leaves_the_step_its_verdict(changes):
    found = {mode: row["change"] for mode, row in changes_of(changes, "saves_at_end").items()}
    assert found == {"eager": "same", "graph": "same", "script": "broke"}


def test_the_notes_say_what_was_not_compared(rows):
    notes = " ".join(rows.one("augment", "graph", "mode", tensorflow="2.21.0")["notes"])
    assert "switched off: RandomFlip" in notes
    assert "input pipeline" in notes and "later phases" in notes and "GPU" in notes


def test_no_script_wrote_into_its_folder(shared_project, rows):
    for name in TRAINING:
        script = SCRIPTS / TRAINING[name]["script"]
        expected = {script.name} if script.parent == SCRIPTS else {path.name for path in script.parent.iterdir()}
        assert {path.name for path in (shared_project.folder / case_of(name)).iterdir()} == expected


def test_explain_takes_a_break_outside_the_step(shared_project, rows):
    done = shared_project.tfmatrix("explain", "results", "--case", "saves_at_end", status=None)
    words = " ".join(done.stdout.split())
    assert "saves_at_end.py:10" in words and "The two cells differ" in words


@pytest.mark.parametrize(
    "case",
    [
        "own_train_step",  # a value differs
        "saves_at_end",  # it breaks on the way to its end
        pytest.param("train", marks=pytest.mark.exhaustive),  # it has modules and data, and breaks before its step
        pytest.param("python_if", marks=pytest.mark.exhaustive),  # one mode raises
        pytest.param("padded_accuracy", marks=pytest.mark.exhaustive),  # a notebook, whose update differs
    ],
)
def test_a_bug_report_shows_on_the_new_version_and_not_on_the_old(shared_project, rows, case):
    shared_project.tfmatrix("bug-report", "results", "--case", case, "--out", f"report-{case}")
    script = shared_project.folder / f"report-{case}/reproduce.py"
    before = sorted(script.parent.rglob("*"))

    reproduce(shared_project, script, "2.21.0", status=1)
    reproduce(shared_project, script, "2.15.1", status=0)
    assert sorted(script.parent.rglob("*")) == before


def add_fault(path):
    (path.parent / "fault.py").write_text(FAULT)
    if path.suffix == ".py":
        path.write_text(f"import fault\n{path.read_text()}")
        return
    notebook = json.loads(path.read_text())
    first = next(cell for cell in notebook["cells"] if cell["cell_type"] == "code")
    first["source"] = "import fault\n" + "".join(first["source"])
    path.write_text(json.dumps(notebook))


@pytest.mark.parametrize(
    "version, names",
    [
        (OLD, ["fit_in_main", "gan", "inline_loop"]),
        pytest.param(OLD, list(TRAINING), marks=pytest.mark.exhaustive),
        pytest.param(BASELINE, [name for name in TRAINING if name != "churn/train"], marks=pytest.mark.exhaustive),
    ],
    ids=["one of each form", "all on Keras 2", "all on Keras 3"],
)
def test_a_fault_of_a_thousandth_in_one_gradient_is_caught(project, version, names):
    paths = [copy_script(project, name) for name in names]
    for path in paths:
        add_fault(path)
    axes = 'onednn = true\nenv = [{}, { FAULT = "1" }]'
    project.matrix(version, cases=entries(project, paths), top='modes = "eager"', axes=axes)

    rows = project.run("--jobs", "2", status=1)
    for name in names:
        row = rows.one(case_of(name), "eager", "baseline")
        assert row["verdict"] == "diverges", row["detail"]
        assert rows.one(case_of(name), "eager", "repeat", env={})["verdict"] in AGREE
