"""`compare`: what became of each case between two sides."""

import json
import shutil

import numpy as np
import pytest
from known_run import known  # noqa: F401
from made_up import CRASH, NOT_RUN, SOURCE, UNSUPPORTED, Run, amplified, cell, error, right, rounded, wrong
from tfmatrix.cli.main import run as tfmatrix
from tfmatrix.judge.rule import RULE_VERSION
from tfmatrix.store.documents import Accept, Evidence

OLD = cell("2.15.1", installed={"wrapt": "1.14"})
NEW = cell("2.22.0", installed={"optree": "0.20"})
SIDES = ("--old", "tensorflow=2.15.1", "--new", "tensorflow=2.22.0")


@pytest.fixture
def compare(capsys):
    """Gives a function that checks the exit code, and returns the JSON, the text of another format, or the error."""

    def call(*words, status, form="json"):
        assert tfmatrix(["compare", *map(str, words), "--format", form]) == status
        out, errors = capsys.readouterr()
        if status == 2:
            assert not out
            assert errors.count("\n") == 1
            return errors
        if form == "json":
            return json.loads(out)
        return out

    return call


def changes(answer):
    return {(row["case"], row["mode"]): row["change"] for row in answer["rows"]}


def paired_values(answer, axis):
    """Lists the old and the new value of an axis in each row."""
    return [(row["old"][axis], row["new"][axis]) for row in answer["rows"]]


def upgrade(tmp_path, old, new, **more):
    """Writes the results of one case, whose eager arm is right on both sides, and whose graph arm is as given."""
    run = Run(tmp_path / "results")
    run.add("a", OLD, eager=right, graph=old)
    run.add("a", NEW, eager=right, graph=new)
    return run.write(**more)


def also_z(x):
    return {**wrong(x), "z": x}


@pytest.mark.tensorflow
def test_the_known_changes_from_2_15_to_2_22(known, compare):  # noqa: F811
    found = changes(compare(known.folder / "results", *SIDES, status=1))
    assert found == {
        ("argmin_relu", "eager"): "same",
        ("argmin_relu", "graph"): "fixed",
        ("keras_hard_sigmoid", "eager"): "changed",
        ("keras_hard_sigmoid", "graph"): "changed",
        ("sparse_adagrad", "eager"): "broke",
        ("sparse_adagrad", "graph"): "broke",
        ("mlp_step", "eager"): "same",
        ("mlp_step", "graph"): "same",
        ("leaky_slope_above_one", "eager"): "same",
        ("leaky_slope_above_one", "graph"): "same",
    }


@pytest.mark.parametrize(
    ("old", "new", "change", "status"),
    [
        (right, rounded, "same", 0),
        (right, amplified, "same", 0),
        (wrong, wrong, "same", 0),
        (error(), error(detail="other words"), "same", 0),
        (wrong, right, "fixed", 0),
        (CRASH, right, "fixed", 0),
        (right, wrong, "broke", 1),
        (right, error(), "broke", 1),
        (wrong, also_z, "changed", 1),
        (wrong, error(), "changed", 1),
        (error(), CRASH, "changed", 1),
        (error(), error("TypeError"), "changed", 1),
        (right, NOT_RUN, "unknown", 1),
        (NOT_RUN, right, "unknown", 1),
        (NOT_RUN, NOT_RUN, "unknown", 1),
        (right, UNSUPPORTED, "unknown", 1),
    ],
)
def test_each_kind_of_change(tmp_path, compare, old, new, change, status):
    answer = compare(upgrade(tmp_path, old, new), *SIDES, status=status)
    assert changes(answer) == {("a", "eager"): "same", ("a", "graph"): change}

    row = answer["rows"][1]
    assert row["old"]["tensorflow"] == "2.15.1"
    assert row["new"]["tensorflow"] == "2.22.0"
    assert row["detail"]


def raised_in(op):
    return raised(NO_FIT).model_copy(update={"op": op})


def raised(message, line=7, source="y = model(x)", **more):
    return error(message=message, place=f"case.py:{line}", source_line=source, **more)


def crashed(cause, ending=""):
    return Evidence(status="crash", cause=cause, ending=ending, detail="ended")


NO_BOOL = "using a `tf.Tensor` as a Python `bool` is not allowed in Graph execution. Use Eager execution"
NO_BOOL_REWORDED = "Using a symbolic `tf.Tensor` as a Python `bool` is not allowed. You can attempt the following"
NO_FIT = 'Input 0 of layer "dense" is incompatible with the layer: expected axis -1 to have value 4'


