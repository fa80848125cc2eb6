"""The short script that `explain` left in the results, and the words about it. None of them is the user's own."""

from dataclasses import dataclass

from pydantic import ValidationError

from tfmatrix.bug_report.reported_row import Check, Subject, explanation_of, tensorflow_version
from tfmatrix.bug_report.script.given_cell import variables_of
from tfmatrix.errors import Problem
from tfmatrix.plan import axes
from tfmatrix.report.phrases import both, listed
from tfmatrix.store.documents import CellRecord, Damaged, Explanation, Minimal
from tfmatrix.store.results import Results

_MOST_OPS_IN_TITLE = 4


@dataclass(frozen=True, kw_only=True)
class Found:
    minimal: Minimal
    explanation: Explanation
    failing: CellRecord
    passing: CellRecord | None

    @property
    def ops(self) -> list[str]:
        return [str(op) for op in self.explanation.findings.get("ops") or []]


def find(results: Results, subject: Subject) -> Found | None:
    explanation = explanation_of(results, subject.row)
    if explanation is None or not explanation.findings.get("minimal"):
        return None
    try:
        minimal = Minimal.model_validate(explanation.findings["minimal"])
        failing = results.cells[minimal.fails_in]
    except (ValidationError, KeyError):
        raise Damaged("what `explain` stored is damaged; run it again") from None
    passing = results.cells.get(minimal.passes_in or "")
    return Found(minimal=minimal, explanation=explanation, failing=failing, passing=passing)


def without_users_data(results: Results, subject: Subject) -> Found:
    """Find the script for --minimal-only, or say why there is none."""
    found = find(results, subject)
    if explanation_of(results, subject.row) is None:
        raise Problem("--minimal-only needs the smallest graph; run `tfmatrix explain` for this row first")
    if found is None:
        raise Problem("`tfmatrix explain` found no short script for this row, and says why; leave out --minimal-only")
    if found.minimal.has_recorded_values:
        raise Problem(
            "no made-up values show this fault, so minimal.py has some that come from your data; "
            "leave out --minimal-only, read that file, and share it alone if you can"
        )
    return found


def title(found: Found, subject: Subject) -> str:
    ops = both(found.ops) if len(found.ops) <= _MOST_OPS_IN_TITLE else listed(found.ops, _MOST_OPS_IN_TITLE)
    mode = found.minimal.mode
    if subject.check is Check.ERROR:
        what = f"{subject.arm.evidence.exception} in {mode} mode"
    elif subject.check is Check.CRASH:
        what = f"a crash in {mode} mode"
    elif subject.check is Check.BASELINE and found.passing:
        what = f"other values in {mode} mode than {_beside(found.passing, found)}"
    else:
        other = subject.other_mode if mode == subject.mode else subject.mode
        what = f"other values in {mode} mode than in {other} mode"
    return f"{ops}: {what}, in TensorFlow {tensorflow_version(found.failing)}"


def lead(found: Found) -> str:
    version = tensorflow_version(found.failing)
    text = (
        f"The script below, minimal.py, needs only TensorFlow. On {version} it prints the log below, and exits with 1."
    )
    if found.passing:
        text += f" It exits with 0 {_beside(found.passing, found)}."
    return text


def _beside(cell: CellRecord, found: Found) -> str:
    """Say what sets a cell apart from the failing one, without the names that the user gave to cells or hosts."""
    other = found.failing
    parts = []
    if tensorflow_version(cell) != tensorflow_version(other):
        parts.append(f"in TensorFlow {tensorflow_version(cell)}")
    if cell.axes[axes.PLATFORM.name] != other.axes[axes.PLATFORM.name]:
        parts.append(f"on {cell.axes[axes.PLATFORM.name]}")

    for axis in axes.of_part(axes.Part.SETTING):
        value = cell.axes.get(axis.name, axis.default)
        if axis is not axes.ENV and value != other.axes.get(axis.name, axis.default):
            parts.append(f"with {axis.words(value)}")

    variables = variables_of(cell, settings_only=True)
    for name in found.minimal.variables:
        if variables.get(name) != variables_of(other, settings_only=True).get(name):
            parts.append(f"with {name}={variables[name]}" if name in variables else f"without {name}")
    return " and ".join(parts) or "in another installation"


def causes(found: Found) -> list[str]:
    """Say what `explain` found, as far as that takes none of the user's names."""
    findings = found.explanation.findings
    if not findings.get("passes"):
        return []
    return [f"In the program that this was cut from, it ends with Grappler's {both(findings['passes'])} turned off."]
