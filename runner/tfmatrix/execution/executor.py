"""Run jobs in cells: the one door from plans to workers, for `run`, `explain` and `bisect` alike."""

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import Future
from typing import Any, TypeVar

from tfmatrix import digests
from tfmatrix.backends.placement import Placement
from tfmatrix.backends.runtime import Runtime
from tfmatrix.environments import locks
from tfmatrix.environments.context import BuildContext
from tfmatrix.environments.requirements import uses_legacy_keras
from tfmatrix.errors import NotRun, NotStored, Unsupported
from tfmatrix.execution import reuse
from tfmatrix.execution.connection import Connection, worker_digest
from tfmatrix.execution.limiter import HostLimiter
from tfmatrix.plan import support
from tfmatrix.plan.cases import Case
from tfmatrix.plan.cells import Cell
from tfmatrix.plan.matrix import Matrix
from tfmatrix.progress import Progress
from tfmatrix.store.cache import Cache
from tfmatrix.store.documents import CaseRecord, Evidence, Fixture
from tfmatrix.worker.shared.wire import Json

T = TypeVar("T")

INTERRUPTED = "the run was interrupted"
_USUAL_PEAK = 1 << 30
_PLAIN = {
    "PATH": "/usr/local/bin:/usr/bin:/bin",
    "LANG": "C.UTF-8",
    "PYTHONUTF8": "1",
    "PYTHONHASHSEED": "0",
    "PYTHONDONTWRITEBYTECODE": "1",
    "CUDA_VISIBLE_DEVICES": "-1",
    # glibc would hand each large tensor back to the kernel, and fault it in again on the next run.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(1 << 30),
}


def variables_for(cell: Cell) -> dict[str, str]:
    """A worker's whole environment. Nothing in it comes from the user's shell."""
    own = {"TF_USE_LEGACY_KERAS": "1"} if uses_legacy_keras(cell.environment) else {}
    if os.environ.get("TFMATRIX_START") == "spawn":
        own["TFMATRIX_START"] = "spawn"
    return {**_PLAIN, **own, **cell.settings.variables()}


def worker_key(cell: Cell) -> Hashable:
    """Equal for the cells that can share a worker."""
    return cell.environment, cell.host, tuple(sorted(variables_for(cell).items()))


