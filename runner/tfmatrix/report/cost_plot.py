"""The places of the marks in the page's plot of time and memory."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from tfmatrix.judge.cost import Ratio
from tfmatrix.report import costs
from tfmatrix.report.costs import ToldCost

_LEFT = 330
_WIDTH = 330
_TOP = 14
_LINE_HEIGHT = 18
_MOST_LINES = 60


@dataclass(frozen=True, kw_only=True)
class Mark:
    label: str
    words: str
    is_clear: bool
    y: float
    x: float
    x_low: float
    x_high: float


@dataclass(frozen=True)
class Plot:
    marks: list[Mark]
    ticks: list[tuple[float, str]]  # each with its place
    height: float


def _labelled_ratios(told: Sequence[ToldCost]) -> list[tuple[str, Ratio]]:
    found = []
    for each in told:
        if each.change:
            figures = {"step": each.change.step, "first call": each.change.first_call, "memory": each.change.memory}
            found += [(f"{each.case}, {each.mode}, {each.cell}: {name}", ratio) for name, ratio in figures.items()]
    if len(found) > _MOST_LINES:
        found.sort(key=lambda labelled: not labelled[1].is_clear)
    return found[:_MOST_LINES]


def of(told: Sequence[ToldCost]) -> Plot | None:
    """The axis is logarithmic, with no change in its middle, so that half and double lie equally far out."""
    ratios = _labelled_ratios(told)
    if not ratios:
        return None
    doublings = math.ceil(max(max(abs(math.log2(ratio.low)), abs(math.log2(ratio.high)), 1) for _, ratio in ratios))

    def place(value: float) -> float:
        return round(_LEFT + _WIDTH * (1 + math.log2(value) / doublings) / 2, 1)

    marks = []
    for number, (label, ratio) in enumerate(ratios):
        words = f"{costs.times(ratio.median)} times" if ratio.is_clear else "no clear change"
        places = {"x": place(ratio.median), "x_low": place(ratio.low), "x_high": place(ratio.high)}
        marks.append(Mark(label=label, words=words, is_clear=ratio.is_clear, y=_TOP + number * _LINE_HEIGHT, **places))

    ticks = [(place(2.0**power), f"{2.0**power:g}") for power in (-doublings, 0, doublings)]
    return Plot(marks, ticks, height=_TOP + len(marks) * _LINE_HEIGHT)
