"""Scripts that do not train, unchanged and on the real thing: they pass, and a small fault in any of them does not."""

import csv
import json
import textwrap

import pytest
from support import AGREE, BASELINE, HEADER, NEW, OLD, ROOT
from test_bisect import use_shipped_2_21

pytestmark = pytest.mark.tensorflow

SCRIPTS = ROOT / "tests/scripts"
SIDES = ("--old", "tensorflow=2.15.1", "--new", "tensorflow=2.21.0")
LISTED = (
    "predict_only.py",
    "raw_ops.py",
    "activity_penalty.py",
    "custom_gradient_in_cond.py",
    "lstm_dropout_mask.py",
)
REPORTS = ("flat/xla_mismatch.py", "flat/slow_reload.py", "flat/stft_gist.ipynb")
FURTHER_REPORTS = ("flat/none_gradient.py", "flat/softmax_session.py")
TRAINS_TWICE = "flat/two_runs_part_ways.py"

# Too small for any of these scripts' own printing to show.
FAULT = "(1.001 if tf.__version__ > '2.16' else 1)"
# The expression of each script that is multiplied by it, and the output that must show that.
FAULTS = {
    "flat/xla_mismatch.py": ("tf.math.log(y + 0.5)", "returned/line 26"),
    "flat/slow_reload.py": ("float(confidence)", "printed/line 49"),
    "flat/stft_gist.ipynb": ("spectrum ** 2", "printed/code cell 5, line 3"),
}
SMALL = {
    "nothing_printed.py": """
        print("TensorFlow", tf.__version__)
        def test_never_called():
            assert False
        tf.ones(3) + 1
        print("done")
    """,
    "says_so_itself.py": f"""
        if tf.ones([]) * {FAULT} > 1:
            print("the bug is there")
    """,
    "breaks.py": """
        print(tf.ones(2))
        tf.keras.optimizers.legacy.Adam()
    """,
    "only_once.py": """
        tf.no_gradient("AnOpOfMine")
        print(tf.ones(2))
    """,
    "folded.py": """
        p = tf.constant([0.25, 0.75, 1.0])
        print(-tf.math.log((1.0 - p) + 1e-9))
    """,
}


def case_of(name):
    return name.removeprefix("flat/").partition(".")[0]


def as_it_is(project, name):
    """Copy a script into the project, and give its entry for the matrix."""
    path = project.write(name.removeprefix("flat/"), (SCRIPTS / name).read_text())
    return f'{{ capture = "{path.name}" }}'


def written(project, name, text, modes=("eager",)):
    project.write(name, text)
    return f'{{ capture = "{name}", modes = {json.dumps(modes)} }}'


def with_fault(project, name):
    expression, _ = FAULTS[name]
    text = (SCRIPTS / name).read_text().replace(expression, f"{expression} * {FAULT}")
    return written(project, name.replace("flat/", "faulty_"), text)


def small(project, name, body, modes=("eager",)):
    return written(project, name, HEADER + textwrap.dedent(body).lstrip(), modes)


def run(project, entries, tensorflow=f"[{OLD}, {BASELINE}]", modes=("eager", "graph")):
    project.matrix(tensorflow, cases=f"[{', '.join(entries)}]", top=f"modes = {json.dumps(modes)}")
    return project.run(status=None)


def compare(project, case):
    printed = project.tfmatrix("compare", "results", *SIDES, "--case", case, "--format", "json", status=None).stdout
    return json.loads(printed)


@pytest.fixture(scope="module")
def rows(shared_project):
    entries = [as_it_is(shared_project, name) for name in (*LISTED, *REPORTS, TRAINS_TWICE)]
    shortened = (SCRIPTS / TRAINS_TWICE).read_text().replace("steps=5000", "steps=20")
    shared_project.write(TRAINS_TWICE.removeprefix("flat/"), shortened)
    entries += [with_fault(shared_project, name) for name in FAULTS]
    for name, body in SMALL.items():
        entries.append(small(shared_project, name, body, ("eager", "graph") if name == "folded.py" else ("eager",)))
    return run(shared_project, entries)


@pytest.mark.parametrize("script", LISTED)
def test_each_listed_script_gets_its_answer(shared_project, rows, script):
    with (SCRIPTS / "expected.csv").open() as file:
        (expected,) = [line for line in csv.DictReader(file) if line["script"] == script]

    upgrade = compare(shared_project, case_of(script))
    changes = {row["mode"]: row["change"] for row in upgrade["rows"]}
    assert changes == {"eager": expected["upgrade"], "graph": expected["upgrade"]}
    assert not [note for note in upgrade["notes"] if "was not compared" in note]

    verdict = rows.one(case_of(script), "graph", "mode", tensorflow="2.21.0")["verdict"]
    assert ("agree" if verdict in AGREE else verdict) == expected["graph"]


def test_only_a_script_that_trains_has_a_further_run_to_its_end(rows):
    assert {row["case"] for row in rows.where(mode="script")} == {case_of(TRAINS_TWICE)}


def test_a_script_that_trains_with_and_without_a_graph_is_stable(shared_project, rows):
    rows.where(case_of(TRAINS_TWICE), "eager").assert_agree()
    rows.where(case_of(TRAINS_TWICE), "graph").assert_agree()
    assert compare(shared_project, case_of(TRAINS_TWICE))["answer"] == "safe"


def test_the_dropout_of_an_lstm_is_a_known_difference(shared_project, rows):
    upgrade = compare(shared_project, "lstm_dropout_mask")

    assert [row["known"] for row in upgrade["rows"]] == [["lstm-dropout"]] * 2
    assert 'outputs = ["known:lstm-dropout"]' in upgrade["accept"]
    assert upgrade["answer"] == "not-safe"


