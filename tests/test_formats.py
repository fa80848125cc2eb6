"""The formats of `report` that programs read: JSON, CSV and JUnit."""

import csv
import io
import json
from xml.etree import ElementTree

import pytest
from made_up import NOT_RUN, UNSUPPORTED, Run, cell, error, right, rounded, wrong
from tfmatrix.cli.main import run as tfmatrix
from tfmatrix.judge.rule import RULE_VERSION
from tfmatrix.plan import axes
from tfmatrix.store.documents import Accept

AWKWARD = '=1+1;"x", <b>]]> & \x1b[31m\x00 größe\n@SUM(A1)'


@pytest.fixture
def printed(tmp_path, capsys):
    """Gives a function that returns one format of a run with many kinds of row."""
    run = Run(tmp_path / "results")
    run.add("known", cell("2.21.0"), eager=right, graph=wrong)
    run.add("plain", cell("2.21.0"), eager=right, graph=rounded, xla=wrong, session=UNSUPPORTED)
    run.add("=cmd()", cell("2.22.0", name="-2+3"), eager=right, graph=error("@E", AWKWARD), xla=NOT_RUN)
    results = run.write(accept=[Accept(case="known", reason="we know")])

    def report(form):
        assert tfmatrix(["report", str(results), "--format", form]) == 0
        return capsys.readouterr().out

    return report


def csv_rows(printed):
    return list(csv.DictReader(io.StringIO(printed("csv"))))


def json_rows(printed):
    return json.loads(printed("json"))["rows"]


def column(rows, key):
    return [row[key] for row in rows]


def test_json_states_the_version_of_the_rule(printed):
    rule = json.loads(printed("json"))["rule"]
    assert type(rule) is int
    assert rule == RULE_VERSION


def test_csv_has_the_rows_of_json(printed):
    rows = csv_rows(printed)
    expected = json_rows(printed)

    for key in ("mode", "against", "verdict"):
        assert column(rows, key) == column(expected, key)
    assert [row["fails"] == "true" for row in rows] == column(expected, "fails")
    assert float(rows[1]["difference"]) == expected[1]["difference"]
    assert rows[1]["accepted"] == "true"


def test_an_axis_that_is_newer_than_the_results_does_not_change_their_csv(printed, monkeypatch):
    before = printed("csv")
    flavour = axes.Axis(name="flavour", part=axes.Part.SETTING, default="plain", types=(str,))
    monkeypatch.setitem(axes.AXES, flavour.name, flavour)

    assert printed("csv") == before


def test_a_later_axis_that_is_in_use_is_the_last_column_of_the_csv(printed, tmp_path, capsys):
    run = Run(tmp_path / "moved").add("a", cell("2.21.0"), eager=right)
    on_jax = cell("2.21.0", name="on-jax", keras_backend="jax")
    run.add("a", on_jax, eager=right)
    assert tfmatrix(["report", str(run.write()), "--format", "csv"]) == 0
    rows = list(csv.DictReader(io.StringIO(capsys.readouterr().out)))

    assert list(rows[0]) == [*csv_rows(printed)[0], "keras_backend"]
    assert {row["keras_backend"] for row in rows if row["cell"] == "on-jax"} == {"jax"}
    assert {row["keras_backend"] for row in rows if row["cell"] != "on-jax"} == {"tensorflow"}


def test_no_field_of_the_csv_is_a_formula(printed):
    text = printed("csv")
    rows = list(csv.reader(io.StringIO(text)))

    assert len(rows) == len(text.splitlines())
    assert "\x1b" not in text
    assert "\0" not in text
    for row in rows:
        for field in row:
            assert not field.startswith(tuple("=+-@\t\r"))
    assert {"'=cmd()", "'-2+3"} <= set(rows[-1])


def test_junit_fails_exactly_the_rows_that_fail_the_run(printed):
    root = ElementTree.fromstring(printed("junit"))
    tests = root.findall("testsuite/testcase")

    failing = [test[0].tag in ("failure", "error") for test in tests]
    assert failing == column(json_rows(printed), "fails")

    tag_of_verdict = {}
    for test in tests:
        if test.get("classname") != "known":
            mark = test[0]
            tag_of_verdict[mark.get("type")] = mark.tag
    assert tag_of_verdict == {
        None: "system-out",
        "diverges": "failure",
        "error": "error",
        "not-run": "error",
        "unsupported": "skipped",
    }
    assert root.attrib == {"name": "tfmatrix", "tests": "9", "failures": "1", "errors": "2", "skipped": "2"}

    names = {(test.get("classname"), test.get("name")) for test in tests}
    assert len(names) == len(tests)


def test_junit_keeps_an_error_as_text(printed):
    (raised,) = ElementTree.fromstring(printed("junit")).findall(".//error[@type='error']")

    assert '"x", <b>]]> &' in raised.get("message")
    assert "größe" in raised.text
    assert list(raised) == []


def test_a_finding_leaves_the_name_of_its_case_and_the_words_of_an_error_as_they_are(tmp_path, capsys):
    run = Run(tmp_path / "results")
    run.add("a, graph", cell("2.21.0"), eager=right, graph=right, xla=right)
    run.add("a, graph", cell("2.22.0"), graph=wrong, xla=wrong)
    run.add("b", cell("2.21.0"), eager=error(detail="In this arm, the shape is odd"))

    assert tfmatrix(["report", str(run.write()), "--format", "markdown", "--verbose"]) == 0
    text = capsys.readouterr().out
    assert "**a, graph, graph and xla against the baseline" in text
    assert "**b, eager: ERROR.** ValueError: In this arm, the shape is odd." in text
