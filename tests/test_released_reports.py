"""Results of format 1 give the reports that their release gave, under --verbose. JSON may gain keys."""

import json
import re

import pytest
from support import ROOT
from tfmatrix.cli.main import run as tfmatrix

RESULTS = ROOT / "tests/data/format-1.zip"
EXPECTED = ROOT / "tests/data/format-1-reports"
SUFFIXES = {"table": "txt", "markdown": "md", "json": "json", "csv": "csv", "junit": "xml"}
COMMANDS = {
    "report": ["report", str(RESULTS), "--check"],
    "compare": ["compare", str(RESULTS), "--old", "onednn=false", "--new", "onednn=true"],
}
REPORTS = [("report", form) for form in SUFFIXES] + [("compare", form) for form in ("table", "markdown", "json")]


def assert_holds_all_of(found, expected, place="the report"):
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert key in found, f"{place} has lost {key}"
            assert_holds_all_of(found[key], value, f"{place}.{key}")
    elif isinstance(expected, list):
        assert len(found) == len(expected), place
        for index, value in enumerate(expected):
            assert_holds_all_of(found[index], value, f"{place}[{index}]")
    elif isinstance(expected, float):  # another CPU may add up a norm in another order
        assert found == pytest.approx(expected, rel=1e-9, abs=0), place
    else:
        assert found == expected, place


def without_last_digits(text):
    """CSV gives its figures in full, and their last digits depend on the CPU."""
    return re.sub(r"\d\.\d{10,}", lambda number: f"{float(number[0]):.8g}", text)


@pytest.mark.parametrize(("command", "form"), REPORTS)
def test_a_report_is_as_it_was_released(command, form, capsys):
    assert tfmatrix([*COMMANDS[command], "--format", form, "--verbose"]) == 1
    printed = capsys.readouterr().out
    expected = (EXPECTED / f"{command}.{SUFFIXES[form]}").read_bytes().decode()
    if form == "json":
        assert_holds_all_of(json.loads(printed), json.loads(expected))
    else:
        assert without_last_digits(printed) == without_last_digits(expected)
