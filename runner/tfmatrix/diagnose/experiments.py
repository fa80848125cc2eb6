"""Run one case from one fixture, in any cell and mode, and judge the result."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from tfmatrix.errors import Unsupported
from tfmatrix.execution.arms import arm_job
from tfmatrix.execution.executor import Executor
from tfmatrix.execution.threads import in_parallel
from tfmatrix.judge import pairs
from tfmatrix.plan import support
from tfmatrix.plan.cells import Cell
from tfmatrix.store.documents import CaseRecord
from tfmatrix.store.results import LoadedArm, load_evidence
from tfmatrix.worker.shared.messages import Task


@dataclass(frozen=True)
class Setup:
    """How one arm is run."""

    cell: Cell
    mode: str
    passes_off: tuple[str, ...] = ()


@dataclass(frozen=True)
class Sides:
    """The two arms of a row. They are one and the same for `repeat` and `same`."""

    ours: Setup
    theirs: Setup
    against: str

    def each(self, change: Callable[[Setup], Setup]) -> "Sides":
        return dataclasses.replace(self, ours=change(self.ours), theirs=change(self.theirs))


@dataclass(frozen=True)
class Answer:
    """What one experiment showed: sentences for a person, and the same as data."""

    text: str = ""
    data: dict[str, Any] = dataclasses.field(default_factory=dict)
    explains: bool = False


@dataclass(frozen=True)
class ExperimentContext:
    executor: Executor
    case: CaseRecord
    fixture: str | None  # a script has none

    def run(self, setup: Setup, task: Task | None = None) -> LoadedArm:
        """Raises NotRun or Unsupported where the cell cannot work."""
        executor, cell = self.executor, setup.cell
        if reason := support.why_no_cell(cell) or support.why_no_mode(cell, setup.mode):
            raise Unsupported(reason)
        job = dataclasses.replace(
            arm_job(executor, cell, self.case, setup.mode, self.fixture), passes_off=setup.passes_off
        )
        if task:
            job = dataclasses.replace(job, task=task)
        return load_evidence(
            executor.cache, executor.evidence(job), executor.fixture(self.fixture) if self.fixture else None
        )

    def run_all(self, setups: Sequence[Setup], task: Task | None = None) -> list[LoadedArm]:
        distinct = list(dict.fromkeys(setups))
        done = in_parallel(lambda setup: self.run(setup, task), distinct, len(distinct))
        return [done[distinct.index(setup)] for setup in setups]

    def judge(self, sides: Sides) -> pairs.Outcome:
        ours, theirs = self.run_all([sides.ours, sides.theirs])
        if sides.against == "repeat":
            return pairs.judge_repeat(ours)
        if sides.against == "same":
            return pairs.judge_same(ours, self.case.limit)
        rule = pairs.judge_reference if sides.against == "reference" else pairs.judge_pair
        return rule(ours, theirs, self.case.limit)
