"""One run: lock, build, freeze, then every arm of the chosen cells and cases."""

import contextlib
import datetime
import re
import threading
from collections.abc import Callable, Sequence
from importlib import metadata
from typing import TypeVar

from tfmatrix.errors import NotRun, Unsupported
from tfmatrix.execution import freezing, in_effect
from tfmatrix.execution.executor import INTERRUPTED, Executor, worker_key
from tfmatrix.execution.limiter import in_parallel
from tfmatrix.plan import support
from tfmatrix.plan.cases import SCRIPT, Case
from tfmatrix.plan.cells import Cell
from tfmatrix.plan.modes import REFERENCE
from tfmatrix.store.documents import Accept, Arm, CaseRecord, Evidence, Manifest, Status
from tfmatrix.worker.shared.machine import cores

T = TypeVar("T")

_LOCKS_AT_ONCE = 4
# Spares most cases an arm. One that turns out to have no reference gets no row.
_MAY_DEFINE_REFERENCE = re.compile(rb"(?m)(def|import|as|,|^) *reference *($|[(=:,)#\r])|import +\*|globals\(\)|exec\(")


def lock_all(executor: Executor, cells: Sequence[Cell]) -> None:
    """First, so that a version that does not exist stops the run before any long work."""

    def lock(cell: Cell) -> None:
        try:
            executor.lock(cell)
        except Unsupported as reason:
            executor.matrix.refuse_if_named(cell, str(reason))
        except NotRun:
            pass

    in_parallel(lock, cells, _LOCKS_AT_ONCE)


def _by_host(cells: Sequence[Cell]) -> list[list[Cell]]:
    return [[cell for cell in cells if cell.host == host] for host in dict.fromkeys(cell.host for cell in cells)]


def _build_ahead(executor: Executor, cells: Sequence[Cell]) -> None:
    """Builds mostly wait for the network and the disk, so they go on while the first cell works.

    The first cell's worker starts now too, while the stored fixtures are checked.
    """

    def start(cell: Cell) -> None:
        with contextlib.suppress(Exception):
            executor.machine(cell)

    def build(of_one_host: list[Cell]) -> None:
        for cell in of_one_host:
            with contextlib.suppress(Exception):  # the cell's own arms report it
                if not executor.closed:
                    executor.runtime(cell)

    threading.Thread(target=start, args=(cells[0],), daemon=True).start()
    for of_one_host in _by_host(cells):
        later = [cell for cell in of_one_host if cell.environment != cells[0].environment or cell.host != cells[0].host]
        threading.Thread(target=build, args=(later,), daemon=True).start()


