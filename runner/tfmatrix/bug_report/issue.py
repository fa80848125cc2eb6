"""issue.md: the fields of TensorFlow's bug form. Each part has a budget, so that the whole fits a GitHub issue."""

import re
from collections.abc import Iterable, Sequence

from tfmatrix.bug_report import account
from tfmatrix.bug_report.reported_row import Subject
from tfmatrix.bug_report.script import Script
from tfmatrix.bug_report.script_parts import variables_of
from tfmatrix.report import markdown
from tfmatrix.report.markdown import text
from tfmatrix.report.model import Report, printable
from tfmatrix.report.sentences import counted

# In bytes. With the headings and the short fields they stay under 60,000.
_CODE, _TABLE, _LOG, _LIST, _PARAGRAPH, _FIELD = 16_000, 14_000, 6_000, 2_400, 1_500, 250


def _size(words: str) -> int:
    return len(words.encode())


def _short(raw: object, budget: int = _FIELD) -> str:
    words = text(raw)
    return words if _size(words) <= budget else words.encode()[: budget - 12].decode(errors="ignore") + " … (cut)"


def _fenced(code: str, language: str) -> str:
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", code)), default=0))
    return f"{fence}{language}\n{printable(code).rstrip()}\n{fence}"


def _fitting(lines: Sequence[str], order: Iterable[int], budget: int) -> list[str]:
    """As many lines as fit, taken in the order of `order` and left in their own."""
    kept = []
    for index in order:
        budget -= _size(lines[index]) + 1
        if budget < 0:
            break
        kept.append(index)
    return [lines[index] for index in sorted(kept)]


def _bullets(title: str, items: Sequence[str], noun: str) -> str:
    lines = [f"- {_short(item, _PARAGRAPH)}" for item in items]
    kept = _fitting(lines, range(len(lines)), _LIST)
    more = [f"- Left out for length: {counted(len(lines) - len(kept), f'more {noun}')}."] if kept != lines else []
    return "\n".join([f"**{title}**\n", *kept, *more]) if lines else ""


def _table(report: Report) -> str:
    head, rule, *lines = markdown.grid(report).split("\n")
    fails = [any(row.fails for row in line.rows.values()) for line in report.lines()]
    kept = _fitting(lines, sorted(range(len(lines)), key=lambda index: not fails[index]), _TABLE - _size(head + rule))
    legend = "; ".join(f"{word}: {meaning}" for word, meaning in report.legend())
    blocks = [
        "\n".join([head, rule, *kept]) if kept else "",
        text(f"Each mode is held against what the line names. {legend}."),
    ]
    if len(kept) < len(lines):
        blocks.append(
            f"Left out for length: {len(lines) - len(kept)} of the table's {len(lines)} lines, passing ones first."
        )
    return "\n\n".join(filter(None, blocks))


def _code(script: Script) -> str:
    beside = _short(", ".join(script.beside)) if script.beside else ""
    needs = f" Beside it go: {beside}." if beside else ""
    if _size(whole := _fenced(script.text, "python")) <= _CODE:
        return f"It needs only TensorFlow and numpy, and exits 1 when the difference shows.{needs}\n\n{whole}"
    pointer = f"Left out for length: reproduce.py, which is attached. It exits 1 when the difference shows.{needs}"
    case = _fenced(script.case, "python")
    return f"{pointer} This is the computation in it:\n\n{case}" if _size(case) <= _CODE else pointer


def _log(report: Report, subject: Subject) -> str:
    """Each distinct error once, that of the reported arm first."""
    arms = [subject.arm, *map(report.results.load, report.results.manifest.arms)]
    failed = {arm.evidence.detail: arm.evidence for arm in arms if arm.evidence.status in ("error", "crash")}
    if not failed:
        return "No error was raised."
    parts = [
        "\n".join(filter(None, [detail, "" if found.message in detail else found.message, found.log.strip()[-1500:]]))
        for detail, found in failed.items()
    ]
    whole = re.sub("`{3,}", "``", printable("\n\n".join(parts))).encode()
    cut = f"\n\nLeft out for length: the last {len(whole) - _LOG:,} bytes of the errors." if whole[_LOG:] else ""
    return _fenced(whole[:_LOG].decode(errors="ignore"), "shell") + cut


def _behaviour(report: Report, subject: Subject, attached: Sequence[str]) -> str:
    failing, passing, open_rows = account.places(report)
    explained = [
        f"{e.mode} in [{report.results.labels.get(e.cell)}]: {e.summary}" for e in report.results.manifest.explanations
    ]
    settings = " ".join(f"{name}={value}" for name, value in variables_of(subject.cell).items())
    blocks = [
        *(_short(paragraph, _PARAGRAPH) for paragraph in account.paragraphs(report, subject)[1:]),
        _short(f"Environment variables: {settings}", 2 * _FIELD),
        _bullets("What explains it", explained, "explanation"),
        _bullets("Where it fails", failing, "cell"),
        _bullets("Where it does not fail", passing or ["Nowhere in this matrix."], "cell"),
        _bullets("Where nothing is known", open_rows, "cell"),
        _table(report),
        _bullets("Notes", report.notes_of(subject.row), "note"),
        _bullets("Left out of results.zip, which `tfmatrix report` opens", attached, "item"),
    ]
    return "\n\n".join(filter(None, blocks))


def render(report: Report, subject: Subject, script: Script, left_out: Sequence[str]) -> str:
    cell = subject.cell
    effect, machine = cell.in_effect, cell.machine
    version = effect.get("tensorflow") or cell.axes["tensorflow"]
    details = [effect.get("git_version"), effect.get("keras") and f"Keras {effect['keras']}"]
    details += [effect.get("numpy") and f"numpy {effect['numpy']}"]
    system = [machine.get("os"), cell.axes["platform"], machine.get("cpu"), cell.emulated and "emulated by qemu"]
    short = {
        "Issue type": "Bug" if subject.is_fault else "Support",
        "Have you reproduced the bug with TensorFlow Nightly?": account.nightly(report),
        "Source": "source (a locally built wheel)" if cell.axes["tensorflow"].endswith(".whl") else "binary",
        "TensorFlow version": ", ".join(map(str, filter(None, [version, *details]))),
        "Custom code": "Yes",
        "OS platform and distribution": ", ".join(map(str, filter(None, system))),
        "Mobile device": "None",
        "Python version": machine.get("python") or cell.axes["python"],
        "Bazel version": "Not recorded",
        "GCC/compiler version": effect.get("compiler") or "Not recorded",
        "CUDA/cuDNN version": "None: it ran on the CPU",
        "GPU model and memory": "None",
    }
    fields = {name: _short(value) for name, value in short.items()} | {
        "Current behavior?": _behaviour(report, subject, left_out),
        "Standalone code to reproduce the issue": _code(script),
        "Relevant log output": _log(report, subject),
    }
    title = f"# {_short(account.paragraphs(report, subject)[0])}"
    return "\n\n".join([title, *(f"### {name}\n\n{body}" for name, body in fields.items())]) + "\n"
