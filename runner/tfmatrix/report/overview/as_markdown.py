"""The overview in GitHub's Markdown. It is what `table.md` holds, so it has to speak for itself."""

from collections.abc import Sequence

from tfmatrix.report import costs
from tfmatrix.report.escaping import one_line, printable
from tfmatrix.report.markdown import document, table, text
from tfmatrix.report.model import Report
from tfmatrix.report.overview import places
from tfmatrix.report.overview.compatibility import Entry, Table
from tfmatrix.report.overview.model import Overview
from tfmatrix.report.overview.problem_words import Told


def render(report: Report) -> str:
    overview = Overview(report)
    legend = [f"*{text(words)}*: {text(meaning)}." for words, meaning in overview.legend()]
    how_to_read = " ".join([text(overview.what_is_compared()), *legend])

    opening = ["# tfmatrix results", f"**{text(overview.answer())}**", _table(overview.table), how_to_read]
    sections = {
        "Problems": _problems(overview.problems),
        "Accepted differences": _problems(overview.accepted),
        "Time and memory": _list(costs.sentences(overview.costs())),
        "Not checked, and notes": _list(overview.not_checked()),
        "Where it ran": table(places.HEADS, [list(map(text, values)) for values in overview.places()]),
    }
    return document(opening, sections)


def _entry(entry: Entry) -> str:
    if entry.fails:
        return f"**{text(entry.words)}**"
    return text(entry.words)


def _table(by_case: Table) -> str:
    shown = by_case.for_a_page()
    rows = [[text(line.name), *map(_entry, line.entries)] for line in shown.lines]
    return table([shown.noun, *map(text, shown.heads)], rows)


def _problems(problems: Sequence[Told]) -> str:
    blocks = []
    for number, told in enumerate(problems, start=1):
        blocks.append(f"**{number}. {text(told.heading)}.** {text(told.text)}")
        if told.command:  # it is indented, so that nothing in it can end the block
            blocks.append(f"Next:\n\n    {one_line(printable(told.command))}")
    return "\n\n".join(blocks)


def _list(texts: Sequence[str]) -> str:
    return "\n".join(f"- {text(each)}" for each in texts)