class Run:
    def __init__(self, executor: Executor, cells: Sequence[Cell], cases: Sequence[Case]) -> None:
        self.executor, self.cases = executor, {case.name: case for case in cases}
        self.cells = sorted(cells, key=lambda cell: cell != executor.matrix.baseline)
        self.records = {case.name: executor.record(case) for case in executor.matrix.cases}
        self.fixtures = freezing.Fixtures()
        self.evidence: dict[tuple[str, str, str], str | Evidence] = {}
        self.probes: dict[Cell, Evidence] = {}
        self.interrupted = False

    def _source(self, case: CaseRecord) -> bytes:
        return self.executor.cache.blob(case.files[case.entry]) if case.kind == "case" else b""

    def _modes(self, case: CaseRecord) -> list[str]:
        has_reference = _MAY_DEFINE_REFERENCE.search(self._source(case))
        return [*case.modes, *([REFERENCE] if has_reference else [])]

    def _arm(self, cell: Cell, case: CaseRecord, mode: str) -> str:
        executor = self.executor
        if (
            reason := support.why_no_cell(cell)
            or support.why_no_mode(cell, mode)
            or self.cases[case.name].why_no_mode(mode)
        ):
            raise Unsupported(reason)
        if case.kind == SCRIPT:
            return executor.evidence(cell, executor.request(cell, "script", case))
        fixture = self.fixtures.digests.get(case.name)
        if fixture is None:
            executor.machine(cell)  # raises the reason, if it lies with the cell
            failure = self.fixtures.failures[case.name, cell.id]
            if isinstance(failure, NotRun):
                raise failure
            return failure
        # Only for a case with STEPS, so that adding a mode reruns no other case's eager arm.
        repeats = "steps" in case.options or b"STEPS" in self._source(case)
        more = {"has_traced_twin": True} if mode == "eager" and case.modes[1:] and repeats else {}
        task = "reference" if mode == REFERENCE else "arm"
        return executor.evidence(cell, executor.request(cell, task, case, fixture, mode=mode, **more))

    def _job(self, job: tuple[Cell, CaseRecord | None, str]) -> None:
        cell, case, mode = job
        if case is None:
            with contextlib.suppress(NotRun, Unsupported):
                self.probes[cell] = self.executor.cache.get(
                    Evidence, self.executor.evidence(cell, self.executor.request(cell, "probe"))
                )
            return
        outcome: str | Evidence
        try:
            outcome = self._arm(cell, case, mode)
        except (NotRun, Unsupported) as reason:
            status: Status = "not-run" if isinstance(reason, NotRun) else "unsupported"
            outcome = Evidence(status=status, detail=str(reason))
        if not self.executor.closed or isinstance(outcome, str):
            self.evidence[case.name, cell.id, mode] = outcome
        if mode != REFERENCE:
            self.executor.progress.advance()

    def _group(self, cells: list[Cell]) -> None:
        """The cells that share a worker. Traced modes take longest, so they start first."""
        slots = 1
        for cell in cells:
            with contextlib.suppress(NotRun, Unsupported):
                slots = self.executor.slots(cell)
        cases = [self.records[name] for name in self.cases]
        jobs: list[tuple[Cell, CaseRecord | None, str]] = [
            (cell, case, mode) for case in cases for cell in cells for mode in reversed(self._modes(case))
        ]
        in_parallel(self._job, [*((cell, None, "") for cell in cells), *jobs], slots)
        self.executor.release(cells[0])

    def _host(self, cells: list[Cell]) -> None:
        groups: dict[object, list[Cell]] = {}
        for cell in cells:
            groups.setdefault(worker_key(cell), []).append(cell)
        # Two at least, so that one worker imports TensorFlow while the last arms of another finish.
        in_parallel(self._group, groups.values(), max(2, min(self.executor.jobs or cores(), 8)))

    def freeze(self, given: dict[str, str]) -> None:
        lock_all(self.executor, self.cells)
        self.fixtures = freezing.freeze(self.executor, [self.records[name] for name in self.cases], self.cells, given)

    def perform(self, given: dict[str, str]) -> None:
        """After Ctrl-C it returns too, and the manifest has what was finished."""
        try:
            self.executor.progress.expect(len(self.cells) * sum(len(case.modes) for case in self.cases.values()))
            lock_all(self.executor, self.cells)
            _build_ahead(self.executor, self.cells)
            with self.executor.cache.room_kept():
                self.freeze(given)
                hosts = _by_host(self.cells)
                in_parallel(self._host, hosts, len(hosts))
        except KeyboardInterrupt:
            self.interrupted = True
            self.executor.close()

    def despite_ctrl_c(self, step: Callable[[], T]) -> T:
        """For the short steps after the last arm: the run's first Ctrl-C does not cost their table."""
        try:
            return step()
        except KeyboardInterrupt:
            if self.interrupted:
                raise
            self.interrupted = True
            self.executor.progress.say("Every arm has ended; finishing the table.")
            return step()

    def manifest(self, matrix_file: str = "") -> Manifest:
        executor, arms, chosen = self.executor, [], set(self.cells)
        unfinished = Evidence(status="not-run", detail=f"{INTERRUPTED}; run again to fill it in")
        for name in self.cases:
            for cell, mode in (
                (c, m) for m in self._modes(self.records[name]) for c in executor.matrix.cells if c in chosen
            ):
                outcome = self.evidence.get((name, cell.id, mode), unfinished)
                digest = outcome if isinstance(outcome, str) else executor.cache.put(outcome)
                arms.append(
                    Arm(case=name, cell=cell.id, mode=mode, evidence=digest, fixture=self.fixtures.digests.get(name))
                )
        return Manifest(
            tfmatrix=metadata.version("tfmatrix"),
            created=datetime.datetime.now(datetime.timezone.utc).isoformat(timespec="seconds"),
            matrix=matrix_file,
            baseline=executor.matrix.baseline.id,
            cells=[in_effect.cell_record(executor, cell, self.probes.get(cell)) for cell in executor.matrix.cells],
            cases=list(self.records.values()),
            accept=[Accept(**accept) for accept in executor.matrix.accept],
            arms=arms,
            interrupted=self.interrupted,
        )
