"""Run jobs in cells, or find their evidence in the cache. Every command reaches its workers through this."""

import contextlib
import dataclasses
import functools
import threading
from collections.abc import Hashable, Iterator
from dataclasses import dataclass

from tfmatrix import digests
from tfmatrix.backends.table import AUTO
from tfmatrix.environments.context import BuildContext
from tfmatrix.errors import NotRun, NotStored
from tfmatrix.execution import jobs, outside, passed_variables, provisions, reuse
from tfmatrix.execution.connection import Connection
from tfmatrix.execution.consent import Consent
from tfmatrix.execution.downloads import Downloader
from tfmatrix.execution.environment_pool import EnvironmentPool
from tfmatrix.execution.jobs import Job
from tfmatrix.execution.threads import MadeOnce
from tfmatrix.execution.worker_pool import WorkerPool, variables_for, worker_key
from tfmatrix.plan import kinds
from tfmatrix.plan.cases import Case
from tfmatrix.plan.cells import Cell
from tfmatrix.plan.matrix import Matrix
from tfmatrix.progress import Progress
from tfmatrix.shipped import worker_code
from tfmatrix.store.cache import Cache
from tfmatrix.store.documents import CaseRecord, Evidence, Fixture
from tfmatrix.worker.shared import wire
from tfmatrix.worker.shared.messages import (
    Answer,
    CaseFacts,
    Cause,
    Describe,
    Failure,
    Limits,
    Machine,
    Probe,
    Request,
    Shelter,
)

_USUAL_PEAK = 1 << 30  # bytes, for a case that has not run yet
_SHARE_OF_MEMORY = 0.9  # that one arm may take, unless the matrix says
# A cluster has hundreds of threads. If all used files at once, those that hand out jobs would queue behind them.
_THREADS_AT_CACHE = 2


@functools.cache
def _worker_digest() -> str:
    return digests.of_bytes(worker_code())


@dataclass(frozen=True)
class ExecutionOptions:
    backend: str = AUTO
    jobs: int | None = None  # arms at once on a host; by default, by its cores and memory
    fresh: bool = False  # whether to run again what the cache has
    refreeze: bool = False  # whether to make new fixtures in the place of the cache's
    env: tuple[str, ...] = ()  # the names of shell variables to pass on, besides the matrix's `pass_env`
    unprotected: bool = False  # whether a script may run where its writes cannot be contained


@dataclass(frozen=True)
class Description:
    """What came of importing a case in a cell."""

    evidence: str  # its digest
    facts: CaseFacts | None  # None if the import failed


def _name_of_case(job: Job) -> str:
    return job.case.name if job.case else ""


