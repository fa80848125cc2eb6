"""A whole comparison in a sentence or two: whether the upgrade is safe, and how many rows say so."""

import collections
from collections.abc import Sequence

from tfmatrix.judge import known
from tfmatrix.judge.changes import CANNOT_TELL, GATING, MEANINGS, NOT_SAFE, SAFE, Change, Changes
from tfmatrix.report import costs, weak_rows
from tfmatrix.report.phrases import both, counted, distinct, listed, ratio_range
from tfmatrix.report.upgrade.notes import unpaired
from tfmatrix.store.documents import Accept

_VERBS = {"broke": "broke", "changed": "changed", "unknown": "could not be compared"}
_ANSWERS = {SAFE: "looks safe", NOT_SAFE: "is not safe", CANNOT_TELL: "is undecided"}
_MOST_CASES_LISTED = 3
_NOTABLE_COST = 1.5


def in_a_sentence(changes: Changes, old_name: str, new_name: str) -> str:
    """Says whether the upgrade is safe and why, in one sentence that can stand alone, and which rows are weak."""
    rows = changes.rows
    clauses = _what_fails(rows) + _what_costs_too_much(changes)
    if not clauses:
        clauses = _nothing_fails(rows) + _what_costs_more(rows)

    fixed = [row for row in rows if row.change == "fixed"]
    if fixed:
        clauses.append(f"{_cases(fixed)} got fixed")

    still_failing = distinct(row.case for row in rows if row.change == "same" and row.new.failures)
    if still_failing:
        verb = "fails" if len(still_failing) == 1 else "fail"
        clauses.append(f"{listed(still_failing, most=_MOST_CASES_LISTED)} still {verb} as before")

    without_values = _passing_without_values(rows)
    if without_values:
        clauses.append(f"no value was compared for {_cases(without_values)}")

    left_out = _cases_that_ran_nowhere(changes)
    if left_out:
        clauses.append(f"the results are partial, and lack {listed(left_out, most=_MOST_CASES_LISTED)}")

    lone_cells = unpaired(changes)
    if lone_cells:
        clauses.append(f"{counted(len(lone_cells), 'cell')} had no partner and went uncompared")

    answer = f"Going from {old_name} to {new_name} {_ANSWERS[changes.answer]}: {'; '.join(clauses)}."
    return f"{answer} {weak_rows.summary(rows)}".strip()


def tally(rows: Sequence[Change]) -> str:
    """Counts the rows of each kind, and says how small a change the `same` rows could have seen."""
    counts = collections.Counter(row.change for row in rows)
    kinds = ", ".join(f"{counts[change]} {change}" for change in MEANINGS if counts[change])
    text = f"{counted(len(rows), 'row')}: {kinds}."

    visible = []
    for row in rows:
        if row.change == "same" and row.comparison and row.comparison.measures.smallest_visible_fault:
            visible.append(row.comparison.measures.smallest_visible_fault)
    if visible:
        text += f" The smallest change that a `same` row could have seen: {ratio_range(visible)}."
    return text


def _cases_that_ran_nowhere(changes: Changes) -> list[str]:
    """Lists the cases of the new side's matrix that neither run was asked for."""
    with_arms = {arm.case for side in (changes.old, changes.new) for arm in side.results.manifest.arms}
    return [case for case in changes.new.results.cases if case not in with_arms]


def _passing_without_values(rows: Sequence[Change]) -> list[Change]:
    """Lists the rows of the cases that do not fail, but in which no value was compared."""
    decided = {row.case for row in rows if row.fails or row.compared_values}
    return [row for row in rows if row.case not in decided]


def _what_fails(rows: Sequence[Change]) -> list[str]:
    clauses = []
    for change in GATING:
        failing = [row for row in rows if row.change == change and row.fails and not row.worked_nowhere]
        if failing:
            clauses.append(f"{_cases(failing)} {_VERBS[change]}")

    never_working = [row for row in rows if row.fails and row.worked_nowhere]
    if never_working:
        clauses.append(f"{_cases(never_working)} worked on neither side")
    return clauses


def _slowest(rows: Sequence[Change]) -> str:
    return costs.times(max(row.cost.step.median for row in rows if row.cost))


def _largest(rows: Sequence[Change]) -> str:
    return costs.times(max(row.cost.memory.median for row in rows if row.cost))


def _what_costs_too_much(changes: Changes) -> list[str]:
    clauses = []
    if slow := list(filter(changes.is_too_slow, changes.rows)):
        clauses.append(f"a step of {_cases(slow)} takes up to {_slowest(slow)} times as long, past max_slowdown")
    if large := list(filter(changes.is_too_large, changes.rows)):
        clauses.append(f"{_cases(large)} takes up to {_largest(large)} times the memory, past max_memory_growth")
    return clauses


def _what_costs_more(rows: Sequence[Change]) -> list[str]:
    """An upgrade that is safe may still be dear, and the answer should not hide that."""
    slow = [row for row in rows if row.cost and row.cost.step.low > _NOTABLE_COST]
    large = [row for row in rows if row.cost and row.cost.memory.low > _NOTABLE_COST]

    clauses = []
    if slow:
        modes = both(distinct(row.mode for row in slow))
        clauses.append(f"but in {modes} mode a step of {_cases(slow)} takes up to {_slowest(slow)} times as long")
    if large:
        clauses.append(f"{_cases(large)} takes up to {_largest(large)} times the memory")
    return clauses


def _nothing_fails(rows: Sequence[Change]) -> list[str]:
    total = counted(len(rows), "row")
    accepted = [row for row in rows if row.accepted]
    if accepted and all(map(known.is_only_for_harmless, _entries_used(accepted))):
        return [
            f"only {known.MOVING_VARIANCE.title} changed, which is harmless",
            f"nothing else broke or changed in {total}",
        ]
    if accepted:
        return [
            f"[[accept]] covers {counted(len(accepted), 'difference')}",
            f"nothing else broke or changed in {total}",
        ]
    if not any(row.compared_values for row in rows):
        return [f"nothing broke in {total}"]
    return [f"nothing broke or changed in {total}"]


def _entries_used(rows: Sequence[Change]) -> list[Accept]:
    entries: list[Accept] = []
    for row in rows:
        entries += row.accepted_by
    return entries


def _cases(rows: Sequence[Change]) -> str:
    return listed(distinct(row.case for row in rows), most=_MOST_CASES_LISTED)