class Executor:
    """Safe to call from many threads. Its methods raise NotRun or Unsupported for a cell that cannot work."""

    def __init__(self, matrix: Matrix, cache: Cache, progress: Progress, backend: str, jobs: int | None, fresh: bool):
        self.matrix, self.cache, self.progress, self.jobs, self.fresh = matrix, cache, progress, jobs, fresh
        self.build_context = BuildContext(matrix.folder, cache, progress)
        self.placement = Placement(matrix.config, backend, self.build_context)
        self.fixture = functools.lru_cache(64)(functools.partial(cache.get, Fixture))
        self.ran = self.reused = 0
        self.closed = False
        self._lock = threading.Lock()
        self._done: dict[Hashable, Future[Any]] = {}
        self._workers: dict[Hashable, Connection] = {}
        self._starting: dict[Hashable, threading.Lock] = {}
        self._machines: dict[Hashable, Json] = {}
        self._limiters: dict[str, HostLimiter] = {}
        self._peaks: dict[str, int] = {}

    def _once(self, key: Hashable, make: Callable[[], T]) -> T:
        """The result of the first call, or its exception."""
        with self._lock:
            first = key not in self._done
            future = self._done.setdefault(key, Future())
        if first:
            try:
                future.set_result(make())
            except OSError as error:
                future.set_exception(NotRun(f"a file could not be read or written: {error.strerror or error}"))
            except BaseException as error:
                future.set_exception(error)
        return future.result()

    def made(self, *key: Hashable) -> Any:
        """What `lock` or `runtime` has made under this key so far, or None."""
        future = self._done.get(key)
        return future.result() if future and future.done() and not future.exception() else None

    def lock(self, cell: Cell) -> locks.Lock:
        if reason := support.why_no_cell(cell):
            raise Unsupported(reason)
        wanted = cell.environment
        return self._once(("lock", wanted), lambda: locks.obtain(wanted, self.build_context))

    def runtime(self, cell: Cell) -> Runtime:
        lock = self.lock(cell)
        return self._once(("runtime", cell.environment, cell.host), lambda: self.placement.prepare(lock, cell.host))

    def record(self, case: Case) -> CaseRecord:
        """The case with its files on the shelf, so that an edit in the middle of a run changes nothing."""
        files = {
            place: self._once(path, functools.partial(self.cache.put_file, path)) for place, path in case.files.items()
        }
        asked = {
            key: getattr(case, key) for key in ("name", "kind", "entry", "import_path", "modes", "limit", "options")
        }
        return CaseRecord(**asked, files=files)

    def _worker(self, cell: Cell) -> Connection:
        key, runtime = worker_key(cell), self.runtime(cell)
        with self._starting.setdefault(key, threading.Lock()):
            if self.closed:
                raise NotRun(INTERRUPTED)
            if failure := self._done.get(("no worker", key)):  # or each arm would wait for a dead host in turn
                raise NotRun(failure.result())
            if key not in self._workers or self._workers[key].ended:
                self._start(key, cell, runtime)
            return self._workers[key]

    def _start(self, key: Hashable, cell: Cell, runtime: Runtime) -> None:
        if lost := self._workers.pop(key, None):
            lost.close()
        try:
            if lost and "TensorFlow did not start" in lost.ended:
                raise NotRun(lost.ended)
            worker = self._workers[key] = Connection(runtime.launch(variables_for(cell)), self.cache)
            machine = worker.greet()
            if machine["platform"] != cell.environment.platform:
                worker.close()
                raise NotRun(f"the cell's Python is for {machine['platform']}, not {cell.environment.platform}")
        except NotRun as failure:
            self._once(("no worker", key), failure.__str__)
            raise
        # The gate comes first: another thread looks for it as soon as the machine is known.
        self._limiters.setdefault(
            cell.host, HostLimiter(self.jobs or machine["cores"], int(0.8 * machine["free_memory"]))
        )
        self._machines[cell.environment, cell.host] = machine

    def known_machine(self, cell: Cell) -> Json | None:
        return self._machines.get((cell.environment, cell.host))

    def machine(self, cell: Cell) -> Json:
        """What the cell's worker says of its machine. Asking does not import TensorFlow."""
        if not self.known_machine(cell):
            self._worker(cell)
        return self._machines[cell.environment, cell.host]

    def slots(self, cell: Cell) -> int:
        self.machine(cell)
        return self._limiters[cell.host].slots

    def limits(self, cell: Cell) -> dict[str, float]:
        config = self.matrix.config
        return {"timeout": config.timeout, "memory": config.memory or int(0.9 * self.machine(cell)["memory"])}

    def request(
        self, cell: Cell, task: str, case: CaseRecord | None = None, fixture: str | None = None, **more: Any
    ) -> Json:
        request = {"task": task, "settings": dict(cell.settings), **more}
        if case:
            about = {"kind": case.kind, "entry": case.entry, "digest": case.digest, **case.options}
            request |= {"case": about, "files": case.files, "import_path": case.import_path}
        return request | ({"fixture": fixture} if fixture else {})

    def key(self, cell: Cell, request: Json) -> str:
        runtime, worker = self.runtime(cell), digests.of_data(worker_digest(), variables_for(cell))
        return reuse.evidence_key(
            request, self.lock(cell).digest, runtime.backend, runtime.identity, self.machine(cell), worker
        )

    def perform(self, cell: Cell, request: Json) -> Json:
        """Run a job now, and return the worker's answer."""
        blobs, limits = {*request.get("files", {}).values(), *request.get("blobs", ())}, self.limits(cell)
        case = request.get("case", {})
        peak = self._peaks.get(case.get("digest", ""), 0)
        if "fixture" in request:
            fixture = self.fixture(request["fixture"])
            blobs, peak = blobs | fixture.blobs(), max(peak, fixture.peak)
            request = {**request, "fixture": fixture.model_dump()}
        words = f"{case.get('entry', 'probe')} {request.get('mode', request['task'])} on {cell.environment.tensorflow}"
        with self._limiters[cell.host].entered(peak or _USUAL_PEAK), self.progress.doing(words, slow=False):
            answer = self._worker(cell).perform({**request, **limits}, blobs)
        if answer["status"] == "not-run":
            raise NotRun(answer["detail"])
        self._peaks[case.get("digest", "")] = max(peak, answer["peak"])
        return answer

    def remember(self, key: str, request: Json, answer: Json) -> str:
        start = self.fixture(request["fixture"]).start if "fixture" in request else ""
        digest = self.cache.put(Evidence(**answer, start=start, code=request.get("case", {}).get("digest", "")))
        if not answer.get("transient"):
            self.cache.file_under(key, digest)
        return digest

    def evidence(self, cell: Cell, request: Json) -> str:
        """The digest of a job's evidence: stored, or else from running it."""
        key, is_arm = self.key(cell, request), request["task"] not in ("probe", "reference")
        stored = (
            None
            if self.fresh and request["task"] != "probe"
            else reuse.stored_evidence(self.cache, key, self.limits(cell))
        )
        try:
            digest = stored or self.remember(key, request, self.perform(cell, request))
        except OSError as error:
            raise NotStored("evidence", error) from None
        with self._lock:
            self.reused += is_arm and bool(stored)
            self.ran += is_arm and not stored
        return digest

    def release(self, cell: Cell) -> None:
        """End the cell's worker, to free its memory. A later job starts another."""
        if worker := self._workers.get(worker_key(cell)):
            worker.close()

    def close(self) -> None:
        self.closed = True
        self.build_context.children.stop_all()
        for key, starting in list(self._starting.items()):
            waited = starting.acquire(
                timeout=3
            )  # a container that is being made must be known before it can be removed
            if worker := self._workers.get(key):
                worker.close(INTERRUPTED)
            if waited:
                starting.release()


@contextlib.contextmanager
def open_executor(matrix: Matrix, backend: str, jobs: int | None = None, fresh: bool = False) -> Iterator[Executor]:
    cache = Cache()
    with cache.in_use(), Progress() as progress:
        executor = Executor(matrix, cache, progress, backend, jobs, fresh)
        try:
            yield executor
        finally:
            executor.close()
