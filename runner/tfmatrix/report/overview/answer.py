"""A whole run in a sentence or two, with the way out if there is one."""

from collections.abc import Mapping, Sequence

from tfmatrix.judge import unchecked
from tfmatrix.judge.rows import Row
from tfmatrix.judge.verdicts import AGREEING
from tfmatrix.plan.modes import SCRIPT
from tfmatrix.report.overview.problem_words import Told, cells_in_words
from tfmatrix.report.phrases import both, counted, distinct, listed
from tfmatrix.store.results import Results

_MOST_CLAUSES = 4
_MOST_CASES_NAMED = 3
_MOST_CELLS_NAMED = 3
_PLURALS = {"is": "are", "has": "have", "does": "do", "did": "did", "cannot": "cannot", "crashes": "crash"}


def _for_several(predicate: str) -> str:
    verb, space, rest = predicate.partition(" ")
    return (
        _PLURALS.get(verb, verb.removesuffix("s"))
        + space
        + rest.replace(" it runs", " they run").replace(" its ", " their ")
    )


def _names(cases: Sequence[str]) -> str:
    if len(cases) <= _MOST_CASES_NAMED:
        return both(cases)
    return listed(cases, most=_MOST_CASES_NAMED)


def _clauses(told: Sequence[Told]) -> list[str]:
    """Cases to which the same thing happens in the same place share a clause."""
    cases_by_words: dict[tuple[str, str], list[str]] = {}
    for each in told:
        cases_by_words.setdefault((each.predicate, each.where), []).append(each.problem.case)

    clauses = []
    for (predicate, where), listed_cases in cases_by_words.items():
        cases = distinct(listed_cases)
        verb = predicate if len(cases) == 1 else _for_several(predicate)
        clauses.append(f"{_names(cases)} {verb} {where}".strip())

    if len(clauses) > _MOST_CLAUSES:
        clauses[_MOST_CLAUSES:] = ["more are below"]
    return clauses


def _way_out(results: Results, rows: Sequence[Row], told: Sequence[Told]) -> str:
    """Names the configurations, other than the baseline, in which values were compared and nothing is wrong."""
    troubled = {cell for each in told for cell in each.problem.cell_ids}
    troubled.update(row.cell.id for row in rows if row.fails)

    agreeing = distinct(row.cell.id for row in rows if row.against == "baseline" and row.verdict in AGREEING)
    sound = [cell for cell in agreeing if cell not in troubled]
    if not sound:
        return ""
    return f"Nothing is wrong on {cells_in_words(results, sound)}."


def with_problems(results: Results, by_case: Mapping[str, Sequence[Row]], told: Sequence[Told]) -> str:
    text = f"{'; '.join(_clauses(told))}."
    troubled = distinct(each.problem.case for each in told)
    if len(by_case) > 1:
        verb = "has" if len(troubled) == 1 else "have"
        text = f"{len(troubled)} of {len(by_case)} cases {verb} a problem: {text}"

    rows = [row for rows_of_case in by_case.values() for row in rows_of_case]
    return f"{text} {_way_out(results, rows, told)}".strip()


def without_problems(results: Results, by_case: Mapping[str, Sequence[Row]], accepted: Sequence[Told]) -> str:
    compared = {}
    for case, rows in by_case.items():
        has_values = any(row.verdict in AGREEING or row.comparison.accepted for row in rows)
        if has_values and not unchecked.only_repeats(rows) and not unchecked.only_not_finite(rows):
            compared[case] = rows
    others = [case for case in by_case if case not in compared]
    if not compared:
        return f"Nothing failed, but nothing was compared either: see what was not checked for {_names(others)}."

    text = f"No problem found: {_what_agrees(results, compared)}"
    if accepted:
        text += f", apart from {counted(len(accepted), 'accepted difference')}"
    if others:
        text += f". Nothing was compared for {_names(others)}"
    return f"{text}."


def _what_agrees(results: Results, by_case: Mapping[str, Sequence[Row]]) -> str:
    rows = [row for rows_of_case in by_case.values() for row in rows_of_case if row.verdict != "unsupported"]
    text = f"{next(iter(by_case))} computes" if len(by_case) == 1 else f"{len(by_case)} cases compute"
    text += " the same" if all(row.verdict in ("identical", "ran") for row in rows) else " the same, but for round-off,"

    modes = distinct(row.mode for row in rows if row.mode != SCRIPT)
    if len(modes) > 1:
        text += f" in {both(modes)} mode"

    cells = distinct(row.cell.id for row in rows)
    if len(cells) == len(results.cells) > _MOST_CELLS_NAMED:
        return f"{text} in all {len(cells)} configurations"
    return f"{text} on {cells_in_words(results, cells)}"
