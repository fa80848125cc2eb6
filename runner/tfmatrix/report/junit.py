"""The rows as JUnit XML, for a CI system: a suite for each case, and a test for each row."""

import collections
from xml.etree import ElementTree

from tfmatrix.judge.rows import Row
from tfmatrix.report import summary
from tfmatrix.report.escaping import printable
from tfmatrix.report.model import Report

_DECLARATION = '<?xml version="1.0" encoding="UTF-8"?>'


def render(report: Report) -> str:
    root = ElementTree.Element("testsuites", _attributes("tfmatrix", report.rows))
    for case, rows in report.by_case.items():
        suite = ElementTree.SubElement(root, "testsuite", _attributes(case, rows))
        for row in rows:
            _add_test(suite, report, row)

    partial = summary.what_is_missing(report.results)
    if partial:
        _add_skipped_rest(root, partial)

    ElementTree.indent(root)
    # ASCII with character references is right whatever the encoding of stdout.
    body = ElementTree.tostring(root, encoding="us-ascii").decode()
    return f"{_DECLARATION}\n{body}\n"


def _add_skipped_rest(root: ElementTree.Element, message: str) -> None:
    counts = {"tests": "1", "failures": "0", "errors": "0", "skipped": "1"}
    suite = ElementTree.SubElement(root, "testsuite", counts, name="tfmatrix")
    test = ElementTree.SubElement(suite, "testcase", classname="tfmatrix", name="the rest of the matrix")
    ElementTree.SubElement(test, "skipped", message=printable(message), type="partial")
    for name, count in counts.items():
        root.set(name, str(int(root.attrib[name]) + int(count)))


def _attributes(name: str, rows: list[Row]) -> dict[str, str]:
    """Names a group of tests, and counts them."""
    counts = collections.Counter(map(_outcome, rows))
    return {
        "name": printable(name),
        "tests": str(len(rows)),
        "failures": str(counts["failure"]),
        "errors": str(counts["error"]),
        "skipped": str(counts["skipped"]),
    }


def _add_test(suite: ElementTree.Element, report: Report, row: Row) -> None:
    name = printable(f"{row.mode} against {row.against} [{report.label(row.cell)}]")
    test = ElementTree.SubElement(suite, "testcase", classname=printable(row.case), name=name)

    message = printable(f"{row.verdict}: {report.detail(row)}")
    outcome = _outcome(row)
    if outcome:
        element = ElementTree.SubElement(test, outcome, message=message, type=row.verdict)
    else:
        element = ElementTree.SubElement(test, "system-out")
    element.text = "\n".join([message, *map(printable, report.notes_of(row))])


def _outcome(row: Row) -> str | None:
    """Gives the tag of the element that marks a row, or None if the row simply passes."""
    if row.fails and row.verdict in ("diverges", "unstable"):
        return "failure"
    if row.fails:
        return "error"  # also for what did not run, since a skipped test would let a build pass
    if row.verdict in ("unsupported", "ran") or row.comparison.accepted:
        return "skipped"
    return None