class Executor:
    """Safe to call from many threads. Its methods raise NotRun or Unsupported for a cell that cannot work."""

    def __init__(self, matrix: Matrix, cache: Cache, progress: Progress, options: ExecutionOptions) -> None:
        self.matrix = matrix
        self.cache = cache
        self.progress = progress
        context = BuildContext(matrix.folder, cache, progress, lock_folder=matrix.lock_folder)
        self.environments = EnvironmentPool(matrix.config, options.backend, context)
        self.environments.placement.withdraw_leftovers()
        self._variables = passed_variables.read([*matrix.config.pass_env, *options.env])
        self._folders: dict[str, provisions.PackedFolder] = {}  # by the case's name
        for case in matrix.cases:
            if case.surroundings:
                self._folders[case.name] = provisions.pack(case.surroundings, self._variables, cache)
        in_place = provisions.paths_in_place(self._folders.values())
        self.workers = WorkerPool(self.environments, cache, options.jobs, in_place)
        self.fixture = functools.lru_cache(64)(functools.partial(cache.get, Fixture))
        # The counts of arms.
        self.ran = 0
        self.reused = 0

        # Their streams are slow, and only the words on a failing row need full tensors.
        self.takes_few_tensors_from_clusters = False

        self.options = options
        self._counting = threading.Lock()
        self._at_cache = threading.Semaphore(_THREADS_AT_CACHE)
        self._files: MadeOnce[str] = MadeOnce()
        self._consent = Consent(options.unprotected, progress)
        self._downloader = Downloader(cache, progress, options.fresh)
        self._turns: dict[Hashable, threading.Lock] = {}  # by worker_key
        self._descriptions: MadeOnce[Description] = MadeOnce()
        self._peaks: dict[str, int] = {}  # the most memory that a job has taken, by its case's digest

    def record(self, case: Case) -> CaseRecord:
        """Put the case's files in the cache, so that an edit in the middle of a run changes nothing."""
        files = {}
        for place, path in case.files.items():
            if place == case.entry and case.source:
                files[place] = self.cache.put_blob(case.source.encode())
            else:
                files[place] = self._files.get(path, functools.partial(self.cache.put_file, path))
        return CaseRecord(
            name=case.name,
            kind=case.kind,
            entry=case.entry,
            files=files,
            import_path=list(case.import_path),
            modes=list(case.modes),
            limit=case.limit,
            options=case.options,
        )

    def provided(self, case: CaseRecord | None) -> list[str]:
        """List digests of what a case gets beyond its own files, for the keys of the cache."""
        found = []
        if case and case.name in self._folders:
            found.append(self._folders[case.name].state)
        if case and self._variables:
            found.append(digests.of_data(self._variables))
        return found

    def describe(self, cell: Cell, case: CaseRecord) -> Description:
        """Have the cell import the case. Each cell does, since what a case defines may depend on the version."""
        return self._descriptions.get((cell, case.name), functools.partial(self._import, cell, case))

    def _import(self, cell: Cell, case: CaseRecord) -> Description:
        digest = self.evidence(Job(cell, Describe(), case))
        evidence = self.cache.get(Evidence, digest)
        if evidence.facts or evidence.limit:
            return Description(digest, evidence.facts)

        # A case with `WRAP = False` may call a tf.function as it is imported, and that may work in eager mode alone.
        digest = self.evidence(Job(cell, Describe(functions_eagerly=True), case))
        return Description(digest, self.cache.get(Evidence, digest).facts)

    def known_description(self, cell: Cell, case: CaseRecord) -> Description | None:
        return self._descriptions.if_made((cell, case.name))

    def evidence(self, job: Job) -> str:
        """Return the digest of a job's evidence: from the cache, or else from running it."""
        work = self.work_of(job)
        digest = self.stored_evidence(job, work)
        was_stored = digest is not None
        if digest is None:
            try:
                digest = self.remember(job, work, self.perform(job))
            except OSError as error:
                raise NotStored("evidence", error) from None

        if self.provided(job.case):
            self.cache.file_under(self._key_of_provisions(job.case, digest), digest)

        if job.task.is_arm:
            with self._counting:
                if was_stored:
                    self.reused += 1
                else:
                    self.ran += 1
        return digest

    def _key_of_provisions(self, case: CaseRecord | None, evidence: str) -> str:
        """What a case was given may be secret, so only the cache knows which evidence came of it."""
        return digests.of_data(evidence, *self.provided(case))

    def still_holds(self, case: CaseRecord, evidence: Evidence, fixture: Fixture | None) -> bool:
        """Say whether all that an earlier arm took from beyond its case's files is as it was."""
        key = self._key_of_provisions(case, digests.of_bytes(evidence.encode()))
        if self.provided(case) and not self.cache.index_path(key).exists():
            return False
        if fixture and not outside.has_same_paths(self.cache, fixture.outside):
            return False
        return outside.has_same_paths(self.cache, evidence.outside)

    def stored_evidence(self, job: Job, work: str) -> str | None:
        machines = self.workers.machines_to_reuse(job.cell, _name_of_case(job))
        if self.options.fresh and not isinstance(job.task, Probe):
            return None

        needs_full_tensors = self._wanted_tensors(job) is None
        for machine in machines:
            key = self.key_of(job, work, machine)
            with self._at_cache:
                digest = reuse.stored_evidence(self.cache, key, self._limits(machine), needs_full_tensors)
            if digest:
                self.workers.note_use(job.cell, _name_of_case(job), machine)
                return digest
        return None

    def _wanted_tensors(self, job: Job) -> list[str] | None:
        """None stands for all."""
        if self.takes_few_tensors_from_clusters and self.workers.is_in_cluster(job.cell):
            return list(job.wanted_tensors)
        return None

    def perform(self, job: Job) -> Answer:
        """Run a job now, as soon as its host has room for it."""
        request = self._request(job)
        blobs = set(job.task.blobs())
        peak = 0
        if job.case:
            blobs.update(job.case.files.values())
            peak = self._peaks.get(job.case.digest, 0)
        if fixture := self._fixture_of(job):
            blobs.update(fixture.blobs())
            peak = max(peak, fixture.peak)

        def deed(connection: Connection, machine: Machine) -> Answer:
            with self.progress.doing(str(job), slow=False):
                return self._hand_over(job, request, blobs, connection, machine)

        with self._turn(job.cell):
            answer = self.workers.perform(job.cell, _name_of_case(job), peak or _USUAL_PEAK, deed)
        if answer.machine:
            self.workers.note_use(job.cell, _name_of_case(job), answer.machine)

        if isinstance(answer.result, Failure) and answer.result.status == "not-run":
            raise NotRun(answer.result.detail)
        if job.case and not isinstance(job.task, Describe):  # an import says little of what a step will take
            self._peaks[job.case.digest] = max(peak, answer.peak)
        return answer

    def _turn(self, cell: Cell) -> contextlib.AbstractContextManager[object]:
        """The jobs of a container share its absolute paths, so where scripts write to those, one runs at a time."""
        if self._folders and self.environments.runtime(cell).is_container and not self.workers.is_in_cluster(cell):
            return self._turns.setdefault(worker_key(cell), threading.Lock())
        return contextlib.nullcontext()

    def _hand_over(
        self, job: Job, request: Request, blobs: set[str], connection: Connection, machine: Machine
    ) -> Answer:
        """Have the worker do a job, with what its case gets beyond its own files."""
        folder = self._folders.get(job.case.name) if job.case else None
        if job.case:
            request = dataclasses.replace(request, variables=self._variables)
        if folder:
            is_container = self.environments.runtime(job.cell).is_container
            shelter = Shelter(folder.layout, is_container, may_be_unprotected=self._consent.holds_for(job.cell))
            request = dataclasses.replace(request, shelter=shelter)
            blobs = blobs | folder.blobs

        limits = self._limits(machine)
        answer = connection.perform(request, limits, blobs, self._downloader.fetch, self._wanted_tensors(job))

        needs_consent = isinstance(answer.result, Failure) and answer.result.cause is Cause.UNPROTECTED
        if needs_consent and job.case and folder:
            self._consent.obtain(job.cell, job.case.entry, folder.exposed())
            return self._hand_over(job, request, blobs, connection, machine)
        return passed_variables.without_values(answer, self._variables)

    def remember(self, job: Job, work: str, answer: Answer) -> str:
        """Store an answer as evidence, for later runs too if it would be the same in them. Returns its digest."""
        runtime = self.environments.runtime(job.cell)
        why_untracked = outside.why_untracked(answer.outside, runtime)
        if why_untracked:
            answer = dataclasses.replace(answer, notes=[*answer.notes, why_untracked])

        evidence = jobs.evidence_from(answer, job.case, self._facts_for(job), self._fixture_of(job))
        key = self.key_of(job, work, answer.machine)
        with self._at_cache:
            used = outside.record(self.cache, answer.outside, runtime)
            digest = self.cache.put(evidence.model_copy(update={"outside": used}))
            if answer.may_end_otherwise or why_untracked:
                self.cache.index_path(key).unlink(missing_ok=True)  # what `--fresh` has just contradicted
            else:
                self.cache.file_under(key, digest)
        return digest

    def _facts_for(self, job: Job) -> CaseFacts | None:
        if job.case is None or isinstance(job.task, Describe) or kinds.KINDS[job.case.kind].runs_as_written:
            return None
        return self.describe(job.cell.without_converter, job.case).facts

    def _fixture_of(self, job: Job) -> Fixture | None:
        if job.fixture is None:
            return None
        return self.fixture(job.fixture)

    def _request(self, job: Job) -> Request:
        return jobs.request_for(job, self._facts_for(job), self._fixture_of(job))

    def _limits(self, machine: Machine) -> Limits:
        config = self.matrix.config
        memory = config.memory or int(_SHARE_OF_MEMORY * machine.memory)
        return Limits(config.timeout, memory)

    def work_of(self, job: Job) -> str:
        """Digest all that could change a job's result, but for its machine, its limits and what it reads outside."""
        runtime = self.environments.runtime(job.cell)
        # The fixture's digest stands for its content, which may name thousands of variables.
        request = jobs.request_for(job, self._facts_for(job), fixture=None)
        return reuse.work_key(
            request=wire.to_plain(request),
            fixture=job.fixture,
            lock=self.environments.lock(job.cell).digest,
            backend=runtime.backend,
            runtime=runtime.identity,
            worker=digests.of_data(_worker_digest(), variables_for(job.cell), *self.provided(job.case)),
        )

    def key_of(self, job: Job, work: str, machine: Machine | None = None) -> str:
        """Give the key of a job's evidence. The machine is by default the first that its cell had."""
        machine = machine or self.workers.machine(job.cell)
        return reuse.evidence_key(work, machine, self.workers.is_in_cluster(job.cell))

    def close(self) -> None:
        self.workers.is_closed = True  # first, so that a stopped build reads as an interruption
        self._downloader.is_closed = True
        self.progress.stop_asking()
        self.environments.close()
        self.workers.close()


@contextlib.contextmanager
def open_executor(matrix: Matrix, options: ExecutionOptions, progress: Progress) -> Iterator[Executor]:
    """An executor whose workers, builds and scratch space all end with the block."""
    cache = Cache()
    with cache.in_use():
        executor = Executor(matrix, cache, progress, options)
        try:
            yield executor
        finally:
            executor.close()
