"""The workers that a scheduler gives one host: ask for them, hand each a job when it is free, and release them.

A worker runs one job at a time, and only those of the cells that can share it. A node is not a host: each worker may
get another CPU. So the jobs of one case wait for the kind of CPU that its first job had, while there is such a worker.
"""

import contextlib
import threading
import time
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field

from tfmatrix.backends.runtime import Cluster, Ending
from tfmatrix.errors import NotRun
from tfmatrix.execution.connection import Connection
from tfmatrix.progress import Progress
from tfmatrix.worker.shared.messages import Cause, Machine

_IDLE_SECONDS = 2.0  # after which a worker with nothing to do is released
_IDLE_SECONDS_IN_WANTED_PLACE = 0.5  # likewise, while jobs wait for a worker of another kind
_SECONDS_BETWEEN_ROUNDS = 0.25
_SECONDS_BETWEEN_QUESTIONS = 3.0  # to the scheduler, about why a worker waits
_MOST_LOST_STARTS = 3


@dataclass(frozen=True)
class Need:
    """The kind of worker that a job needs."""

    key: Hashable  # equal for the cells that can share a worker
    connect: Callable[[], Connection]  # asks the scheduler for one, and does not wait
    greet: Callable[[Connection], Machine]  # waits until it runs; raises NotRun


@dataclass(eq=False)
class Worker:
    key: Hashable
    connection: Connection | None = None
    machine: Machine | None = None  # once it has started
    last_case: str = ""  # whose fixture it has
    needed_at: float = field(default_factory=time.monotonic)  # when it last had a job, or one waited for it


@dataclass(eq=False)
class _Wish:
    case: str
    granted: "Future[Worker]" = field(default_factory=Future)


@dataclass(eq=False)
class _Line:
    """The workers of one kind, and the jobs that wait for them."""

    need: Need
    wishes: list[_Wish] = field(default_factory=list)
    starting: list[Worker] = field(default_factory=list)
    idle: list[Worker] = field(default_factory=list)
    busy: set[Worker] = field(default_factory=set)
    lost_starts: int = 0
    why_no_more: str = ""  # why no further worker is asked for

    @property
    def size(self) -> int:
        return len(self.starting) + len(self.idle) + len(self.busy)

    @property
    def wants_another(self) -> bool:
        return len(self.wishes) > len(self.starting) + len(self.idle) and not self.why_no_more