@pytest.mark.parametrize(
    ("old", "new", "change"),
    [
        (crashed("timeout"), crashed("timeout"), "same"),
        (crashed("timeout"), crashed("memory"), "changed"),
        (crashed("timeout"), crashed("signal", "SIGSEGV"), "changed"),
        (crashed("signal", "SIGSEGV"), crashed("signal", "SIGSEGV"), "same"),
        (crashed("signal", "SIGFPE"), crashed("signal", "SIGSEGV"), "changed"),
        (crashed("exit", "1"), crashed("exit", "3"), "changed"),
        (raised(NO_BOOL), raised(NO_BOOL_REWORDED), "same"),
        (raised(NO_BOOL), raised(NO_FIT), "changed"),
        (raised(NO_BOOL), raised(NO_BOOL, line=9), "changed"),
        (raised_in("net/Reshape"), raised_in("net/MatMul"), "changed"),
        (raised_in("net/dense/MatMul"), raised_in("net_1/dense_1/MatMul_2"), "same"),
        (raised_in("MatMul"), raised_in("_MklMatMul"), "same"),
        (raised(NO_BOOL), raised(NO_BOOL, line=9, code="edited"), "same"),
        (raised(NO_BOOL), raised(NO_BOOL, source="model.save(path)", code="edited"), "changed"),
    ],
)
def test_failures_are_the_same_only_if_their_causes_are(tmp_path, compare, old, new, change):
    answer = compare(upgrade(tmp_path, old, new), *SIDES, status=int(change == "changed"))
    assert changes(answer)["a", "graph"] == change
    assert answer["answer"] == {"same": "safe", "changed": "not-safe"}[change]


def unseeded(x):
    return {"y": np.random.normal(size=3)}


@pytest.mark.parametrize(("old", "new"), [(error(), error()), (error(), CRASH), (unseeded, unseeded)])
def test_a_case_that_worked_nowhere_is_unknown(tmp_path, compare, old, new):
    run = Run(tmp_path / "results")
    run.add("a", OLD, eager=old, graph=old).add("fine", OLD, eager=right)
    run.add("a", NEW, eager=new, graph=new).add("fine", NEW, eager=right)

    answer = compare(run.write(), *SIDES, status=1)
    assert changes(answer) == {("a", "eager"): "unknown", ("a", "graph"): "unknown", ("fine", "eager"): "same"}
    assert answer["answer"] == "cannot-tell"
    assert answer["summary"].endswith("is undecided: a worked on neither side.")


def test_a_case_that_is_known_to_work_nowhere_can_be_accepted(tmp_path, compare):
    run = Run(tmp_path / "results").add("a", OLD, eager=error()).add("a", NEW, eager=error())
    answer = compare(run.write(accept=[Accept(case="a", reason="reported")]), *SIDES, status=0)
    assert answer["answer"] == "cannot-tell"


@pytest.mark.parametrize(("new", "change", "status"), [(wrong, "changed", 1), (right, "same", 0)])
def test_a_fixed_mode_does_not_speak_for_another(tmp_path, compare, new, change, status):
    run = Run(tmp_path / "results").add("a", OLD, eager=error(), graph=right).add("a", NEW, eager=new, graph=new)
    answer = compare(run.write(), *SIDES, status=status)
    assert changes(answer) == {("a", "eager"): "fixed", ("a", "graph"): change}


def test_a_fixed_output_does_not_hide_a_changed_one(tmp_path, compare):
    def other_z(x):
        return {**right(x), "z": x}

    run = Run(tmp_path / "results").add("a", OLD, eager=right, graph=wrong).add("a", NEW, eager=other_z, graph=other_z)
    (row,) = compare(run.write(), *SIDES, "--mode", "graph", status=1)["rows"]
    assert (row["change"], row["worst"]) == ("changed", "z")


def test_a_value_that_is_like_neither_old_mode_is_no_fix(tmp_path, compare):
    def tripled(x):
        return {name: 3 * value for name, value in right(x).items()}

    run = Run(tmp_path / "results").add("a", OLD, eager=right, graph=wrong).add("a", NEW, eager=tripled, graph=tripled)
    assert changes(compare(run.write(), *SIDES, "--mode", "graph", status=1)) == {("a", "graph"): "changed"}


