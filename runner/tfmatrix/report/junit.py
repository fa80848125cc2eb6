"""The rows as JUnit XML, for a CI system: a suite for each case, and a test for each row."""

import collections
from xml.etree import ElementTree

from tfmatrix.judge.rows import Row
from tfmatrix.report.model import Report, printable

_COUNTS = {"failures": "failure", "errors": "error", "skipped": "skipped"}


def _outcome(row: Row) -> str:
    """The element that marks a row, if any. What did not run is an error, since a skipped test lets a build pass."""
    if row.fails:
        return "failure" if row.verdict in ("diverges", "unstable") else "error"
    return "skipped" if row.verdict == "unsupported" or row.comparison.accepted else ""


def _counts(rows: list[Row]) -> dict[str, str]:
    found = collections.Counter(map(_outcome, rows))
    return {"tests": str(len(rows)), **{name: str(found[tag]) for name, tag in _COUNTS.items()}}


def _add_test(suite: ElementTree.Element, report: Report, row: Row) -> None:
    name = printable(f"{row.mode} against {row.against} [{report.label(row.cell)}]")
    test = ElementTree.SubElement(suite, "testcase", classname=printable(row.case), name=name)
    message = printable(f"{row.verdict}: {report.detail(row)}")
    body = "\n".join([message, *map(printable, report.notes_of(row))])
    if tag := _outcome(row):
        ElementTree.SubElement(test, tag, message=message, type=row.verdict).text = body
    else:
        ElementTree.SubElement(test, "system-out").text = body


def render(report: Report) -> str:
    root = ElementTree.Element("testsuites", {"name": "tfmatrix", **_counts(report.rows)})
    for case, rows in report.by_case.items():
        suite = ElementTree.SubElement(root, "testsuite", {"name": printable(case), **_counts(rows)})
        for row in rows:
            _add_test(suite, report, row)
    ElementTree.indent(root)
    # ASCII with character references is right whatever the encoding of stdout.
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, "us-ascii").decode()}\n'
