"""What the terminal, Markdown and the page all show first, in one order."""

import copy
import functools

from tfmatrix.judge import problems
from tfmatrix.report import costs, summary
from tfmatrix.report.model import Report
from tfmatrix.report.overview import answer, compatibility, limits, places
from tfmatrix.report.overview.compatibility import Table
from tfmatrix.report.overview.problem_words import Teller, Told
from tfmatrix.report.phrases import distinct, listed
from tfmatrix.store.results import Results

_BASELINE = "(baseline)"
_WHAT_THIS_IS = "tfmatrix ran each case in each configuration of TensorFlow, from the same inputs and weights."


def _with_short_labels(results: Results) -> Results:
    """A setting that all cells share tells none apart, and would only lengthen each sentence."""
    parts = {cell: label.split(", ") for cell, label in results.labels.items()}
    shared = set.intersection(*(set(each[1:]) for each in parts.values()))

    shortened = copy.copy(results)
    shortened.labels = {cell: ", ".join(part for part in each if part not in shared) for cell, each in parts.items()}
    return shortened


class Overview:
    def __init__(self, report: Report) -> None:
        self.report = report
        self._results = _with_short_labels(report.results)

        self._told: dict[str, list[Told]] = {}
        for case, rows in report.by_case.items():
            teller = Teller(self._results, rows, report.path)
            self._told[case] = [teller.tell(problem) for problem in problems.of_case(rows)]

        everything = [told for of_case in self._told.values() for told in of_case]
        self.problems = [told for told in everything if told.problem.fails]
        self.accepted = [told for told in everything if not told.problem.fails]

    def answer(self) -> str:
        if self.problems:
            text = answer.with_problems(self._results, self.report.by_case, self.problems)
        else:
            text = answer.without_problems(self._results, self.report.by_case, self.accepted)

        interrupted = "The run was interrupted." if self._results.manifest.interrupted else ""
        return " ".join(filter(None, [interrupted, text, self._past_limits(), summary.what_is_missing(self._results)]))

    def _past_limits(self) -> str:
        """Only `compare` fails for these, but nobody should read past them."""
        manifest = self._results.manifest
        measured = [(told.case, told.change) for told in self.costs() if told.change]
        slow = distinct(case for case, change in measured if change.step.is_past(manifest.max_slowdown))
        large = distinct(case for case, change in measured if change.memory.is_past(manifest.max_memory_growth))

        parts = []
        if slow:
            parts.append(f"Past max_slowdown: {listed(slow)}.")
        if large:
            parts.append(f"Past max_memory_growth: {listed(large)}.")
        return " ".join(parts)

    @functools.cached_property
    def table(self) -> Table:
        """It has a line for each case, and a column for each configuration."""
        heads = {cell.id: self._results.labels[cell.id] for cell in self.report.cells}
        baseline = self._results.manifest.baseline
        if baseline in heads and len(heads) > 1:
            heads[baseline] += f" {_BASELINE}"
        return compatibility.by_case(heads, self.report.by_case, self._told)

    def legend(self) -> list[tuple[str, str]]:
        used = {entry.words for line in self.table.lines for entry in line.entries}
        return [(words, meaning) for words, meaning in compatibility.MEANINGS.items() if words in used]

    def what_is_compared(self) -> str:
        kinds = {row.against: row for row in self.report.rows}
        parts = []
        if "baseline" in kinds:
            parts.append("each configuration with the baseline")
        if "mode" in kinds:
            parts.append(f"each mode with {kinds['mode'].other[1]} mode")
        if "reference" in kinds:
            parts.append("a case with its own reference, where it has one")
        if not parts:
            return _WHAT_THIS_IS
        return f"{_WHAT_THIS_IS} The table compares {', and '.join(parts)}."

    def costs(self) -> list[costs.ToldCost]:
        return costs.against_baseline(self._results, self.report.rows)

    def not_checked(self) -> list[str]:
        report = self.report
        found = [limits.smallest_difference(report.rows), *limits.noisy_cases(report.rows)]
        found += limits.impossible(self._results, report.by_case)
        found += limits.long_runs(report.by_case)
        found += limits.once_each(report.notes())
        return [text for text in found if text]

    def places(self) -> list[list[str]]:
        return [places.of_cell(cell, self._results.labels[cell.id]) for cell in self.report.cells]
