"""One run: freeze the fixtures, and then run every arm of the chosen cells and cases."""

import contextlib
import datetime
import functools
import math
from collections.abc import Callable, Hashable, Sequence
from importlib import metadata

from tfmatrix.errors import NotRun, Unsupported
from tfmatrix.execution import building, freezing, in_effect
from tfmatrix.execution.arms import RUNS_WHOLE_IN_EACH_MODE, arm_job
from tfmatrix.execution.executor import Executor
from tfmatrix.execution.jobs import Job
from tfmatrix.execution.threads import in_lanes, in_parallel
from tfmatrix.execution.worker_pool import INTERRUPTED, worker_key
from tfmatrix.plan import kinds, support
from tfmatrix.plan.cases import Case
from tfmatrix.plan.cells import Cell
from tfmatrix.plan.modes import REFERENCE, SCRIPT
from tfmatrix.store.documents import Accept, Arm, CaseRecord, Cost, Evidence, Manifest
from tfmatrix.worker.shared.machine import cores
from tfmatrix.worker.shared.messages import Probe

# Two at least, so that one worker imports TensorFlow while the last arms of another finish.
_FEWEST_WORKERS = 2
_MOST_WORKERS = 8
_NO_LOOK = Evidence(status="not-run", detail="the run ended before it was taken; run again")
_UNFINISHED = Evidence(status="not-run", detail=f"{INTERRUPTED}; run again to fill it in")


