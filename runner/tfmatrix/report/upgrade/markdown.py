"""A comparison in GitHub's Markdown, as for a pull request."""

from tfmatrix.report.markdown import table, text
from tfmatrix.report.upgrade.model import Upgrade


def render(upgrade: Upgrade) -> str:
    sections = {
        title: "\n".join(f"- **{text(p.heading)}.** {text(p.text)}" for p in found)
        for title, found in upgrade.sections().items()
    }
    rows = (
        [text(case), text(cells), *(f"**{word}**" if word.isupper() else word for word in words)]
        for case, cells, words in upgrade.lines()
    )
    grid = table(["case", "cells", *map(text, upgrade.modes)], rows)
    legend = "\n".join(f"- **{word}**: {text(meaning)}" for word, meaning in upgrade.legend())
    sections["Every row"] = f"{grid}\n\n{legend}\n\n{text(upgrade.tally())}"
    sections["Packages that differ"] = "\n\n".join(
        table(
            [text(packages.title), "old", "new"],
            ([text(name), text(old or "none"), text(new or "none")] for name, (old, new) in packages.versions.items()),
        )
        for packages in upgrade.packages()
    )
    sections["Notes"] = "\n".join(f"- {text(note)}" for note in upgrade.notes())
    blocks = [f"## {title}\n\n{body}" for title, body in sections.items() if body]
    return "\n\n".join([f"**{text(upgrade.answer())}**", *blocks]) + "\n"
