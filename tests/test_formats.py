import csv
import io
import json
from xml.etree import ElementTree

import pytest
from made_up import NOT_RUN, UNSUPPORTED, Run, cell, error, right, rounded, wrong
from tfmatrix.cli.main import run as tfmatrix
from tfmatrix.store.documents import Accept

AWKWARD = '=1+1;"x", <b>]]> & \x1b[31m\x00 größe\n@SUM(A1)'


@pytest.fixture
def printed(tmp_path, capsys):
    run = Run(tmp_path / "results").add("known", cell("2.21.0"), eager=right, graph=wrong)
    run.add("plain", cell("2.21.0"), eager=right, graph=rounded, xla=wrong, session=UNSUPPORTED)
    run.add("=cmd()", cell("2.22.0", name="-2+3"), eager=right, graph=error("@E", AWKWARD), xla=NOT_RUN)
    results = run.write(accept=[Accept(case="known", reason="we know")])

    def report(form):
        assert tfmatrix(["report", str(results), "--format", form]) == 0
        return capsys.readouterr().out

    return report


def test_csv_has_the_rows_of_json(printed):
    rows, expected = list(csv.DictReader(io.StringIO(printed("csv")))), json.loads(printed("json"))["rows"]
    keys = ("mode", "against", "verdict")
    assert [[row[key] for key in keys] for row in rows] == [[row[key] for key in keys] for row in expected]
    assert [row["fails"] == "true" for row in rows] == [row["fails"] for row in expected]
    assert float(rows[1]["difference"]) == expected[1]["difference"] and rows[1]["accepted"] == "true"


def test_no_field_of_the_csv_is_a_formula(printed):
    text = printed("csv")
    rows = list(csv.reader(io.StringIO(text)))
    assert len(rows) == len(text.splitlines()) and "\x1b" not in text and "\0" not in text
    assert not [field for row in rows for field in row if field.startswith(tuple("=+-@\t\r"))]
    assert {"'=cmd()", "'-2+3"} <= set(rows[-1])


def test_junit_fails_exactly_the_rows_that_fail_the_run(printed):
    root, rows = ElementTree.fromstring(printed("junit")), json.loads(printed("json"))["rows"]
    tests = root.findall("testsuite/testcase")
    assert [test[0].tag in ("failure", "error") for test in tests] == [row["fails"] for row in rows]
    marks = {test[0].get("type"): test[0].tag for test in tests if test.get("classname") != "known"}
    assert marks == {
        None: "system-out",
        "diverges": "failure",
        "error": "error",
        "not-run": "error",
        "unsupported": "skipped",
    }
    assert root.attrib == {"name": "tfmatrix", "tests": "9", "failures": "1", "errors": "2", "skipped": "2"}
    assert len({(test.get("classname"), test.get("name")) for test in tests}) == len(tests)


def test_junit_keeps_an_error_as_text(printed):
    (raised,) = ElementTree.fromstring(printed("junit")).findall(".//error[@type='error']")
    assert '"x", <b>]]> &' in raised.get("message") and "größe" in raised.text and not len(raised)