class Fleet:
    """Safe to call from many threads."""

    def __init__(self, host: str, cluster: Cluster, most_workers: int, progress: Progress) -> None:
        self.host = host
        self.cluster = cluster
        self.most_workers = most_workers

        self._progress = progress
        self._lock = threading.RLock()
        self._lines: dict[Hashable, _Line] = {}
        self._cpus_of_cases: dict[str, Hashable] = {}
        self._count = 0  # of the workers that the scheduler may still hold for us
        self._endings: list[threading.Thread] = []
        self._why_closed = ""
        self._is_closed = threading.Event()

        threading.Thread(target=self._release_in_rounds, daemon=True).start()
        threading.Thread(target=self._tell_why_workers_wait, daemon=True).start()

    # ---- For the jobs

    @contextlib.contextmanager
    def worker_for(self, need: Need, case: str) -> Iterator[Worker]:
        """Wait for a free worker, and have it for the length of the block."""
        wish = _Wish(case)
        with self._lock:
            if self._why_closed:
                raise NotRun(self._why_closed)
            line = self._lines.setdefault(need.key, _Line(need))
            line.wishes.append(wish)
            self._serve(line)

        worker = wish.granted.result()
        try:
            yield worker
        finally:
            with self._lock:
                if worker in line.busy:
                    line.busy.remove(worker)
                    self._make_idle(worker, line)

    def cpu_of(self, case: str) -> Hashable | None:
        return self._cpus_of_cases.get(case)

    def keep_case_on(self, case: str, machine: Machine) -> None:
        if case:
            self._cpus_of_cases.setdefault(case, machine.kind_of_cpu)

    def release(self, key: Hashable) -> None:
        """Give up the workers of one kind that have nothing to do, without waiting to see if more work comes."""
        with self._lock:
            line = self._lines.get(key)
            if line and not line.wishes:
                self._end_unneeded(line, before=time.monotonic())

    def close(self, reason: str) -> None:
        """Withdraw every worker, and wait until that is done."""
        with self._lock:
            if self._why_closed:
                return
            self._why_closed = reason
            self._is_closed.set()
            for line in self._lines.values():
                self._refuse_wishes(line, reason)
                for worker in [*line.starting, *line.idle, *line.busy]:
                    self._end(worker, line)

        for ending in list(self._endings):
            ending.join()
        try:
            self.cluster.withdraw_all()
        except NotRun as failure:
            if self._lines:
                self._progress.say(f"{self.host} may still have {self.cluster.noun}s of this run: {failure}")

    # ---- Matching. All of these are called with the lock held.

    def _make_idle(self, worker: Worker, line: _Line) -> None:
        worker.needed_at = time.monotonic()
        line.idle.append(worker)
        self._serve(line)

    def _serve(self, line: _Line) -> None:
        for worker in list(line.idle):
            assert worker.connection and worker.machine
            if worker.connection.end_cause is Cause.NO_TENSORFLOW:  # nor would it start in another
                line.why_no_more = worker.connection.end_reason
            if worker.connection.end_reason:
                self._end(worker, line)
            elif wish := self._wish_for(worker, line):
                line.wishes.remove(wish)
                line.idle.remove(worker)
                line.busy.add(worker)
                worker.last_case = wish.case or worker.last_case
                self.keep_case_on(wish.case, worker.machine)
                wish.granted.set_result(worker)

        if line.why_no_more and not line.size:
            self._refuse_wishes(line, line.why_no_more)
        self._ask_for_workers()

    def _wish_for(self, worker: Worker, line: _Line) -> _Wish | None:
        """Prefer the case whose fixture the worker has, and then the job that has waited longest."""
        assert worker.machine
        own_cpu = worker.machine.kind_of_cpu
        same_case = [wish for wish in line.wishes if wish.case == worker.last_case]
        for wish in (*same_case, *line.wishes):
            wanted = self._cpus_of_cases.get(wish.case, own_cpu)
            if wanted == own_cpu or not self._has_cpu(line, wanted):
                return wish
        return None

    def _has_cpu(self, line: _Line, kind: Hashable) -> bool:
        return any(worker.machine and worker.machine.kind_of_cpu == kind for worker in (*line.idle, *line.busy))

    def _refuse_wishes(self, line: _Line, reason: str) -> None:
        for wish in line.wishes:
            wish.granted.set_exception(NotRun(reason))
        line.wishes.clear()

    def _ask_for_workers(self) -> None:
        """Each new worker goes to the kind that has the fewest, since moving one to another kind costs a start."""
        while self._count < self.most_workers and not self._why_closed:
            wanting = [line for line in self._lines.values() if line.wants_another]
            if not wanting:
                return
            line = min(wanting, key=lambda line: line.size)
            worker = Worker(line.need.key)
            line.starting.append(worker)
            self._count += 1
            threading.Thread(target=self._start, args=(worker, line), daemon=True).start()

    def _end_unneeded(self, line: _Line, before: float) -> None:
        for worker in [*line.idle, *line.starting]:
            if worker.needed_at <= before:
                self._end(worker, line)

    def _end(self, worker: Worker, line: _Line) -> None:
        for group in (line.starting, line.idle, line.busy):
            if worker in group:
                group.remove(worker)
        self._endings = [ending for ending in self._endings if ending.is_alive()]
        self._endings.append(threading.Thread(target=self._close, args=(worker,), daemon=True))
        self._endings[-1].start()

    # ---- The fleet's own threads

    def _start(self, worker: Worker, line: _Line) -> None:
        try:
            with self._lock:
                if worker not in line.starting:  # it has been withdrawn already
                    return
                worker.connection = line.need.connect()
            worker.machine = line.need.greet(worker.connection)
        except NotRun as failure:
            self._give_up_start(worker, line, str(failure))
            return

        with self._lock:
            if worker in line.starting:
                line.starting.remove(worker)
                line.lost_starts = 0
                self._make_idle(worker, line)

    def _give_up_start(self, worker: Worker, line: _Line, reason: str) -> None:
        was_lost = worker.connection is not None and worker.connection.ending is Ending.LOST
        with self._lock:
            if worker not in line.starting:
                return
            line.lost_starts += 1
            if not was_lost or line.lost_starts > _MOST_LOST_STARTS * len(line.starting):
                line.why_no_more = reason if was_lost else f"{reason.rstrip('.')}; check [hosts.{self.host}]"
            self._end(worker, line)
            self._serve(line)

    def _close(self, worker: Worker) -> None:
        if worker.connection:
            worker.connection.close(self._why_closed or "the worker was released")
        with self._lock:
            self._count -= 1
            self._ask_for_workers()

    def _release_in_rounds(self) -> None:
        while not self._is_closed.wait(_SECONDS_BETWEEN_ROUNDS):
            with self._lock:
                now = time.monotonic()
                is_place_wanted = any(line.wants_another for line in self._lines.values())
                patience = _IDLE_SECONDS_IN_WANTED_PLACE if is_place_wanted else _IDLE_SECONDS
                for line in self._lines.values():
                    self._serve(line)  # which drops the idle workers that were lost
                    for worker in [*line.idle, *line.starting[: len(line.wishes)]] if line.wishes else ():
                        worker.needed_at = now
                    self._end_unneeded(line, before=now - patience)

    def _tell_why_workers_wait(self) -> None:
        last_reason = ""
        waited_before: set[Worker] = set()
        while not self._is_closed.wait(_SECONDS_BETWEEN_QUESTIONS):
            with self._lock:
                starting = {worker for line in self._lines.values() for worker in line.starting}
            waiting = starting & waited_before
            waited_before = starting

            reason = ""
            with contextlib.suppress(NotRun):
                reason = self.cluster.why_waiting() if waiting else ""
            if reason and reason != last_reason:
                self._progress.say(f"On {self.host}, {_count_waiting(len(waiting), self.cluster.noun)}: {reason}")
            last_reason = reason or last_reason


def _count_waiting(count: int, noun: str) -> str:
    return f"a {noun} waits" if count == 1 else f"{count} {noun}s wait"