def test_the_notes_say_what_was_not_checked(tmp_path, compare):
    run = Run(tmp_path / "results")
    evidence = run.evidence(lambda x: {**right(x), "gradient": None})
    noted = evidence.model_copy(update={"notes": ["random layers were switched off: RandomFlip"]})
    run.add("a", OLD, eager=noted, xla=UNSUPPORTED).add("a", NEW, eager=evidence, xla=UNSUPPORTED)

    switched_off, none, unsupported = compare(run.write(), *SIDES, status=0)["notes"]
    assert switched_off == "a: random layers were switched off: RandomFlip."
    assert none.startswith("a: None in every cell and mode: gradient.")
    assert unsupported == "a: xla was not compared: no wheel."


def test_json_states_the_version_of_the_rule(tmp_path, compare):
    answer = compare(upgrade(tmp_path, right, right), *SIDES, status=0)
    assert answer["rule"] == RULE_VERSION


def test_what_exists_on_neither_side_is_no_row(tmp_path, compare):
    answer = compare(upgrade(tmp_path, UNSUPPORTED, UNSUPPORTED), *SIDES, status=0)
    assert changes(answer) == {("a", "eager"): "same"}


def test_the_answer_leads_and_the_rest_fits_a_terminal(tmp_path, compare):
    run = Run(tmp_path / "results")
    modes = ("graph", "graph-no-grappler", "xla", "session")
    for onednn in (True, False):
        old = cell("2.15.1", installed=OLD.packages, onednn=onednn, threads=2)
        new = cell("2.22.0", installed=NEW.packages, onednn=onednn, threads=2)
        for case, outcome in {"a_long_name_" * 8: wrong, "noisy": amplified}.items():
            run.add(case, old, eager=right, **dict.fromkeys(modes, right))
            run.add(case, new, eager=right, **dict.fromkeys(modes, outcome))

    text = compare(run.write(), *SIDES, "--verbose", status=1, form="table")
    assert max(map(len, text.splitlines())) <= 80
    assert text.startswith("Going from tensorflow=2.15.1 to tensorflow=2.22.0 is not safe:")
    order = [text.index(words) for words in ("What broke", "4.8%", "Amplified round-off", "Packages that differ")]
    assert order == sorted(order)

    assert "2.15.1 to 2.22.0\n" in text
    assert "1.14 is gone" in text
    assert "0.20 is new" in text
    assert "six" not in text
    assert "| optree | none | 0.20 |" in compare(run.folder, *SIDES, status=1, form="markdown")


@pytest.mark.parametrize(
    ("old", "new", "accept", "status"),
    [
        (right, wrong, {}, 0),
        (right, wrong, {"against": "mode", "outputs": ["y"]}, 0),
        (right, also_z, {"outputs": ["y"]}, 1),
        (right, wrong, {"limit": 0.001}, 1),
        (right, wrong, {"mode": "eager"}, 1),
        (right, wrong, {"axes": {"tensorflow": "2.15.1"}}, 1),
        (wrong, also_z, {"axes": {"tensorflow": "2.15.1"}, "outputs": ["z"]}, 0),
        (error(), error("TypeError"), {"axes": {"tensorflow": "2.15.1"}}, 1),
        (right, NOT_RUN, {}, 1),
    ],
)
def test_accept_covers_only_what_it_names(tmp_path, compare, old, new, accept, status):
    results = upgrade(tmp_path, old, new, accept=[Accept(case="a", reason="we know", **accept)])
    row = compare(results, *SIDES, status=status)["rows"][1]

    is_accepted = status == 0
    assert row["change"] != "same"
    assert row["accepted"] == is_accepted
    assert ("Accepted: we know" in row["detail"]) == is_accepted


def test_an_accept_that_is_no_longer_needed_is_pointed_out(tmp_path, compare):
    entries = [Accept(case="a", mode="graph", reason="old fault"), Accept(case="a", mode="eager", reason="never")]
    answer = compare(upgrade(tmp_path, wrong, right, accept=entries), *SIDES, status=0)

    about_old_fault, about_never = answer["notes"]
    assert "old fault" in about_old_fault
    assert "on the new side" in about_old_fault
    assert "nothing" in about_never


