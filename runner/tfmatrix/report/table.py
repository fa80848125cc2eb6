"""The table for a terminal."""

import textwrap

from tabulate import tabulate

from tfmatrix.report.model import Line, Paragraph, Report, printable

_RED, _YELLOW, _BOLD, _PLAIN = "\x1b[1;31m", "\x1b[33m", "\x1b[1m", "\x1b[0m"


def wrapped(text: str, width: int, first: str = "", rest: str = "") -> str:
    return textwrap.fill(printable(text), width, initial_indent=first, subsequent_indent=rest, break_on_hyphens=False)


def _folded(label: str, width: int) -> list[str]:
    """Break a cell's label at its commas where possible."""
    lines: list[str] = []
    for part in printable(label).replace(", ", ",\n").split("\n"):
        if lines and len(lines[-1]) + 1 + len(part) <= width:
            lines[-1] += f" {part}"
        else:
            lines += textwrap.wrap(part, width, initial_indent="  " if lines else "", subsequent_indent="  ") or [""]
    return lines


def _grid(report: Report, lines: list[Line], modes: list[str], width: int) -> list[str]:
    heads = ["against", *(printable(mode).replace("-no-", "-no-\n") for mode in modes)]
    words = [
        [
            printable(line.against).replace("graph-no-", "no-"),
            *(report.word(line.rows[m]) if m in line.rows else "" for m in modes),
        ]
        for line in lines
    ]
    taken = sum(
        2 + max(len(part) for text in column for part in text.split("\n")) for column in zip(heads, *words, strict=True)
    )
    body: list[list[str]] = []
    cases: dict[int, str] = {}
    label: list[str] = []
    for index, (line, verdicts) in enumerate(zip(lines, words, strict=True)):
        new_case = index == 0 or lines[index - 1].case != line.case
        if new_case or lines[index - 1].cell != line.cell:
            body += [[rest] for rest in label]
            label = _folded(line.cell, max(width - taken - 2, 12))
        if new_case:
            cases[len(body)] = line.case
        body.append([label.pop(0) if label else "", *verdicts])
    body += [[rest] for rest in label]
    top = [["cell", *(text.partition("\n")[0] for text in heads)], ["", *(text.partition("\n")[2] for text in heads)]]
    top = top if any(top[1]) else top[:1]
    plain = tabulate(top + body, tablefmt="plain", disable_numparse=True, preserve_whitespace=True)
    printed = [f"  {text}" for text in plain.split("\n")]
    out = [*printed[: len(top)], "-" * max(map(len, printed))]
    for index, text in enumerate(printed[len(top) :]):
        out += [wrapped(cases[index], width), text] if index in cases else [text]
    return out


def paragraphs(found: list[Paragraph], width: int) -> list[str]:
    return [f"{wrapped(p.heading, width, '', '    ')}\n{wrapped(p.text, width, '  ', '  ')}" for p in found]


def _coloured(text: str, report: Report) -> str:
    for word, colour in {**{report.word(row): _RED for row in report.rows if row.fails}, "amplified": _YELLOW}.items():
        text = text.replace(f" {word}", f" {colour}{word}{_PLAIN}")
    return text


def render(report: Report, width: int = 80, colour: bool = False) -> str:
    lines, blocks = report.lines(), []
    per_grid = max(1, (width - 25) // 13)  # modes that do not fit beside each other go below
    for start in range(0, len(report.modes), per_grid):
        modes = report.modes[start : start + per_grid]
        shown = [line for line in lines if line.rows.keys() & set(modes)]
        blocks.append("\n".join(_grid(report, shown, modes, width)))
    if colour:
        blocks = [_coloured(block, report) for block in blocks]
    legend = report.legend()
    indent = max((len(word) for word, _ in legend), default=0) + 2
    blocks.append("\n".join(wrapped(text, width, word.ljust(indent), " " * indent) for word, text in legend))
    blocks.append(wrapped("A mode that is held against itself was run twice. Capitals fail the run.", width))
    blocks += paragraphs(report.findings(), width)
    blocks += ["\n".join(wrapped(f"Note, {note.heading}: {note.text}", width, "", "  ") for note in report.notes())]
    blocks += ["\n".join(wrapped(f"Ran on {machine}.", width, "", "  ") for machine in report.machines())]
    summary = wrapped(report.summary(), width)
    return "\n\n".join(filter(None, [*blocks, f"{_BOLD}{summary}{_PLAIN}" if colour else summary])) + "\n"
