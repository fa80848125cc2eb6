"""Every comparison of a run in GitHub's Markdown, as `--verbose` prints it, and the parts that all Markdown shares."""

import re
from collections.abc import Iterable, Mapping, Sequence

from tfmatrix.judge.rows import Row
from tfmatrix.plan import axes
from tfmatrix.report.escaping import one_line, printable
from tfmatrix.report.grid import HOW_TO_READ
from tfmatrix.report.model import Report
from tfmatrix.report.paragraph import Paragraph
from tfmatrix.report.phrases import ratio, share
from tfmatrix.store.documents import CellRecord

_MARKUP = re.compile(
    r"""
    [\\`*|~$]               # markup wherever it stands
    | \](?=[(\[:])          # the end of a link's text
    | (?<![A-Za-z0-9])_     # an underscore at the start of a word
    | _(?![A-Za-z0-9])      # or at its end
    | ^[#+>-]               # the start of a heading, a list or a quotation
    """,
    re.VERBOSE,
)
_ZERO_WIDTH_SPACE = "&#8203;"

_VERDICTS_WITH_FIGURES = ("round-off", "amplified", "diverges")
_FIGURE_HEADS = (
    "row",
    "cell",
    "verdict",
    "relative difference",
    "tensors over tolerance",
    "elements over tolerance",
    "largest difference",
    "worst cosine",
    "smallest visible fault",
)
_CELL_HEADS = (
    "cell",
    "TensorFlow",
    "Keras",
    "Python",
    "oneDNN rewrite",
    axes.THREADS.name,
    "platform",
    "CPU",
    "backend",
)
_ONEDNN_KERNELS: dict[object, str] = {True: "ran", False: "did not run"}


def render(report: Report) -> str:
    legend = [f"- **{text(word)}**: {text(meaning)}" for word, meaning in report.legend()]
    notes = [f"- {text(note.heading)}: {text(note.text)}" for note in report.notes()]

    opening = ["# tfmatrix results", text(report.summary()), grid(report), "\n".join(legend), HOW_TO_READ]
    sections = {
        "Findings": bullets(report.findings()),
        "Notes": "\n".join(notes),
        "Figures": _figures(report),
        "What was in effect": cells(report),
    }
    return document(opening, sections)


def text(raw: object) -> str:
    """Escapes text so that it becomes no markup, HTML, link, mention or table bar."""
    escaped = _MARKUP.sub(r"\\\g<0>", one_line(printable(str(raw))))
    escaped = escaped.replace("&", "&amp;").replace("<", "&lt;")
    # A backslash does not stop GitHub from making a mention or a link.
    return escaped.replace("@", f"@{_ZERO_WIDTH_SPACE}").replace("://", f":{_ZERO_WIDTH_SPACE}//")


def table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Lays out a table whose entries are Markdown already."""
    rule = ["---"] * len(heads)
    lines = []
    for row in (heads, rule, *rows):
        lines.append(f"| {' | '.join(row)} |")
    return "\n".join(lines)


def bullets(paragraphs: Sequence[Paragraph]) -> str:
    return "\n".join(f"- **{text(paragraph.heading)}.** {text(paragraph.text)}" for paragraph in paragraphs)


def document(opening: Sequence[str], sections: Mapping[str, str]) -> str:
    """Puts each section under its title, after the opening blocks. An empty section is left out."""
    blocks = list(opening)
    for title, body in sections.items():
        if body:
            blocks.append(f"## {title}\n\n{body}")
    return "\n\n".join(blocks) + "\n"


def grid(report: Report) -> str:
    """Lays out the verdicts, with a column for each mode."""
    rows = []
    for line in report.lines():
        entries = [text(line.case), text(line.cell), text(line.against)]
        for mode in report.modes:
            entries.append(_verdict(report, line.rows.get(mode)))
        rows.append(entries)
    return table(["case", "cell", "against", *map(text, report.modes)], rows)


def cells(report: Report) -> str:
    """Lays out the versions, settings and machine of each cell."""
    return table(_CELL_HEADS, [_cell_entries(report, cell) for cell in report.cells])


def _verdict(report: Report, row: Row | None) -> str:
    if row is None:
        return ""
    if row.fails:
        return f"**{report.word(row)}**"
    return report.word(row)


def _cell_entries(report: Report, cell: CellRecord) -> list[str]:
    values = [
        report.label(cell),
        cell.in_effect.get(axes.TENSORFLOW.name, ""),
        cell.in_effect.get(axes.KERAS.name, ""),
        cell.machine.get("python", ""),
        _ONEDNN_KERNELS.get(cell.in_effect.get(axes.ONEDNN.name), ""),
        cell.in_effect.get(axes.THREADS.name, ""),
        cell.axes[axes.PLATFORM.name],
        cell.machine.get("cpu", ""),
        cell.backend,
    ]
    return list(map(text, values))


def _figures(report: Report) -> str:
    rows = [_figure_entries(report, row) for row in report.rows if row.verdict in _VERDICTS_WITH_FIGURES]
    if not rows:
        return ""
    return table(_FIGURE_HEADS, rows)


def _figure_entries(report: Report, row: Row) -> list[str]:
    measures = row.comparison.measures

    elements = ""
    if measures.share_over_tolerance is not None:
        elements = share(measures.share_over_tolerance)
    largest = ""
    if measures.largest_difference is not None:
        largest = f"{measures.largest_difference:.3g} at {measures.largest_at}"
    cosine = ""
    if measures.worst_cosine is not None:
        cosine = f"{measures.worst_cosine:.2f}"

    values = [
        report.title(row),
        report.label(row.cell),
        report.word(row),
        ratio(measures.difference or 0),
        f"{measures.over_tolerance} of {measures.tensors}",
        elements,
        largest,
        cosine,
        ratio(measures.smallest_visible_fault),
    ]
    return list(map(text, values))
