"""Rows that pass with no value compared: the verdict `ran`, and what each answer says of it."""

import json

import numpy as np
import pytest
from made_up import UNSUPPORTED, Run, cell, error, right, wrong
from tfmatrix.cli.main import run as tfmatrix
from tfmatrix.report.formats import FORMATS
from tfmatrix.store.documents import Evidence

OLD = cell("2.15.1")
NEW = cell("2.22.0")
SIDES = ("--old", "tensorflow=2.15.1", "--new", "tensorflow=2.22.0")
TO_THE_END = Evidence(status="ok")


def exit_status(x):
    return {"exit status": np.zeros((), np.int64)}


def only_none(x):
    return {"gradient": None}


def only_empty(x):
    return {"y": x[:0], "gradient": None}


def only_nan(x):
    return {"y": x * np.nan}


@pytest.fixture
def printed(capsys):
    """Gives a function that runs a command, checks its exit code, and returns what it printed on one line."""

    def call(*words, status=0):
        assert tfmatrix(list(map(str, words))) == status
        return " ".join(capsys.readouterr().out.split())

    return call


def on_both_sides(tmp_path, **modes):
    return Run(tmp_path / "results").add("a", OLD, **modes).add("a", NEW, **modes).write()


@pytest.mark.parametrize("outcome", [exit_status, only_none, only_empty, TO_THE_END])
def test_rows_without_a_value_only_ran(tmp_path, printed, outcome):
    results = on_both_sides(tmp_path, eager=outcome, graph=outcome)

    report = json.loads(printed("report", results, "--check", "--format", "json"))
    assert {(row["verdict"], row["fails"], row["tensors"]) for row in report["rows"]} == {("ran", False, 0)}
    assert "No value was compared for a." in report["summary"]

    upgrade = json.loads(printed("compare", results, *SIDES, "--format", "json"))
    assert upgrade["answer"] == "cannot-tell"
    assert {(row["change"], row["verdict"]) for row in upgrade["rows"]} == {("same", "ran")}


def test_every_format_says_that_no_value_was_compared(tmp_path, printed):
    results = on_both_sides(tmp_path, eager=exit_status)

    texts = [printed("report", results, "--format", form, "--verbose") for form in FORMATS]
    texts += [printed("compare", results, *SIDES, "--format", form) for form in ("table", "markdown", "json")]
    for text in texts:
        assert "no value was compared" in text
        assert "same bits" not in text.lower()
        assert "safe" not in text.replace("unsafe-inline", "")
    assert printed("report", results).startswith("Nothing failed, but nothing was compared either")


def test_a_bug_report_says_that_no_value_was_compared(tmp_path, printed):
    out = tmp_path / "report"
    text = printed("bug-report", on_both_sides(tmp_path, eager=only_none, graph=only_none), "--case", "a", "--out", out)

    assert "No fault seen: no value was compared" in text
    assert "eager (it ran; no value was compared)" in (out / "issue.md").read_text()
    assert "The step ran. No value was compared." in (out / "reproduce.py").read_text()


def test_none_against_a_value_diverges(tmp_path, printed):
    results = on_both_sides(tmp_path, eager=only_none, graph=lambda x: {"gradient": x})
    assert "DIVERGES" in printed("report", results, "--check", "--verbose", status=1)


@pytest.mark.parametrize(
    ("old", "new", "change", "answer"),
    [
        (TO_THE_END, TO_THE_END, "same", "safe"),
        (TO_THE_END, error(), "broke", "not-safe"),
        (error(), TO_THE_END, "fixed", "safe"),
        (error(), error(), "unknown", "cannot-tell"),
    ],
)
def test_a_run_to_the_end_stands_apart_from_the_modes(tmp_path, printed, old, new, change, answer):
    run = Run(tmp_path / "results")
    run.add("a", OLD, script=old, eager=right, graph=right, reference=right)
    run.add("a", NEW, script=new, eager=right, graph=right, reference=right)

    rows = json.loads(printed("report", run.write(), "--format", "json"))["rows"]
    assert {row["verdict"] for row in rows if row["mode"] != "script"} == {"identical"}
    assert {row["against"] for row in rows if row["mode"] == "script"} == {"repeat", "baseline"}

    upgrade = json.loads(printed("compare", run.folder, *SIDES, "--format", "json", status=int(answer != "safe")))
    assert {row["mode"]: row["change"] for row in upgrade["rows"]} == {
        "script": change,
        "eager": "same",
        "graph": "same",
    }
    assert upgrade["answer"] == answer


def test_a_run_to_the_end_does_not_make_up_for_a_step_that_worked_nowhere(tmp_path, printed):
    results = on_both_sides(tmp_path, eager=error(), script=TO_THE_END)
    upgrade = json.loads(printed("compare", results, *SIDES, "--format", "json", status=1))
    assert [row["change"] for row in upgrade["rows"]] == ["unknown", "same"]


def test_a_safe_answer_names_the_cases_that_only_ran(tmp_path, printed):
    run = Run(tmp_path / "results")
    for side in (OLD, NEW):
        run.add("a", side, eager=right).add("b", side, script=exit_status)
    assert "looks safe: nothing broke or changed in 2 rows; no value was compared for b." in printed(
        "compare", run.write(), *SIDES
    )


@pytest.mark.parametrize(
    ("modes", "is_alone"),
    [
        ({}, True),
        ({"graph": UNSUPPORTED}, True),
        ({"script": TO_THE_END}, True),
        ({"graph": wrong}, False),
        ({"reference": right}, False),
    ],
)
def test_an_arm_with_only_its_own_repeat_is_pointed_out(tmp_path, printed, modes, is_alone):
    results = Run(tmp_path / "results").add("a", NEW, eager=right, **modes).write()
    rows = printed("report", results, "--verbose")
    assert ("Only two runs of the same thing were compared for a." in rows) == is_alone
    assert ("nothing was compared either" in printed("report", results)) == is_alone
    assert ("only with its own repeat" in printed("report", results, "--format", "csv")) == is_alone


def test_outputs_that_are_all_nan_get_a_note(tmp_path, printed):
    results = on_both_sides(tmp_path, eager=only_nan)
    for command in (["report", results], ["compare", results, *SIDES]):
        assert "Only NaN or infinity in every cell and mode: y." in printed(*command)


def test_outputs_that_are_all_nan_are_not_called_the_same(tmp_path, printed):
    text = printed("report", on_both_sides(tmp_path, eager=only_nan, graph=only_nan))
    assert text.startswith("Nothing failed, but nothing was compared either")
    assert "a only NaN or infinity only NaN or infinity" in text


def test_a_step_that_is_nan_but_for_a_counter_is_not_called_safe(tmp_path, printed):
    results = on_both_sides(tmp_path, eager=lambda x: {**only_nan(x), "iterations": np.ones((), np.int64)})
    assert json.loads(printed("compare", results, *SIDES, "--format", "json"))["answer"] == "cannot-tell"


def test_cells_that_fail_for_different_causes_are_told_apart(tmp_path, printed):
    run = Run(tmp_path / "results")
    run.add("a", OLD, eager=right, graph=error(detail="the old cause"))
    run.add("a", NEW, eager=right, graph=error(detail="the new cause"))
    table = printed("report", run.write(), "--verbose")

    assert "a, graph, in [2.15.1]: ERROR ValueError: the old cause" in table
    assert "a, graph, in [2.22.0]: ERROR ValueError: the new cause" in table
