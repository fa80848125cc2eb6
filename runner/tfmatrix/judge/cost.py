"""Compare the time and the memory of two arms, and say only what their noise does not cover."""

import itertools
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from tfmatrix.plan.axes import HOST
from tfmatrix.store.documents import CellRecord, Cost

# Two processes that do the same differ by up to this share in every round, through their memory's layout alone.
LEAST_CHANGE_OF_TIME = 0.15
LEAST_CHANGE_OF_MEMORY = 0.05
# One or two rounds agree on a smaller change of time than this by chance too often.
_LEAST_CHANGE_IN_TWO_ROUNDS = 0.5

_OF_THE_MACHINE = ("cpu", "cores", "memory", "platform")


@dataclass(frozen=True, kw_only=True)
class Ratio:
    """One figure of the new side over that of the old, with its range over the rounds."""

    median: float
    low: float
    high: float
    old: float  # the two medians, in seconds or bytes
    new: float
    least_change: float

    @property
    def is_clear(self) -> bool:
        """Whether every round shows a change, in one direction."""
        return self.low > 1 + self.least_change or self.high < 1 / (1 + self.least_change)

    def is_past(self, limit: float | None) -> bool:
        return limit is not None and self.median > limit and self.low > 1


@dataclass(frozen=True, kw_only=True)
class CostChange:
    step: Ratio
    first_call: Ratio
    memory: Ratio
    took_turns: bool  # or else the two come from separate runs, between which the machine's speed may have drifted


def _ratio(old: Sequence[float], new: Sequence[float], took_turns: bool, least_change: float) -> Ratio:
    pairs = zip(old, new, strict=False) if took_turns else itertools.product(old, new)
    ratios = [after / before for before, after in pairs]
    return Ratio(
        median=statistics.median(ratios),
        low=min(ratios),
        high=max(ratios),
        old=statistics.median(old),
        new=statistics.median(new),
        least_change=least_change,
    )


def change(old: Cost, new: Cost) -> CostChange:
    took_turns = old.run == new.run
    has_more_rounds = min(len(old.step), len(new.step)) > 2
    least_change = LEAST_CHANGE_OF_TIME if has_more_rounds else _LEAST_CHANGE_IN_TWO_ROUNDS
    return CostChange(
        step=_ratio(old.step, new.step, took_turns, least_change),
        first_call=_ratio(old.first_call, new.first_call, took_turns, least_change),
        memory=_ratio(old.memory, new.memory, took_turns, LEAST_CHANGE_OF_MEMORY),
        took_turns=took_turns,
    )


def why_no_ratio(old: CellRecord, new: CellRecord) -> str:
    """Say why the costs of two cells cannot be compared. It is empty if they can."""
    if old.emulated or new.emulated:
        return "one side is emulated"
    has_same_hardware = all(old.machine.get(key) == new.machine.get(key) for key in _OF_THE_MACHINE)
    if old.axes[HOST.name] != new.axes[HOST.name] or not has_same_hardware:
        return "the two sides ran on different machines"
    return ""


def between(old: CellRecord, old_cost: Cost | None, new: CellRecord, new_cost: Cost | None) -> CostChange | None:
    if old_cost is None or new_cost is None or why_no_ratio(old, new):
        return None
    return change(old_cost, new_cost)
