"""The workers of one run: which cells share one, starting them, and ending them."""

import os
import threading
from collections.abc import Hashable, Sequence

from tfmatrix.backends.runtime import Channel, Runtime
from tfmatrix.environments.requirements import uses_legacy_keras
from tfmatrix.errors import NotRun
from tfmatrix.execution.connection import Connection
from tfmatrix.execution.environment_pool import EnvironmentPool
from tfmatrix.execution.limiter import HostLimiter
from tfmatrix.plan.axes import KERAS_BACKEND
from tfmatrix.plan.cells import Cell
from tfmatrix.store.content import ContentStore
from tfmatrix.worker.shared.messages import Cause, Machine

INTERRUPTED = "the run was interrupted"

_SHARE_OF_FREE_MEMORY = 0.8  # that the arms on one host may take together
_SECONDS_FOR_A_START = 3
_USUAL_VARIABLES = {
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
    variables = dict(_USUAL_VARIABLES)
    if uses_legacy_keras(cell.environment):
        variables["TF_USE_LEGACY_KERAS"] = "1"
    if os.environ.get("TFMATRIX_START") == "spawn":
        variables["TFMATRIX_START"] = "spawn"
    variables |= KERAS_BACKEND.variables(cell.environment.keras_backend)
    return variables | cell.settings.variables()


def worker_key(cell: Cell) -> Hashable:
    """A value that is equal for the cells that can share a worker."""
    return cell.environment, cell.host, frozenset(variables_for(cell).items())


class WorkerPool:
    """Safe to call from many threads. Its methods raise NotRun or Unsupported for a cell that cannot work."""

    def __init__(
        self, environments: EnvironmentPool, store: ContentStore, jobs: int | None, in_place: Sequence[str] = ()
    ) -> None:
        """`in_place` has the paths of this machine that cases read where they are."""
        self.jobs = jobs  # arms at once on a host, if the user said
        self.is_closed = False

        self._environments = environments
        self._store = store
        self._in_place = in_place
        # These three are by worker_key.
        self._connections: dict[Hashable, Connection] = {}
        self._starting: dict[Hashable, threading.Lock] = {}
        self._why_no_worker: dict[Hashable, str] = {}
        self._machines: dict[Hashable, Machine] = {}  # by environment and host
        self._limiters: dict[str, HostLimiter] = {}  # by host

    def connection(self, cell: Cell) -> Connection:
        """Return the cell's worker. One that has ended is replaced, unless another would end in the same way."""
        runtime = self._environments.runtime(cell)
        key = worker_key(cell)
        with self._starting.setdefault(key, threading.Lock()):
            if self.is_closed:
                raise NotRun(INTERRUPTED)
            if key in self._why_no_worker:  # or each arm would wait for a dead host in turn
                raise NotRun(self._why_no_worker[key])

            connection = self._connections.get(key)
            if connection and not connection.end_reason:
                return connection
            try:
                self._retire(key)
                return self._start(key, cell, runtime)
            except NotRun as failure:
                self._why_no_worker[key] = str(failure)
                raise

    def _retire(self, key: Hashable) -> None:
        ended = self._connections.pop(key, None)
        if ended is None:
            return
        ended.close()
        if ended.end_cause is Cause.NO_TENSORFLOW:
            raise NotRun(ended.end_reason)

    def _launch(self, cell: Cell, runtime: Runtime) -> Channel:
        if runtime.launch_with_data and self._in_place:
            return runtime.launch_with_data(variables_for(cell), self._in_place)
        return runtime.launch(variables_for(cell))

    def _start(self, key: Hashable, cell: Cell, runtime: Runtime) -> Connection:
        connection = Connection(self._launch(cell, runtime), self._store)
        self._connections[key] = connection  # before the greeting, so that close() can end it
        machine = connection.greet()
        if machine.platform != cell.environment.platform:
            connection.close()
            raise NotRun(f"the cell's Python is for {machine.platform}, not {cell.environment.platform}")

        # The limiter comes first: another thread looks for it as soon as the machine is known.
        limiter = HostLimiter(self.jobs or machine.cores, int(_SHARE_OF_FREE_MEMORY * machine.free_memory))
        self._limiters.setdefault(cell.host, limiter)
        self._machines[cell.environment, cell.host] = machine
        return connection

    def known_machine(self, cell: Cell) -> Machine | None:
        return self._machines.get((cell.environment, cell.host))

    def machine(self, cell: Cell) -> Machine:
        """Return what the cell's worker says of its machine. Asking does not import TensorFlow."""
        if not self.known_machine(cell):
            self.connection(cell)
        return self._machines[cell.environment, cell.host]

    def limiter(self, cell: Cell) -> HostLimiter:
        self.machine(cell)
        return self._limiters[cell.host]

    def release(self, cell: Cell) -> None:
        """End the cell's worker, to free its memory. A later job starts another."""
        if connection := self._connections.get(worker_key(cell)):
            connection.close()

    def close(self) -> None:
        self.is_closed = True
        for key, starting in list(self._starting.items()):
            # A container that is being made must be known before it can be removed.
            has_started = starting.acquire(timeout=_SECONDS_FOR_A_START)
            if connection := self._connections.get(key):
                connection.close(INTERRUPTED)
            if has_started:
                starting.release()
