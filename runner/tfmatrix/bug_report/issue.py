"""issue.md: the fields of TensorFlow's bug form. Each part has a budget, so that the whole fits a GitHub issue."""

import re
import textwrap
from collections.abc import Iterable, Sequence

from tfmatrix.bug_report import account, folder, minimal
from tfmatrix.bug_report.reported_row import Subject, explanation_of, is_captured, tensorflow_version
from tfmatrix.bug_report.script.given_cell import variables_of
from tfmatrix.bug_report.script.writing import Script
from tfmatrix.plan import axes
from tfmatrix.plan.sources import WHEEL_MARK
from tfmatrix.report import markdown
from tfmatrix.report.escaping import printable
from tfmatrix.report.model import Report
from tfmatrix.report.phrases import counted
from tfmatrix.store.documents import CellRecord, Evidence

# With the headings and the short fields, these stay under 60,000.
_CODE_BYTES = 16_000
_TABLE_BYTES = 14_000
_LOG_BYTES = 6_000
_EXPLANATION_BYTES = 3_000
_LIST_BYTES = 2_400
_PARAGRAPH_BYTES = 1_500
_FIELD_BYTES = 250

_FIELDS_FOR_ANY_PROJECT = ("TensorFlow version", "OS platform and distribution", "Python version")

_CUT_MARK = " … (cut)"
_CUT_MARK_BYTES = 12
_END_OF_ONE_LOG = 1500  # characters
_LOG_INDENT = "    "


def render(
    report: Report, subject: Subject, script: Script, short: minimal.Found | None, left_out: Sequence[str]
) -> str:
    """Write the issue. `left_out` says what the zip lacks."""
    title, *finding = account.paragraphs(report, subject)
    if short:
        opening = [minimal.lead(short), "It was cut from a larger step, which the attached reproduce.py runs whole."]
        behaviour = _behaviour(report, subject, [" ".join(opening), *finding], left_out)
        return _form(
            report, subject, minimal.title(short, subject), behaviour, short.minimal.script, short.minimal.printed
        )

    about_code, code = _code(script, subject)
    behaviour = _behaviour(report, subject, [*finding, about_code], left_out)
    return _form(report, subject, title, behaviour, code, _errors(report, subject))


def render_minimal_only(report: Report, subject: Subject, short: minimal.Found) -> str:
    """Write an issue with nothing of the user's: no name of a case, a cell, a layer or a package."""
    paragraphs = [minimal.lead(short), *minimal.causes(short)]
    behaviour = "\n\n".join(_shortened(paragraph, _PARAGRAPH_BYTES) for paragraph in paragraphs)
    title = minimal.title(short, subject)
    return _form(report, subject, title, behaviour, short.minimal.script, short.minimal.printed, custom_code="No")


def _form(
    report: Report, subject: Subject, title: str, behaviour: str, code: str, log: str, custom_code: str = "Yes"
) -> str:
    """The form itself shows its last two fields as code, so they get no fence and no prose."""
    fields = {name: _shortened(value) for name, value in _short_fields(report, subject).items()}
    fields["Custom code"] = custom_code
    if subject.project:
        fields = {name: fields[name] for name in _FIELDS_FOR_ANY_PROJECT}
    fields["Current behavior?"] = behaviour
    fields["Standalone code to reproduce the issue"] = printable(code).rstrip()
    fields["Relevant log output"] = _as_log(log)

    sections = [f"### {name}\n\n{body}".rstrip() for name, body in fields.items()]
    return "\n\n".join([f"# {_shortened(title)}", *sections]) + "\n"


# ---- The fields


def _short_fields(report: Report, subject: Subject) -> dict[str, object]:
    cell = subject.cell
    is_own_wheel = WHEEL_MARK in cell.axes[axes.TENSORFLOW.name]
    return {
        "Issue type": "Bug" if subject.is_fault else "Support",
        "Have you reproduced the bug with TensorFlow Nightly?": account.nightly(report),
        "Source": "source (a locally built wheel)" if is_own_wheel else "binary",
        "TensorFlow version": _versions(cell),
        "Custom code": "Yes",
        "OS platform and distribution": _system(cell),
        "Mobile device": "None",
        "Python version": cell.machine.get("python") or cell.axes[axes.PYTHON.name],
        "Bazel version": "Not recorded",
        "GCC/compiler version": cell.in_effect.get("compiler") or "Not recorded",
        "CUDA/cuDNN version": "None: it ran on the CPU",
        "GPU model and memory": "None",
    }


def _versions(cell: CellRecord) -> str:
    versions = [tensorflow_version(cell), cell.in_effect.get("git_version")]
    for package, label in (("keras", "Keras"), ("numpy", "numpy")):
        if cell.in_effect.get(package):
            versions.append(f"{label} {cell.in_effect[package]}")
    return _joined(versions, ", ")


def _system(cell: CellRecord) -> str:
    facts = [cell.machine.get("os"), cell.axes[axes.PLATFORM.name], cell.machine.get("cpu")]
    if cell.emulated:
        facts.append("emulated by qemu")
    return _joined(facts, ", ")


def _behaviour(report: Report, subject: Subject, finding: Sequence[str], left_out: Sequence[str]) -> str:
    places = account.places(report)
    settings = " ".join(f"{name}={value}" for name, value in variables_of(subject.cell).items())

    blocks = [_shortened(paragraph, _PARAGRAPH_BYTES) for paragraph in finding]
    blocks += [
        _shortened(f"Environment variables: {settings}", 2 * _FIELD_BYTES),
        _explanation(report, subject),
        _bullets("Where it fails", places.failing, noun="cell"),
        _bullets("Where it does not fail", places.passing or ["Nowhere in this matrix."], noun="cell"),
        _bullets("Where nothing is known", places.unjudged, noun="cell"),
        _table(report),
        _bullets("Notes", report.notes_of(subject.row), noun="note"),
        _bullets("Left out of results.zip, which `tfmatrix report` opens", left_out, noun="item"),
    ]
    return _joined(blocks, "\n\n")