class Run:
    def __init__(self, executor: Executor, cells: Sequence[Cell], cases: Sequence[Case]) -> None:
        self.executor = executor
        executor.takes_few_tensors_from_clusters = True
        self.cells = sorted(cells, key=lambda cell: cell != executor.matrix.baseline)  # the baseline first
        self.fixtures = freezing.Fixtures()
        self.interrupted = False
        # By case, cell and mode: the evidence of an arm's second look, which comes after `perform`.
        self.looks: dict[tuple[str, str, str], str] = {}

        self.costs: dict[tuple[str, str, str], Cost] = {}  # likewise
        # It is called with a case and a cell as the last of their arms ends.
        self.on_finished: Callable[[CaseRecord, Cell], None] | None = None

        self._plans = {case.name: case for case in cases}
        self._all_cases = [executor.record(case) for case in executor.matrix.cases]
        self._cases = [case for case in self._all_cases if case.name in self._plans]
        self._probes: dict[Cell, Evidence] = {}
        # By case, cell and mode: the digest of what a worker said, or why no worker was asked.
        self._outcomes: dict[tuple[str, str, str], str | Evidence] = {}

    def freeze(self, given: dict[str, str]) -> None:
        """`given` has the fixtures that the user named."""
        building.lock_all(self.executor, self.cells)
        self.fixtures = freezing.freeze(self.executor, self._cases, self.cells, given)

    def perform(self, given: dict[str, str]) -> None:
        """Do all the work. After Ctrl-C it returns too, and the manifest has what was finished."""
        arms_per_cell = sum(len(case.modes) for case in self._cases)
        try:
            self.executor.progress.expect(len(self.cells) * arms_per_cell)
            needed = self._with_converters(self.cells)
            building.lock_all(self.executor, needed)
            building.build_ahead(self.executor, needed)
            with self.executor.cache.room_kept():
                self._freeze_while_workers_start(given)
                hosts = building.by_host(self.cells)
                in_parallel(self._run_host, hosts, len(hosts))
        except KeyboardInterrupt:
            self.interrupted = True
            self.executor.close()

    def _with_converters(self, cells: Sequence[Cell]) -> list[Cell]:
        return support.with_converters(cells, list(self._plans.values()))

    def _freeze_while_workers_start(self, given: dict[str, str]) -> None:
        """Freezing one case keeps one core busy. A second worker can import TensorFlow meanwhile."""
        first_cells = {worker_key(cell): cell for cell in reversed(self.cells)}
        others = [cell for key, cell in first_cells.items() if key != worker_key(self.cells[0])]
        steps: list[Callable[[], None]] = [functools.partial(self.freeze, given)]
        if len(others) == 1 and len(self._cases) == 1:
            steps.append(functools.partial(self._probe, others[0]))
        in_parallel(lambda step: step(), steps, len(steps))

    def _run_host(self, cells: list[Cell]) -> None:
        by_worker: dict[Hashable, list[Cell]] = {}
        for cell in cells:
            by_worker.setdefault(worker_key(cell), []).append(cell)
        if self.executor.workers.is_in_cluster(cells[0]):
            self._run_in_cluster(list(by_worker.values()))
            return

        at_once = max(min(self.executor.workers.jobs or cores(), _MOST_WORKERS), _FEWEST_WORKERS)

        # Workers that all run at once anyway may stay for a second look or for timing, which spares an import.
        config = self.executor.matrix.config
        stays = (config.closer or config.measures_cost) and len(by_worker) <= at_once
        in_parallel(functools.partial(self._run_worker, stays=stays), by_worker.values(), at_once)

    def _run_in_cluster(self, groups: list[list[Cell]]) -> None:
        """Each group of cells shares a kind of worker. A job waits ready for each worker, so that none has to idle."""
        workers = self.executor.workers.slots(groups[0][0])
        threads = 2 * workers
        lead = math.ceil(threads / sum(map(len, groups[:workers])))  # each cell has an arm or more for a case
        in_lanes([self._steps_for(cells, lead) for cells in groups], threads, lanes_at_once=workers)

    def _run_worker(self, cells: list[Cell], stays: bool) -> None:
        """Run the cells that share a worker, and then end it unless it stays."""
        slots = 1
        for cell in cells:
            with contextlib.suppress(NotRun, Unsupported):
                slots = self.executor.workers.slots(cell)
        in_parallel(lambda step: step(), self._steps_for(cells), slots)
        for cell in self._with_converters(cells):
            if cell.environment.converted_mode or not stays:
                self.executor.workers.release(cell)

    def _steps_for(self, cells: list[Cell], lead: int | None = None) -> list[Callable[[], None]]:
        """Descriptions come well before their arms, so that no arm holds a thread while it waits for one.

        With `lead`, they come only that many cases before, so that the arms need not wait for them all.
        """
        steps: list[Callable[[], None]] = [functools.partial(self._probe, cell) for cell in cells]
        lead = lead or len(self._cases)
        steps += self._describe_steps(cells, self._cases[:lead])
        for place, case in enumerate(self._cases):
            steps += self._describe_steps(cells, self._cases[place + lead : place + lead + 1])
            steps += self._arm_steps(cells, case)
        return steps

    def _describe_steps(self, cells: list[Cell], cases: list[CaseRecord]) -> list[Callable[[], None]]:
        steps: list[Callable[[], None]] = []
        for case in filter(_is_imported, cases):
            steps += [functools.partial(self._describe, cell, case) for cell in cells]
        return steps

    def _arm_steps(self, cells: list[Cell], case: CaseRecord) -> list[Callable[[], None]]:
        steps: list[Callable[[], None]] = []
        for cell in cells:
            # Traced modes take longest, so they start first.
            steps += [functools.partial(self._run_arm, cell, case, mode) for mode in reversed(_arms_of(case))]
        return steps

    def _probe(self, cell: Cell) -> None:
        with contextlib.suppress(NotRun, Unsupported):  # the cell's arms report it
            digest = self.executor.evidence(Job(cell, Probe()))
            self._probes[cell] = self.executor.cache.get(Evidence, digest)

    def _describe(self, cell: Cell, case: CaseRecord) -> None:
        with contextlib.suppress(NotRun, Unsupported):
            self.executor.describe(cell, case)

    def _run_arm(self, cell: Cell, case: CaseRecord, mode: str) -> None:
        key = case.name, cell.id, mode
        try:
            self._outcomes[key] = self._evidence_of(cell, case, mode)
        except Unsupported as reason:
            self._outcomes[key] = Evidence(status="unsupported", detail=str(reason))
        except NotRun as reason:
            if not self.executor.workers.is_closed:  # or else the interruption is the reason
                self._outcomes[key] = Evidence(status="not-run", detail=str(reason))
        if mode != REFERENCE:
            self.executor.progress.advance()
        if self.on_finished and self.has_finished(case, cell):
            self.on_finished(case, cell)

    def has_finished(self, case: CaseRecord, cell: Cell) -> bool:
        return all((case.name, cell.id, mode) in self._outcomes for mode in _arms_of(case))

    def _evidence_of(self, cell: Cell, case: CaseRecord, mode: str) -> str:
        if reason := support.why_no_arm(cell, self._plans[case.name], mode):
            raise Unsupported(reason)

        fixture = self.fixtures.digests.get(case.name)
        if fixture is None and _is_imported(case) and mode != SCRIPT:
            return self._why_no_fixture(cell, case)
        if mode == REFERENCE:
            description = self.executor.describe(cell, case)
            if description.facts is None:  # the reference would meet the same failure
                return description.evidence
        return self.executor.evidence(arm_job(self.executor, cell, case, mode, fixture))

    def _why_no_fixture(self, cell: Cell, case: CaseRecord) -> str:
        self.executor.workers.machine(cell)  # raises the reason, if it lies with the cell
        failure = self.fixtures.failures[case.name, cell.id]
        if isinstance(failure, NotRun):
            raise failure
        return failure

    def _needs_reference_rows(self, case: CaseRecord) -> bool:
        """Whether the case has a reference in some cell, or may have one that an arm would pass without."""
        if not _is_imported(case) or kinds.KINDS[case.kind].is_captured:
            return False
        for cell in self.cells:
            description = self.executor.known_description(cell, case)
            if description is None:  # then none of its arms ran
                continue
            if description.facts is None and self._has_working_arm(cell, case):
                return True
            if description.facts and description.facts.has_reference:
                return True
        return False

    def _has_working_arm(self, cell: Cell, case: CaseRecord) -> bool:
        for mode in case.modes:
            outcome = self._outcomes.get((case.name, cell.id, mode))
            if isinstance(outcome, str) and self.executor.cache.get(Evidence, outcome).status == "ok":
                return True
        return False

    def _trains_nowhere(self, case: CaseRecord) -> bool:
        """Whether a script ended without training in some cell, and trained in none. In others it may have raised."""
        descriptions = [self.executor.known_description(cell, case) for cell in self.cells]
        known = [description.facts for description in descriptions if description and description.facts]
        return bool(known) and not any(facts.trains for facts in known)

    def _outcome(self, case: CaseRecord, cell: Cell, mode: str) -> str | Evidence:
        if mode == SCRIPT and self._trains_nowhere(case):
            return Evidence(status="unsupported", detail=RUNS_WHOLE_IN_EACH_MODE)
        return self._outcomes.get((case.name, cell.id, mode), _UNFINISHED)

    def _arms(self, case: CaseRecord) -> list[Arm]:
        chosen = set(self.cells)
        cells = [cell for cell in self.executor.matrix.cells if cell in chosen]  # in the matrix's own order
        modes = list(case.modes)
        if self._needs_reference_rows(case):
            modes.append(REFERENCE)

        fixture = self.fixtures.digests.get(case.name)
        arms = []
        for mode in modes:
            for cell in cells:
                outcome = self._outcome(case, cell, mode)
                digest = outcome if isinstance(outcome, str) else self.executor.cache.put(outcome)
                look = self._look(case, cell, mode)
                cost = self.costs.get((case.name, cell.id, mode))
                arms.append(
                    Arm(case=case.name, cell=cell.id, mode=mode, evidence=digest, fixture=fixture, look=look, cost=cost)
                )
        return arms

    def _look(self, case: CaseRecord, cell: Cell, mode: str) -> str | None:
        if not self.executor.matrix.config.closer:
            return None
        return self.looks.get((case.name, cell.id, mode)) or self.executor.cache.put(_NO_LOOK)

    def manifest(self, matrix_file: str = "", only: CaseRecord | None = None) -> Manifest:
        """Write down what the run has so far, perhaps of `only` one case. `matrix_file` is relative to the results."""
        matrix = self.executor.matrix
        arms = []
        for case in [only] if only else self._cases:
            arms += self._arms(case)
        return Manifest(
            tfmatrix=metadata.version("tfmatrix"),
            created=datetime.datetime.now(datetime.timezone.utc).isoformat(timespec="seconds"),
            matrix=matrix_file,
            baseline=matrix.baseline.id,
            cells=[in_effect.cell_record(self.executor, cell, self._probes.get(cell)) for cell in matrix.cells],
            cases=self._all_cases,
            accept=[Accept(**accept) for accept in matrix.accept],
            arms=arms,
            interrupted=self.interrupted,
            has_costs=matrix.config.measures_cost,
            max_slowdown=matrix.config.max_slowdown,
            max_memory_growth=matrix.config.max_memory_growth,
        )


def _is_imported(case: CaseRecord) -> bool:
    """Whether the case has a description, a fixture and perhaps a reference, unlike one that runs as written."""
    return not kinds.KINDS[case.kind].runs_as_written


def _arms_of(case: CaseRecord) -> list[str]:
    if _is_imported(case):
        return [*case.modes, REFERENCE]
    return case.modes
