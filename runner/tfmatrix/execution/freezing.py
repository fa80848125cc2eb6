"""Get each case's fixture: from the cache, or frozen in the first cell where the case works."""

import dataclasses
import functools
from collections.abc import Sequence
from dataclasses import dataclass, field

from tfmatrix import digests, disk
from tfmatrix.errors import NotRun, NotStored, Unsupported
from tfmatrix.execution import reuse
from tfmatrix.execution.executor import Executor
from tfmatrix.execution.jobs import Job
from tfmatrix.execution.threads import in_parallel
from tfmatrix.execution.worker_pool import worker_key
from tfmatrix.plan import kinds, modes
from tfmatrix.plan.cells import Cell
from tfmatrix.store import specs
from tfmatrix.store.content import ContentStore
from tfmatrix.store.documents import CaseRecord, Evidence, Fixture
from tfmatrix.worker.shared.messages import Answer, Freeze, Frozen
from tfmatrix.worker.shared.scheme import SCHEME

_MOST_TRIES = 3  # cells, for a case that builds but whose step fails


@dataclass
class Fixtures:
    digests: dict[str, str] = field(default_factory=dict)  # by the case's name
    # By a case's name and a cell's id: the digest of the evidence that it did not build there, or why it did not run.
    failures: dict[tuple[str, str], str | NotRun] = field(default_factory=dict)

    def why_not(self, store: ContentStore, case: str) -> str:
        """Say what went wrong in the first cell that was tried, if any was."""
        for (name, _), failure in self.failures.items():
            if name != case:
                continue
            if isinstance(failure, NotRun):
                return str(failure)
            return store.get(Evidence, failure).detail
        return "no cell ran"


def _freeze_job(cell: Cell, case: CaseRecord) -> Job:
    first, *others = [mode for mode in modes.MODES.values() if mode.can_freeze]
    return Job(cell, Freeze([specs.of_mode(mode) for mode in others]), case, mode=first)


class _Freezer:
    def __init__(self, executor: Executor, given: dict[str, str]) -> None:
        self.found = Fixtures(dict(given))
        self._executor = executor
        self._cache = executor.cache
        # By the case's name: the fixtures from cells in which its step failed. They are the last resort.
        self._unmeasured: dict[str, list[Fixture]] = {}

    def _key(self, case: CaseRecord, cut_short: bool) -> str:
        """A fixture whose freezing a limit cut short has the limits in its key, so that others measure it anew."""
        config = self._executor.matrix.config
        limits = [config.timeout, config.memory] if cut_short else None
        return digests.of_data("fixture", SCHEME, case.digest, limits, *self._executor.provided(case))

    def _stored(self, case: CaseRecord) -> str | None:
        whole = reuse.stored_fixture(self._cache, self._key(case, cut_short=False))
        return whole or reuse.stored_fixture(self._cache, self._key(case, cut_short=True))

    def _store(self, case: CaseRecord, fixture: Fixture, cut_short: bool = False) -> str:
        with disk.locked(self._cache.root / "fixtures.lock"):  # of two runs at once, both take the first one's
            if stored := self._stored(case):
                return stored
            digest = self._cache.put(fixture)
            self._cache.file_under(self._key(case, cut_short), digest)
            return digest

    def take_stored(self, case: CaseRecord) -> None:
        if stored := self._stored(case):
            self.found.digests[case.name] = stored

    def is_worth_trying(self, case: CaseRecord) -> bool:
        if case.name in self.found.digests:
            return False
        return len(self._unmeasured.get(case.name, ())) < _MOST_TRIES

    def try_in(self, cell: Cell, case: CaseRecord) -> None:
        failure: str | NotRun | None
        try:
            failure = self._freeze(cell, case)
        except NotRun as reason:
            failure = reason
        except OSError as error:
            failure = NotStored("fixture", error)
        if failure is not None:
            self.found.failures[case.name, cell.id] = failure

    def _freeze(self, cell: Cell, case: CaseRecord) -> str | None:
        """Returns the digest of the evidence, if the case does not import or build."""
        description = self._executor.describe(cell, case)
        if description.facts is None:
            return description.evidence

        job = _freeze_job(cell, case)
        if known_failure := self._executor.stored_evidence(job):
            return known_failure
        answer = self._executor.perform(job)
        if not isinstance(answer.result, Frozen):
            return self._executor.remember(job, answer)

        self._keep(cell, case, answer.result, answer)
        return None

    def _keep(self, cell: Cell, case: CaseRecord, frozen: Frozen, answer: Answer) -> None:
        fixture = Fixture(**dataclasses.asdict(frozen.fixture), frozen_by=str(cell.environment), peak=answer.peak)
        if answer.was_killed_from_outside:  # its nudge is a guess, so it serves this run alone
            self.found.digests[case.name] = self._cache.put(fixture)
        elif frozen.is_measured or answer.was_cut_short:
            self.found.digests[case.name] = self._store(case, fixture, answer.was_cut_short)
        else:
            self._unmeasured.setdefault(case.name, []).append(fixture)

    def fall_back_on_unmeasured(self, case: CaseRecord, cells: Sequence[Cell]) -> None:
        if case.name in self.found.digests or case.name not in self._unmeasured:
            return
        try:
            self.found.digests[case.name] = self._store(case, self._unmeasured[case.name][0])
        except OSError as error:
            for cell in cells:
                self.found.failures[case.name, cell.id] = NotStored("fixture", error)


def _try_cell(executor: Executor, freezer: _Freezer, cell: Cell, cases: Sequence[CaseRecord]) -> None:
    try:
        slots = executor.workers.limiter(cell).slots
    except (NotRun, Unsupported):  # the cell's own arms report it
        return
    subject = cases[0].name if len(cases) == 1 else f"{len(cases)} cases"
    with executor.progress.doing(f"freezing {subject}"):
        in_parallel(functools.partial(freezer.try_in, cell), cases, slots)


def freeze(executor: Executor, cases: Sequence[CaseRecord], cells: Sequence[Cell], given: dict[str, str]) -> Fixtures:
    """`cells` are tried in order. `given` has the fixtures that the user named."""
    freezer = _Freezer(executor, given)
    wanted = [case for case in cases if not kinds.KINDS[case.kind].runs_as_written and case.name not in given]
    for case in wanted:
        freezer.take_stored(case)

    for cell in cells:
        missing = [case for case in wanted if freezer.is_worth_trying(case)]
        if not missing:
            break
        _try_cell(executor, freezer, cell, missing)
        if worker_key(cell) != worker_key(cells[0]):  # the first cell's arms come next, and need its worker
            executor.workers.release(cell)

    for case in wanted:
        freezer.fall_back_on_unmeasured(case, cells)
    return freezer.found