@pytest.mark.parametrize("script", REPORTS)
def test_versions_timings_and_progress_bars_raise_no_alarm(shared_project, rows, script):
    rows.where(case_of(script)).assert_agree()
    assert compare(shared_project, case_of(script))["answer"] == "safe"


@pytest.mark.parametrize("script", FAULTS)
def test_a_small_fault_is_found_at_its_line(rows, script):
    _, output = FAULTS[script]
    row = rows.one(f"faulty_{case_of(script)}", against="baseline")

    assert row["verdict"] == "diverges"
    assert output in row["failing"]


def test_a_script_that_prints_no_value_only_ran(shared_project, rows):
    assert {row["verdict"] for row in rows.where("nothing_printed")} == {"ran"}
    assert "write a case" in rows.one("nothing_printed", against="baseline")["detail"]
    assert compare(shared_project, "nothing_printed")["answer"] == "cannot-tell"


def test_a_line_that_prints_on_one_side_only_is_a_change(rows):
    row = rows.one("says_so_itself", against="baseline")
    assert (row["verdict"], row["failing"]) == ("diverges", ["text/line 4"])
    assert "reaches it on one side only" in row["detail"]


def test_a_break_is_given_with_its_line(shared_project, rows):
    assert [row["change"] for row in compare(shared_project, "breaks")["rows"]] == ["broke"]
    assert "breaks.py:4" in rows.one("breaks", against="baseline")["detail"]


def test_a_script_that_cannot_run_twice_gets_the_reason_and_no_pass(shared_project, rows):
    assert "not twice in one process" in rows.one("only_once", against="baseline")["detail"]
    assert compare(shared_project, "only_once")["answer"] == "cannot-tell"


def test_plain_ops_have_a_graph_mode_that_explain_looks_into(shared_project, rows):
    assert rows.one("folded", "graph", "mode", tensorflow="2.21.0")["verdict"] == "diverges"

    words = ("--case", "folded", "--cell", "tensorflow=2.21.0", "--against", "mode", "--format", "json")
    findings = json.loads(shared_project.tfmatrix("explain", "results", *words).stdout)
    assert findings["passes"] == ["constant_folding"]


# ---- Longer sweeps

WAYS_TO_PRINT = {
    "beside_a_timing": """
        import time
        start = time.time()
        print("took {:.2f}s, result {:.1f}".format(time.time() - start, y[0].numpy().item()))
    """,
    "abridged": "print('y = ' + str(tf.concat([tf.zeros(2000), y, tf.zeros(2000)], 0)))",
    "rounded": "print('%-10s %s' % ('y', np.round(y.numpy(), 1)))",
    "in_a_dict": "import sys; sys.stdout.write('%s' % {'y': y.numpy().tolist()})",
    "in_a_graph": "tf.function(lambda y: tf.print('y is', y))(y)",
    "before_exit": "print(y); raise SystemExit(0)",
    "under_a_name_of_the_environment": """
        def summary(values):
            return float(values[0])
        print(summary(y))
    """,
    "by_its_own_repr": """
        class Result:
            def __repr__(self):
                return f"Result({float(y[0]):.1f})"
        print(Result())
    """,
    "in_64_bits": """
        tf.ones(2).numpy()
        print((tf.constant(np.random.rand(4)) * (1 + (scale - 1) / 1e5)).numpy())
    """,
}


@pytest.mark.exhaustive
def test_a_fault_shows_however_it_is_printed(project):
    start = f"scale = {FAULT}\ny = tf.exp(tf.random.normal([3])) * scale\n"
    entries = [small(project, f"{name}.py", start + textwrap.dedent(body)) for name, body in WAYS_TO_PRINT.items()]
    rows = run(project, entries)

    verdicts = {row["case"]: row["verdict"] for row in rows.where(against="baseline")}
    assert verdicts == dict.fromkeys(WAYS_TO_PRINT, "diverges")
    rows.where(against="repeat").assert_agree()


@pytest.mark.exhaustive
def test_the_scripts_of_public_reports_are_safe(project):
    rows = run(project, [as_it_is(project, name) for name in FURTHER_REPORTS])

    for name in FURTHER_REPORTS:
        assert compare(project, case_of(name))["answer"] == "safe"
        rows.where(case_of(name), "graph").assert_agree()
    assert "None in every cell and mode: printed/line 22" in " ".join(compare(project, "none_gradient")["notes"])


@pytest.mark.exhaustive
def test_the_oldest_and_the_newest_release_agree_in_every_mode(project):
    scripts = ("predict_only.py", "raw_ops.py", "activity_penalty.py", *REPORTS)
    entries = [as_it_is(project, name) for name in scripts]
    rows = run(project, entries, f'["2.12.1", {NEW}]', modes=("eager", "graph", "xla"))

    rows.where(mode="eager").assert_agree()
    rows.where(mode="graph").assert_agree()
    rows.where("activity_penalty", "xla").assert_agree()
    assert not [row for row in rows if row["fails"]]


@pytest.mark.exhaustive
def test_bisect_finds_the_release_that_changed_what_is_printed(project):
    entry = small(project, "changes.py", "print(tf.exp(tf.random.normal([3])) + (tf.__version__ > '2.21.9'))")
    project.matrix(cases=f"[{entry}]")
    use_shipped_2_21(project)

    words = ("changes", "--old", "2.21.0", "--new", "2.22.0", "--format", "json")
    found = json.loads(project.tfmatrix("bisect", *words, status=None).stdout)
    assert (found["last_old"], found["first_new"], found["responsible"]) == ("2.21.0", "2.22.0", "tensorflow")
