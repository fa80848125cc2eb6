"""A comparison for a terminal."""

from tabulate import tabulate

from tfmatrix.report.model import printable
from tfmatrix.report.table import paragraphs, wrapped
from tfmatrix.report.upgrade.model import Packages, Upgrade

_LABEL_WIDTH, _MODE_WIDTH = 24, 11


def _grid(upgrade: Upgrade, columns: range, width: int) -> str:
    heads = [printable(upgrade.modes[column]).replace("graph-no-", "no-") for column in columns]
    room = width - sum(max(len(head), 9) + 2 for head in heads) - 2
    one_pair, body, last = len(upgrade.changes.pairs) == 1, [], None
    for case, cells, words in upgrade.lines():
        if shown := [words[column] for column in columns if any(words[column] for column in columns)]:
            body += [[wrapped(case, room)]] if not one_pair and case != last else []
            body.append([wrapped(case, room) if one_pair else wrapped(cells, room, "  ", "    "), *shown])
            last = case
    top = ["case" if one_pair else "case and cells", *heads]
    lines = tabulate([top, *body], tablefmt="plain", disable_numparse=True, preserve_whitespace=True).split("\n")
    return "\n".join([lines[0], "-" * max(map(len, lines)), *lines[1:]])


def _packages(packages: Packages, width: int) -> str:
    longest = min(max(map(len, packages.versions)), 30)
    lines = [wrapped(f"Packages that differ, {packages.title}", width)]
    for name, (old, new) in packages.versions.items():
        change = f"{old} to {new}" if old and new else f"{new} is new" if new else f"{old} is gone"
        lines.append(wrapped(f"{name.ljust(longest)}  {change}", width, "  ", "    "))
    return "\n".join(lines)


def render(upgrade: Upgrade, width: int = 80) -> str:
    count, per_grid = len(upgrade.modes), max(1, (width - _LABEL_WIDTH) // _MODE_WIDTH)
    blocks = [wrapped(upgrade.answer(), width)]
    for title, found in upgrade.sections().items():
        blocks += [f"{title}\n{'-' * len(title)}\n" + "\n\n".join(paragraphs(found, width))]
    blocks += [_grid(upgrade, range(first, min(first + per_grid, count)), width) for first in range(0, count, per_grid)]
    blocks.append("\n".join(wrapped(text, width, word.ljust(11), " " * 11) for word, text in upgrade.legend()))
    blocks += [_packages(packages, width) for packages in upgrade.packages()]
    blocks.append("\n".join(wrapped(f"Note: {note}", width, "", "  ") for note in upgrade.notes()))
    return "\n\n".join(filter(None, [*blocks, wrapped(upgrade.tally(), width)])) + "\n"
