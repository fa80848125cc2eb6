"""Say how a case fared in a cell as soon as its arms have ended, for someone who is watching a run."""

import threading

from tfmatrix.execution.run import Run
from tfmatrix.judge.rows import figures_of
from tfmatrix.plan.cells import Cell
from tfmatrix.report.escaping import one_line, printable
from tfmatrix.report.model import Report
from tfmatrix.report.overview.model import Overview
from tfmatrix.store.documents import CaseRecord
from tfmatrix.store.figures import keep_figures
from tfmatrix.store.results import Results


class EarlyRows:
    def __init__(self, current: Run) -> None:
        self._current = current
        self._shown: set[tuple[str, Cell]] = set()
        self._lock = threading.Lock()

    def show(self, case: CaseRecord, _: Cell) -> None:
        """A cell that ends before the baseline waits for it, since it is compared with that."""
        baseline = self._current.executor.matrix.baseline
        finished = [cell for cell in self._current.cells if self._current.has_finished(case, cell)]
        if baseline in self._current.cells and baseline not in finished:
            return

        with self._lock:
            for cell in finished:
                if (case.name, cell) not in self._shown:
                    self._shown.add((case.name, cell))
                    self._show_one(case, cell, baseline)

    def _show_one(self, case: CaseRecord, cell: Cell, baseline: Cell) -> None:
        executor = self._current.executor
        manifest = self._current.manifest(only=case)
        arms = [arm for arm in manifest.arms if arm.cell in (cell.id, baseline.id)]
        report = Report(Results(manifest.model_copy(update={"arms": arms}), executor.cache))
        keep_figures(executor.cache, figures_of(report.rows))  # so that the table need not work them out again

        place = [each.id for each in report.cells].index(cell.id)
        entry = Overview(report).table.lines[0].entries[place]
        executor.progress.say(one_line(printable(f"{case.name} on {report.results.labels[cell.id]}: {entry.words}")))
