"""Run one case from one fixture, in any cell and mode, and judge the result."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tfmatrix.errors import Unsupported
from tfmatrix.execution import looks
from tfmatrix.execution.arms import arm_job
from tfmatrix.execution.executor import Executor
from tfmatrix.execution.jobs import Job
from tfmatrix.execution.threads import in_parallel
from tfmatrix.judge import closer, pairs
from tfmatrix.plan import modes, support
from tfmatrix.plan.cells import Cell
from tfmatrix.store.documents import CaseRecord
from tfmatrix.store.results import LoadedArm, load_evidence
from tfmatrix.worker.shared.messages import Result, Task


@dataclass(frozen=True)
class Setup:
    """How one arm is run."""

    cell: Cell
    mode: str
    passes_off: tuple[str, ...] = ()

    @property
    def known_mode(self) -> modes.Mode | None:
        """The mode's record. A script's own mode and the reference have none."""
        return modes.MODES.get(self.mode)

    @property
    def has_passes(self) -> bool:
        return self.known_mode is not None and self.known_mode.has_passes

    @property
    def is_traced(self) -> bool:
        return self.known_mode is not None and self.known_mode.is_traced

    @property
    def is_converted(self) -> bool:
        return modes.is_converted(self.mode)

    @property
    def is_on_other_backend(self) -> bool:
        return self.cell != self.cell.on_tensorflow


@dataclass(frozen=True)
class Sides:
    """The two arms of a row. They are one and the same for `repeat` and `same`."""

    ours: Setup
    theirs: Setup
    against: str

    @property
    def both(self) -> tuple[Setup, Setup]:
        return self.ours, self.theirs

    @property
    def is_conversion(self) -> bool:
        """Whether ours is a converted model that is held against TensorFlow. Its arm then records both sides."""
        return self.against == "mode" and self.ours.is_converted

    def each(self, change: Callable[[Setup], Setup]) -> "Sides":
        """Make the same change to both arms."""
        return dataclasses.replace(self, ours=change(self.ours), theirs=change(self.theirs))


@dataclass(frozen=True)
class ExperimentContext:
    """The case and fixture that all of a diagnosis works on, and the executor that runs them."""

    executor: Executor
    case: CaseRecord
    fixture: str | None  # its digest; a script has none
    looks_closer: bool = False  # whether `judge` takes a second look at a weak pair
    decisions: str | None = None  # if given, each release that `bisect` tries takes a second look with these
    seconds_to_shrink: float = 0

    def run(self, setup: Setup, task: Task | None = None) -> LoadedArm:
        """Run an arm, or `task` in its place. Raises NotRun or Unsupported where the cell cannot work."""
        reason = support.why_no_cell(setup.cell) or support.why_no_mode(setup.cell, setup.mode)
        if reason:
            raise Unsupported(reason)

        job = self._job(setup)
        return self._load(self.executor.evidence(dataclasses.replace(job, task=task or job.task)))

    def perform(self, setup: Setup, task: Task) -> Result:
        """Run a task whose result is too large, or too short-lived, to keep as evidence."""
        return self.executor.perform(dataclasses.replace(self._job(setup), task=task)).result

    def _job(self, setup: Setup) -> Job:
        job = arm_job(self.executor, setup.cell, self.case, setup.mode, self.fixture)
        return dataclasses.replace(job, passes_off=setup.passes_off)

    def _load(self, evidence: str) -> LoadedArm:
        fixture = self.executor.fixture(self.fixture) if self.fixture else None
        return load_evidence(self.executor.cache, evidence, fixture)

    def run_all(self, setups: Sequence[Setup], task: Task | None = None) -> list[LoadedArm]:
        """Run several arms side by side. One that is named twice runs once."""
        distinct = list(dict.fromkeys(setups))
        arms = in_parallel(functools.partial(self.run, task=task), distinct, len(distinct))
        return [arms[distinct.index(setup)] for setup in setups]

    def decide(self, setup: Setup) -> LoadedArm:
        """Take the second look that learns an arm's decisions."""
        return self._load(looks.decide(self.executor, self._job(setup)))

    def with_look(self, arm: LoadedArm, setup: Setup, decisions: str) -> LoadedArm:
        """Give an arm its second look, pinned to these decisions."""
        return dataclasses.replace(arm, look=self._load(looks.follow(self.executor, self._job(setup), decisions)))

    def with_looks(self, sides: Sides, ours: LoadedArm, theirs: LoadedArm) -> tuple[LoadedArm, LoadedArm]:
        """Give the arms of two sides their second looks, both pinned to the decisions of the second."""
        deciding = self.decide(sides.theirs)
        pinning = deciding.evidence.pinning
        if pinning is None:
            return dataclasses.replace(ours, look=deciding), dataclasses.replace(theirs, look=deciding)

        ours = self.with_look(ours, sides.ours, pinning.decisions)
        if looks.can_decide(self._job(sides.theirs)):
            return ours, dataclasses.replace(theirs, look=deciding)
        return ours, self.with_look(theirs, sides.theirs, pinning.decisions)

    def judge(self, sides: Sides) -> pairs.Outcome:
        if sides.is_conversion:
            return pairs.judge_converted(self.run(sides.ours), self.case.limit)

        ours, theirs = self.run_all(sides.both)
        if sides.against == "repeat":
            return pairs.judge_repeat(ours)
        if sides.against == "same":
            return pairs.judge_same(ours, self.case.limit)
        if sides.against == "reference":
            return pairs.judge_reference(ours, theirs, self.case.limit)

        first = pairs.judge_pair(ours, theirs, self.case.limit)
        if not self.looks_closer or not closer.is_weak(first) or first.unlike_draws:
            return first

        ours, theirs = self.with_looks(sides, ours, theirs)
        why_not = closer.why_no_second_look(ours, theirs)
        if why_not:  # the first look passes, but that must not read as the end of the fault
            return pairs.Outcome("not-run", f"the second look could not be taken: {why_not}")
        return closer.with_second_look(first, ours, theirs)
