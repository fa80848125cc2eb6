"""Scripts that do not train, unchanged and on the real thing: they pass, and a small fault in any of them does not."""

import csv
import json

import pytest
from support import AGREE, BASELINE, OLD, ROOT

pytestmark = pytest.mark.tensorflow

SCRIPTS = ROOT / "tests/scripts"
SIDES = ("--old", "tensorflow=2.15.1", "--new", "tensorflow=2.21.0")
LISTED = ("predict_only.py", "raw_ops.py", "custom_gradient_in_cond.py")
HEALTHY = (
    "flat/xla_mismatch.py",
    "flat/slow_reload.py",
    "flat/stft_gist.ipynb",
    "flat/none_gradient.py",
    "flat/softmax_session.py",
)


def capture(project, scripts, tensorflow=f"[{OLD}, {BASELINE}]", modes=("eager", "graph")):
    """`scripts` gives the text of each file."""
    for name, text in scripts.items():
        project.write(name, text)
    cases = ", ".join(f'{{ capture = "{name}" }}' for name in scripts)
    project.matrix(tensorflow, cases=f"[{cases}]", top=f"modes = {json.dumps(modes)}")
    return project.run(status=None)


def as_they_are(*names):
    return {name.removeprefix("flat/"): (SCRIPTS / name).read_text() for name in names}


def case_of(name):
    return name.removeprefix("flat/").partition(".")[0]


def compare(project, case):
    printed = project.tfmatrix("compare", "results", *SIDES, "--case", case, "--format", "json", status=None).stdout
    return json.loads(printed)


@pytest.fixture(scope="module")
def project(shared_project):
    capture(shared_project, as_they_are(*LISTED, *HEALTHY))
    return shared_project


@pytest.fixture(scope="module")
def rows(project):
    return project.rows()


@pytest.mark.parametrize("script", LISTED)
def test_each_listed_script_gets_its_answer(project, rows, script):
    with (SCRIPTS / "expected.csv").open() as file:
        (expected,) = [line for line in csv.DictReader(file) if line["script"] == script]

    upgrade = compare(project, case_of(script))
    assert [row["change"] for row in upgrade["rows"]] == [expected["upgrade"]] * 2
    assert not [note for note in upgrade["notes"] if "was not compared" in note]

    verdict = rows.one(case_of(script), "graph", "mode", tensorflow="2.21.0")["verdict"]
    assert ("agree" if verdict in AGREE else verdict) == expected["graph"]


@pytest.mark.parametrize("script", HEALTHY)
def test_a_healthy_script_is_safe(project, rows, script):
    assert compare(project, case_of(script))["answer"] == "safe"
    rows.where(case_of(script), "graph").assert_agree()
