"""Time and memory, in words and as JSON."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from tfmatrix import disk
from tfmatrix.judge import cost
from tfmatrix.judge.changes import Changes
from tfmatrix.judge.cost import CostChange, Ratio
from tfmatrix.judge.rows import Row
from tfmatrix.report.phrases import both, distinct, listed, sentence
from tfmatrix.store.results import Results

_MOST_CASES_NAMED = 3
_SEPARATE_RUNS = "The two sides were timed in separate runs, so a drift in the machine's speed counts as a change."


@dataclass(frozen=True)
class ToldCost:
    case: str
    mode: str
    sides: str  # as in "on 2.21.0 against 2.15.1"; it is empty if there is only one pair
    change: CostChange | None
    why_none: str = ""
    cell: str = ""  # the label of the new side


def of_row(results: Results, row: Row) -> CostChange | None:
    if row.against != "baseline":
        return None
    old, new = (results.arms[row.case, cell, row.mode] for cell in (row.other[0], row.cell.id))
    return cost.between(results.cells[old.cell], old.cost, row.cell, new.cost)


def against_baseline(results: Results, rows: Sequence[Row]) -> list[ToldCost]:
    baseline = results.cells[results.manifest.baseline]
    found = []
    for row in rows:
        if row.against == "baseline" and results.manifest.has_costs:
            label = results.labels[row.cell.id]
            sides = f"on {label} against {results.labels[baseline.id]}"
            why_none = cost.why_no_ratio(baseline, row.cell) if row.cell.machine else ""
            found.append(ToldCost(row.case, row.mode, sides, of_row(results, row), why_none, label))
    return found


def of_changes(changes: Changes) -> list[ToldCost]:
    if not changes.new.results.manifest.has_costs:
        return []

    found = []
    for row in changes.rows:
        if row.old.cell and row.new.cell and row.new.ran and row.old.ran:
            sides = f"on {changes.new.label(row.new.cell)}" if len(changes.pairs) > 1 else ""
            why_none = cost.why_no_ratio(row.old.cell, row.new.cell)
            if not changes.old.results.manifest.has_costs:
                why_none = "the old side was run without --cost"
            found.append(ToldCost(row.case, row.mode, sides, row.cost, why_none))
    return found


def times(value: float) -> str:
    return f"{value:.2f}" if value < 2 else f"{value:.1f}"


def seconds(value: float) -> str:
    if value >= 1:
        return f"{value:.1f} s"
    return f"{1000 * value:.3g} ms"


def _in_words(ratio: Ratio, comparison: str, unit: Callable[[float], str]) -> str:
    spread = f"({times(ratio.low)} to {times(ratio.high)})"
    return f"{times(ratio.median)} times {comparison} {spread}, from {unit(ratio.old)} to {unit(ratio.new)}"


def _clear_changes(change: CostChange) -> list[str]:
    found = []
    for name, ratio in (("a step", change.step), ("the first call", change.first_call)):
        if ratio.is_clear:
            found.append(f"{name} takes {_in_words(ratio, 'as long', seconds)}")
    if change.memory.is_clear:
        found.append(f"peak memory is {_in_words(change.memory, 'as large', disk.size_words)}")
    if found and not change.step.is_clear:
        found.append(
            f"a step takes {times(change.step.low)} to {times(change.step.high)} times as long, no clear change"
        )
    return found


def sentences(told: Sequence[ToldCost]) -> list[str]:
    """Gives each clear change a sentence, and one to all that noise covers."""
    found = []
    unchanged = []
    for each in told:
        if each.change is None:
            continue
        clear = _clear_changes(each.change)
        if clear:
            subject = f"{each.case} in {each.mode} mode {each.sides}".strip()
            found.append(sentence(f"{subject}: {'; '.join(clear)}"))
        else:
            unchanged.append(each)

    if unchanged:
        found.append(_without_change(unchanged, is_all=not found))
    for reason in distinct(each.why_none for each in told if each.why_none):
        sides = [each.sides for each in told if each.why_none == reason and each.sides]
        found.append(f"There is no ratio {listed(distinct(sides))}".strip() + f", since {reason}.")
    if any(each.change and not each.change.took_turns for each in told):
        found.append(_SEPARATE_RUNS)
    return found


def _without_change(told: Sequence[ToldCost], is_all: bool) -> str:
    steps = [each.change.step for each in told if each.change]
    spread = f"{times(min(step.low for step in steps))} to {times(max(step.high for step in steps))}"

    where = "" if is_all else " otherwise"
    cases = listed(distinct(each.case for each in told), most=_MOST_CASES_NAMED)
    modes = both(distinct(each.mode for each in told))
    return f"No clear change{where}, for {cases} in {modes} mode: a step takes {spread} times as long."


def as_json(change: CostChange | None) -> dict[str, Any]:
    if change is None:
        return {"time_ratio": None, "memory_ratio": None, "cost": None}

    figures = {}
    for name, ratio in (("step", change.step), ("first_call", change.first_call), ("memory", change.memory)):
        range_of_ratio = [ratio.low, ratio.high]
        figures[name] = {
            "ratio": ratio.median,
            "range": range_of_ratio,
            "old": ratio.old,
            "new": ratio.new,
            "clear": ratio.is_clear,
        }
    return {"time_ratio": change.step.median, "memory_ratio": change.memory.median, "cost": figures}