def _table(report: Report) -> str:
    head, rule, *lines = markdown.grid(report).split("\n")

    failing = []
    passing = []
    for index, line in enumerate(report.lines()):
        if any(row.fails for row in line.rows.values()):
            failing.append(index)
        else:
            passing.append(index)
    kept = _fitting(lines, order=failing + passing, budget=_TABLE_BYTES - _size(head + rule))

    blocks = []
    if kept:
        blocks.append("\n".join([head, rule, *kept]))
    legend = "; ".join(f"{word}: {meaning}" for word, meaning in report.legend())
    blocks.append(markdown.text(f"Each mode is held against what the line names. {legend}."))
    if len(kept) < len(lines):
        lacking = len(lines) - len(kept)
        blocks.append(f"Left out for length: {lacking} of the table's {len(lines)} lines, passing ones first.")
    return "\n\n".join(blocks)


def _explanation(report: Report, subject: Subject) -> str:
    """Give what `explain` found in the cell that the issue is about. What it found elsewhere may not hold there."""
    paragraphs: list[str] = []
    for found in report.results.manifest.explanations:
        if found.cell == subject.row.cell.id:
            told = found.findings.get("paragraphs") or [found.summary]
            repeats_finding = len(told) > 1 and found is explanation_of(report.results, subject.row)
            is_confirmed = found.findings.get("verdict_here") == found.findings.get("verdict")
            paragraphs += told[1:] if repeats_finding and is_confirmed else told
    if not paragraphs:
        return ""

    lines = [_shortened(paragraph, _PARAGRAPH_BYTES) for paragraph in paragraphs]
    kept = _fitting(lines, order=range(len(lines)), budget=_EXPLANATION_BYTES)
    if len(kept) < len(lines):
        kept.append(f"Left out for length: {counted(len(lines) - len(kept), 'more paragraph')}.")
    return "\n\n".join(["**What explains it**", *kept])


def _code(script: Script, subject: Subject) -> tuple[str, str]:
    """Give a sentence about the code field, and its content."""
    where = "is attached"
    needs = ""
    if script.beside:
        where = f"is in the attached {folder.SCRIPT_ZIP}"
        needs = f" Beside it go: {', '.join(script.beside)}."

    if subject.needs_worker:
        noun = "script" if is_captured(subject.case) else "case"
        about = f"reproduce.py, which {where}, runs the {noun} and exits 1 when the difference shows.{needs}"
    elif _size(script.text) <= _CODE_BYTES:
        about = (
            "The script below, reproduce.py, needs only TensorFlow and numpy, and exits 1 when the difference shows."
        )
        return about + needs, script.text
    else:
        about = f"Left out for length: reproduce.py, which {where}. It exits 1 when the difference shows.{needs}"

    if _size(script.case) <= _CODE_BYTES:
        return f"{about} The code below is the computation in it.", script.case
    return about, f"# reproduce.py {where}."


def _errors(report: Report, subject: Subject) -> str:
    """Quote each distinct error once, that of the reported arm first."""
    failures = {}
    for arm in (subject.arm, *map(report.results.load, report.results.manifest.arms)):
        if arm.evidence.status in ("error", "crash"):
            failures[arm.evidence.detail] = arm.evidence
    return "\n\n".join(map(_error_text, failures.values()))


def _as_log(text: str) -> str:
    """Indent it, which keeps it text in a Markdown viewer too. A row of backticks would end the form's own fence."""
    whole = textwrap.indent(re.sub("`{3,}", "``", printable(text)), _LOG_INDENT).encode()
    kept = whole[:_LOG_BYTES].decode(errors="ignore")
    if len(whole) > _LOG_BYTES:
        return f"{kept}\n{_LOG_INDENT}[Left out for length: the last {len(whole) - _LOG_BYTES:,} bytes.]"
    return kept


def _error_text(evidence: Evidence) -> str:
    lines = [evidence.detail]
    if evidence.message not in evidence.detail:  # the same words are not quoted twice
        lines.append(evidence.message)
    lines.append(evidence.log.strip()[-_END_OF_ONE_LOG:])
    return _joined(lines, "\n")


# ---- Markdown within a budget


def _size(words: str) -> int:
    return len(words.encode())


def _joined(items: Iterable[object], separator: str) -> str:
    """Join the items that are not empty."""
    return separator.join(str(item) for item in items if item)


def _shortened(raw: object, budget: int = _FIELD_BYTES) -> str:
    words = markdown.text(raw)
    if _size(words) <= budget:
        return words
    start = words.encode()[: budget - _CUT_MARK_BYTES]
    return start.decode(errors="ignore") + _CUT_MARK


def _fitting(lines: Sequence[str], order: Iterable[int], budget: int) -> list[str]:
    """Take as many lines as fit, in the order of the indices `order`, and leave them in their own."""
    kept = []
    for index in order:
        budget -= _size(lines[index] + "\n")
        if budget < 0:
            break
        kept.append(index)
    return [lines[index] for index in sorted(kept)]


def _bullets(title: str, items: Sequence[str], noun: str) -> str:
    if not items:
        return ""

    lines = [f"- {_shortened(item, _PARAGRAPH_BYTES)}" for item in items]
    kept = _fitting(lines, order=range(len(lines)), budget=_LIST_BYTES)
    lacking = len(lines) - len(kept)
    if lacking:
        kept.append(f"- Left out for length: {counted(lacking, f'more {noun}')}.")
    return "\n".join([f"**{title}**\n", *kept])
