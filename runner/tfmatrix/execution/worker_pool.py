"""The workers of one run: which cells share one, starting them, and ending them."""

import dataclasses
import functools
import os
import threading
from collections.abc import Hashable, Sequence

from tfmatrix.backends.runtime import Channel, Runtime
from tfmatrix.environments.requirements import uses_legacy_keras
from tfmatrix.errors import NotRun
from tfmatrix.execution import cluster_jobs
from tfmatrix.execution.cluster_jobs import Deed
from tfmatrix.execution.connection import Connection
from tfmatrix.execution.environment_pool import EnvironmentPool
from tfmatrix.execution.fleet import Fleet, Need
from tfmatrix.execution.limiter import HostLimiter
from tfmatrix.execution.threads import MadeOnce
from tfmatrix.plan.axes import KERAS_BACKEND
from tfmatrix.plan.cells import Cell
from tfmatrix.store.content import ContentStore
from tfmatrix.worker.shared.messages import Answer, Cause, Machine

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


def _greet(connection: Connection, cell: Cell) -> Machine:
    machine = connection.greet()
    if machine.platform != cell.environment.platform:
        connection.close()
        raise NotRun(f"the cell's Python is for {machine.platform}, not {cell.environment.platform}")
    return machine


def _add_if_new(machines: list[Machine], machine: Machine) -> None:
    if machine not in machines:
        machines.append(machine)


class WorkerPool:
    """Safe to call from many threads. Its methods raise NotRun or Unsupported for a cell that cannot work."""

    def __init__(
        self, environments: EnvironmentPool, store: ContentStore, jobs: int | None, in_place: Sequence[str] = ()
    ) -> None:
        """`in_place` has the paths of this machine that cases read where they are."""
        self.jobs = jobs  # arms at once on a host, if the user said
        self.is_closed = False

        self._environments = environments
        self._progress = environments.context.progress
        self._store = store
        self._in_place = in_place
        # These three are by worker_key.
        self._connections: dict[Hashable, Connection] = {}
        self._starting: dict[Hashable, threading.Lock] = {}
        self._why_no_worker: dict[Hashable, str] = {}
        self._machines: dict[Hashable, Machine] = {}  # by environment and host
        self._limiters: dict[str, HostLimiter] = {}  # by host
        self._fleets: dict[str, Fleet] = {}  # likewise
        self._making_fleet = threading.Lock()
        # Where a scheduler places the workers: each distinct machine that an environment, and that a cell, has had.
        self._first_starts: MadeOnce[Machine] = MadeOnce()
        self._nodes_seen: dict[Hashable, list[Machine]] = {}
        self._nodes_used: dict[Cell, list[Machine]] = {}

    def perform(self, cell: Cell, case: str, peak: int, deed: Deed) -> Answer:
        """Do a job on one of the cell's workers, as soon as there is room. `peak` is the memory that it may take."""
        if self.is_in_cluster(cell):
            return cluster_jobs.perform(self._fleet(cell), self._need(cell), case, deed, self._progress)

        machine = self.machine(cell)
        with self._limiters[cell.host].entered(peak):
            return deed(self.connection(cell), machine)

    # ---- Hosts with a scheduler

    def is_in_cluster(self, cell: Cell) -> bool:
        return self._environments.placement.has_scheduler(cell.host)

    def most_in_clusters(self) -> int:
        return sum(fleet.most_workers for fleet in self._fleets.values())

    def _fleet(self, cell: Cell) -> Fleet:
        self._environments.runtime(cell)  # which raises if the host cannot be used
        with self._making_fleet:
            if self.is_closed:
                raise NotRun(INTERRUPTED)
            if cell.host not in self._fleets:
                cluster = self._environments.placement.cluster(cell.host)
                self._fleets[cell.host] = Fleet(cell.host, cluster, self.slots(cell), self._progress)
            return self._fleets[cell.host]

    def _need(self, cell: Cell) -> Need:
        runtime = self._environments.runtime(cell)

        def connect() -> Connection:
            return Connection(self._launch(cell, runtime), self._store)

        def greet(connection: Connection) -> Machine:
            machine = dataclasses.replace(_greet(connection, cell), free_memory=0)  # so that like nodes are equal
            _add_if_new(self._nodes_seen.setdefault((cell.environment, cell.host), []), machine)
            return machine

        return Need(worker_key(cell), connect, greet)

    def _first_node(self, cell: Cell) -> Machine:
        with self._fleet(cell).worker_for(self._need(cell), case="") as worker:
            assert worker.machine
            self._machines[cell.environment, cell.host] = worker.machine
            return worker.machine

    def machines_to_reuse(self, cell: Cell, case: str) -> list[Machine]:
        """List the machines whose stored evidence may stand for a job: those that this run has met, the best first."""
        first = self.machine(cell)
        if not self.is_in_cluster(cell):
            return [first]
        cpu_of_case = self._fleet(cell).cpu_of(case)
        return sorted(self._nodes_seen[cell.environment, cell.host], key=lambda node: node.kind_of_cpu != cpu_of_case)

    def note_use(self, cell: Cell, case: str, machine: Machine) -> None:
        """Learn on which machine a job of a cell has run, in this run or in the one whose evidence it takes."""
        if self.is_in_cluster(cell):
            self._fleet(cell).keep_case_on(case, machine)
            _add_if_new(self._nodes_used.setdefault(cell.without_converter, []), machine)

    def nodes_used(self, cell: Cell) -> list[Machine]:
        return self._nodes_used.get(cell, [])

    # ---- Hosts that are one machine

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
        machine = _greet(connection, cell)

        # The limiter comes first: another thread looks for it as soon as the machine is known.
        limiter = HostLimiter(self.jobs or machine.cores, int(_SHARE_OF_FREE_MEMORY * machine.free_memory))
        self._limiters.setdefault(cell.host, limiter)
        self._machines[cell.environment, cell.host] = machine
        return connection

    # ---- Any host

    def known_machine(self, cell: Cell) -> Machine | None:
        return next(iter(self.nodes_used(cell)), None) or self._machines.get((cell.environment, cell.host))

    def machine(self, cell: Cell) -> Machine:
        """Return what the cell's first worker says of its machine. Asking does not import TensorFlow."""
        place = (cell.environment, cell.host)
        if place not in self._machines and self.is_in_cluster(cell):
            return self._first_starts.get(place, functools.partial(self._first_node, cell))
        if place not in self._machines:
            self.connection(cell)
        return self._machines[place]

    def slots(self, cell: Cell) -> int:
        """Count the jobs that the cell's host can run at once."""
        if self.is_in_cluster(cell):
            most = self._environments.placement.config.hosts[cell.host].most_workers
            return min(most, self.jobs or most)
        self.machine(cell)
        return self._limiters[cell.host].slots

    def release(self, cell: Cell) -> None:
        """End the cell's worker, to free its memory. A later job starts another."""
        if fleet := self._fleets.get(cell.host):
            fleet.release(worker_key(cell))
        if connection := self._connections.get(worker_key(cell)):
            connection.close()

    def close(self) -> None:
        with self._making_fleet:
            self.is_closed = True
        for fleet in self._fleets.values():
            fleet.close(INTERRUPTED)

        for key, starting in list(self._starting.items()):
            # A container that is being made must be known before it can be removed.
            has_started = starting.acquire(timeout=_SECONDS_FOR_A_START)
            if connection := self._connections.get(key):
                connection.close(INTERRUPTED)
            if has_started:
                starting.release()