def test_cells_pair_by_their_other_axes_and_a_lone_one_is_named(tmp_path, compare):
    run = Run(tmp_path / "results")
    run.add("a", cell("2.15.1", onednn=True, threads=1), eager=right)
    for version in ("2.15.1", "2.22.0"):
        run.add("a", cell(version, onednn=True), eager=right)
        run.add("a", cell(version, onednn=False), eager=wrong)

    answer = compare(run.write(), *SIDES, status=0)
    assert paired_values(answer, "onednn") == [(True, True), (False, False)]
    assert answer["unpaired"] == [{"side": "old", "label": "2.15.1, oneDNN on, 1 thread"}]
    assert "1 cell had no partner" in answer["summary"]

    by_setting = compare(run.folder, "--old", "onednn=false", "--new", "onednn=true", status=1)
    found = [(row["new"]["tensorflow"], row["change"]) for row in by_setting["rows"]]
    assert found == [("2.15.1", "changed"), ("2.22.0", "changed")]


def test_named_cells_pair_whatever_their_axes(tmp_path, compare):
    run = Run(tmp_path / "results")
    run.add("a", cell("2.15.1", name="prod"), eager=right)
    run.add("a", cell("2.22.0", name="next", host="mini", threads=1), eager=rounded)

    answer = compare(run.write(), "--old", "name=prod", "--new", "name=next", status=0)
    assert changes(answer) == {("a", "eager"): "same"}


def test_a_ported_case_is_compared_from_the_old_fixture_even_in_a_zip(tmp_path, compare):
    old_folder = Run(tmp_path / "old").add("a", OLD, eager=right).write()
    old = shutil.make_archive(tmp_path / "old", "zip", old_folder)

    ported = Run(tmp_path / "new", source=f"{SOURCE}# ported\n").add("a", NEW, eager=rounded).write()
    (row,) = compare(old, ported, status=0)["rows"]
    assert row["change"] == "same"
    assert "different code" in row["notes"][0]

    other_fixture = Run(tmp_path / "other", seed=1).add("a", NEW, eager=right).write()
    (row,) = compare(old, other_fixture, status=1)["rows"]
    assert row["change"] == "unknown"
    assert "--fixtures" in row["detail"]


def test_what_only_one_run_has_is_unknown_and_cannot_be_accepted(tmp_path, compare):
    old = Run(tmp_path / "old").add("a", OLD, eager=right, graph=right).add("gone", OLD, eager=right).write()
    new_run = Run(tmp_path / "new").add("a", NEW, eager=right).add("a", cell("2.22.0", threads=1), eager=right)
    new = new_run.write(accept=[Accept(case="*", reason="all")])

    rows = compare(old, new, status=1)["rows"]
    unknown = " ".join(row["detail"] for row in rows if row["change"] == "unknown" and row["fails"])
    for words in ("no mode graph", "no case gone", "no such cell"):
        assert words in unknown

    narrowed = compare(old, new, "--case", "a", "--mode", "eager", "--cell", "threads=default", status=0)
    assert changes(narrowed) == {("a", "eager"): "same"}


def test_two_runs_pair_equal_cells_first(tmp_path, compare):
    shared = cell("2.21.0")
    old = Run(tmp_path / "old").add("a", OLD, eager=right).add("a", shared, eager=right).write()
    new = Run(tmp_path / "new").add("a", shared, eager=right).add("a", NEW, eager=right).write()

    answer = compare(old, new, status=0)
    assert paired_values(answer, "tensorflow") == [("2.21.0", "2.21.0"), ("2.15.1", "2.22.0")]


def test_bad_requests_get_one_clear_error(tmp_path, compare):
    results = upgrade(tmp_path, right, right)
    other_case = Run(tmp_path / "case").add("b", NEW, eager=right).write()
    other_cell = Run(tmp_path / "cell").add("a", cell("2.22.0", threads=1), eager=right).write()

    requests = {
        "name two sides": [results, *SIDES[:2]],
        "matches no cell": [results, *SIDES[:3], "tensorflow=9.9"],
        "did you mean tensorflow": [results, *SIDES[:3], "tensorflo=2.22.0"],
        "both pick": [results, *SIDES[:3], SIDES[1]],
        "--case b is not": [results, *SIDES, "--case", "b"],
        "--mode xla is not": [results, *SIDES, "--mode", "xla"],
        "no case in common": [results, other_case],
        "threads": [results, other_cell],
        "does not exist": [results, tmp_path / "nowhere"],
    }
    for words, request in requests.items():
        assert words in compare(*request, status=2)
