"""The table in GitHub's Markdown."""

import re
from collections.abc import Iterable, Sequence

from tfmatrix.judge.verdicts import AGREEING
from tfmatrix.report.model import Report, printable
from tfmatrix.report.sentences import ratio, share


def text(raw: object) -> str:
    """Text that stays text: no markup, HTML, link, mention or table bar."""
    flat = " ".join(printable(str(raw)).split())
    escaped = re.sub(r"[\\`*|~$]|\](?=[(\[:])|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])|^[#+>-]", r"\\\g<0>", flat)
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace("@", "@&#8203;").replace("://", ":&#8203;//")


def table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Its cells are Markdown already."""
    return "\n".join(f"| {' | '.join(row)} |" for row in (heads, ["---"] * len(heads), *rows))


def grid(report: Report) -> str:
    def word(verdict: str) -> str:
        return f"**{verdict}**" if verdict.isupper() else verdict

    rows = (
        [text(line.case), text(line.cell), text(line.against)]
        + [word(report.word(line.rows[mode])) if mode in line.rows else "" for mode in report.modes]
        for line in report.lines()
    )
    return table(["case", "cell", "against", *map(text, report.modes)], rows)


def _figures(report: Report) -> str:
    rows = []
    for row in report.rows:
        m = row.comparison.measures
        if row.verdict in (*AGREEING[1:], "diverges"):
            elements = "" if m.share_over_tolerance is None else share(m.share_over_tolerance)
            largest = "" if m.largest_difference is None else f"{m.largest_difference:.3g} at {m.largest_at}"
            cosine = "" if m.worst_cosine is None else f"{m.worst_cosine:.2f}"
            cells = [report.title(row), report.label(row.cell), report.word(row), ratio(m.difference or 0)]
            cells += [f"{m.over_tolerance} of {m.tensors}", elements, largest, cosine, ratio(m.smallest_visible_fault)]
            rows.append(list(map(text, cells)))
    heads = ["row", "cell", "verdict", "relative difference", "tensors over tolerance", "elements over tolerance"]
    return table([*heads, "largest difference", "worst cosine", "smallest visible fault"], rows) if rows else ""


def cells(report: Report) -> str:
    rows = []
    for cell in report.cells:
        effect, machine = cell.in_effect, cell.machine
        onednn = {True: "ran", False: "did not run", None: ""}.get(effect.get("onednn"), "")
        values = [effect.get("tensorflow", ""), effect.get("keras", ""), machine.get("python", ""), onednn]
        values += [effect.get("threads", ""), cell.axes["platform"], machine.get("cpu", ""), cell.backend]
        rows.append(list(map(text, [report.label(cell), *values])))
    return table(
        ["cell", "TensorFlow", "Keras", "Python", "oneDNN kernels", "threads", "platform", "CPU", "backend"], rows
    )


def render(report: Report) -> str:
    legend = "\n".join(f"- **{text(word)}**: {text(meaning)}" for word, meaning in report.legend())
    sections = {
        "Findings": "\n".join(f"- **{text(p.heading)}.** {text(p.text)}" for p in report.findings()),
        "Notes": "\n".join(f"- {text(note.heading)}: {text(note.text)}" for note in report.notes()),
        "Figures": _figures(report),
        "What was in effect": cells(report),
    }
    blocks = ["# tfmatrix results", text(report.summary()), grid(report), legend]
    blocks.append("A mode that is held against itself was run twice. Capitals fail the run.")
    return "\n\n".join(blocks + [f"## {title}\n\n{body}" for title, body in sections.items() if body]) + "\n"
