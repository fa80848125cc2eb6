"""A comparison in GitHub's Markdown, as for a pull request."""

from tfmatrix.judge.changes import Change
from tfmatrix.report.markdown import bullets, document, table, text
from tfmatrix.report.upgrade.model import Upgrade
from tfmatrix.report.upgrade.packages import Difference


def render(upgrade: Upgrade, verbose: bool = False) -> str:
    legend = "\n".join(f"- **{word}**: {text(meaning)}" for word, meaning in upgrade.legend())
    every_row = {"Every row": "\n\n".join([_grid(upgrade), legend, text(upgrade.tally())])}

    paragraphs = upgrade.sections() if verbose else upgrade.problems()
    found = {title: bullets(each) for title, each in paragraphs.items()}
    sections = found | every_row if verbose else every_row | found

    sections["Time and memory"] = "\n".join(f"- {text(sentence)}" for sentence in upgrade.costs())
    sections["Packages that differ"] = "\n\n".join(map(_packages, upgrade.packages()))
    sections["Notes"] = "\n".join(f"- {text(note)}" for note in upgrade.notes())

    return document([f"**{text(upgrade.summary())}**"], sections)


def _grid(upgrade: Upgrade) -> str:
    rows = []
    for line in upgrade.lines():
        entries = [text(line.case), text(line.cells)]
        for mode in upgrade.modes:
            entries.append(_change(upgrade, line.rows.get(mode)))
        rows.append(entries)
    return table(["case", "cells", *map(text, upgrade.modes)], rows)


def _change(upgrade: Upgrade, row: Change | None) -> str:
    if row is None:
        return ""
    if row.fails:
        return f"**{upgrade.word(row)}**"
    return upgrade.word(row)


def _packages(difference: Difference) -> str:
    rows = []
    for package in difference.packages:
        rows.append([text(package.name), text(package.old or "none"), text(package.new or "none")])
    return table([text(difference.title), "old", "new"], rows)
