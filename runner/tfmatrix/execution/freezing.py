"""Get each case's fixture: from the cache, or frozen in the first cell where the case works."""

import dataclasses
import functools
from collections.abc import Sequence
from dataclasses import dataclass, field

from tfmatrix import digests, disk
from tfmatrix.errors import NotRun, NotStored, Unsupported
from tfmatrix.execution import outside, reuse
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


def _freezing_cell(cell: Cell) -> Cell:
    """Only on TensorFlow can we see which ops a step uses, and the rule needs to know that."""
    return cell.on_tensorflow


class _Freezer:
    """A fixture on which the step ran serves every later run. One with a guessed nudge serves only its own cell."""

    def __init__(self, executor: Executor, given: dict[str, str]) -> None:
        self.found = Fixtures(dict(given))
        self._executor = executor
        self._cache = executor.cache
        self._cells = sorted(executor.matrix.cells, key=lambda cell: cell != executor.matrix.baseline)
        # By the case's name: the digests of the fixtures from cells in which its step failed. They are the last resort.
        self._unmeasured: dict[str, list[str]] = {}

    def _key(self, case: CaseRecord) -> str:
        return digests.of_data("fixture", SCHEME, case.digest, None, *self._executor.provided(case))

    def _key_in_cell(self, job: Job, was_cut_short: bool) -> str:
        config = self._executor.matrix.config
        limits = [config.timeout, config.memory] if was_cut_short else None
        key = self._executor.key_of(job, self._executor.work_of(job))
        return digests.of_data("unmeasured fixture", key, limits)

    def _stored(self, key: str) -> str | None:
        if self._executor.options.refreeze:
            return None
        return reuse.stored_fixture(self._cache, key, self._cells)

    def _store(self, key: str, fixture: Fixture) -> str:
        with disk.locked(self._cache.root / "fixtures.lock"):  # of two runs at once, both take the first one's
            if stored := self._stored(key):
                return stored
            digest = self._cache.put(fixture)
            self._cache.file_under(key, digest)
            return digest

    def take_stored(self, case: CaseRecord) -> None:
        if stored := self._stored(self._key(case)):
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
        cell = _freezing_cell(cell)
        description = self._executor.describe(cell, case)
        if description.facts is None:
            return description.evidence

        job = _freeze_job(cell, case)
        for was_cut_short in (True, False):
            stored = self._stored(self._key_in_cell(job, was_cut_short))
            if stored and not self._executor.options.fresh:
                self._take(case, stored, is_last_resort=not was_cut_short)
                return None

        work = self._executor.work_of(job)
        known_failure = self._executor.stored_evidence(job, work)
        if known_failure and not self._executor.options.refreeze:
            return known_failure
        answer = self._executor.perform(job)
        if not isinstance(answer.result, Frozen):
            return self._executor.remember(job, work, answer)

        # A step that a limit or a signal ended is not tried in further cells, where it might take as long again.
        has_raised = not (answer.result.is_measured or answer.was_cut_short or answer.was_killed_from_outside)
        self._take(case, self._keep(job, case, answer.result, answer), is_last_resort=has_raised)
        return None

    def _keep(self, job: Job, case: CaseRecord, frozen: Frozen, answer: Answer) -> str:
        """Store a new fixture, for later runs too if they would freeze the same. Returns its digest."""
        runtime = self._executor.environments.runtime(job.cell)
        fixture = Fixture(
            **dataclasses.asdict(frozen.fixture),
            frozen_by=str(job.cell.environment),
            peak=answer.peak,
            outside=outside.record(self._cache, answer.outside, runtime, self._cells),
        )

        why_untracked = outside.why_untracked(answer.outside, runtime)
        if why_untracked:
            self._executor.progress.say(f"{case.name} gets a new fixture: {why_untracked}.")
        if why_untracked or answer.was_killed_from_outside or frozen.may_end_otherwise:
            return self._cache.put(fixture)
        if frozen.is_measured and not answer.was_cut_short:
            return self._store(self._key(case), fixture)
        return self._store(self._key_in_cell(job, answer.was_cut_short), fixture)

    def _take(self, case: CaseRecord, digest: str, is_last_resort: bool) -> None:
        if is_last_resort:
            self._unmeasured.setdefault(case.name, []).append(digest)
        else:
            self.found.digests[case.name] = digest

    def fall_back_on_unmeasured(self, case: CaseRecord) -> None:
        if case.name in self._unmeasured:
            self.found.digests.setdefault(case.name, self._unmeasured[case.name][0])


def _try_cell(executor: Executor, freezer: _Freezer, cell: Cell, cases: Sequence[CaseRecord]) -> None:
    try:
        executor.workers.machine(cell)
    except (NotRun, Unsupported):  # the cell's own arms report it
        return
    subject = cases[0].name if len(cases) == 1 else f"{len(cases)} cases"
    with executor.progress.doing(f"freezing {subject}"):
        in_parallel(functools.partial(freezer.try_in, cell), cases, executor.workers.slots(cell))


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
        if worker_key(_freezing_cell(cell)) != worker_key(cells[0]):
            executor.workers.release(_freezing_cell(cell))

    for case in wanted:
        freezer.fall_back_on_unmeasured(case)
    return freezer.found
