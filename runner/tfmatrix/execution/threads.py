"""Work that several threads share."""

import collections
import threading
from collections.abc import Callable, Hashable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Generic, TypeVar

from tfmatrix.errors import NotRun

Item = TypeVar("Item")
Value = TypeVar("Value")


def in_parallel(function: Callable[[Item], Value], items: Iterable[Item], width: int) -> list[Value]:
    """Work like map(), on `width` threads. After an exception, such as Ctrl-C, it waits for nothing."""
    pool = ThreadPoolExecutor(max(width, 1))
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def in_lanes(lanes: Sequence[Sequence[Callable[[], None]]], threads: int, lanes_at_once: int) -> None:
    """Take all the steps, each lane's in order. A thread keeps to its lane until that is empty.

    It then opens another, or else joins the longest. So few workers have to give way to one of another kind.
    """
    waiting = [collections.deque(steps) for steps in lanes]
    unopened = collections.deque(waiting[lanes_at_once:])
    successors: dict[int, collections.deque[Callable[[], None]]] = {}  # by the id of the lane that they follow
    lock = threading.Lock()

    def next_lane(emptied: collections.deque[Callable[[], None]]) -> collections.deque[Callable[[], None]]:
        if id(emptied) not in successors and unopened:
            successors[id(emptied)] = unopened.popleft()
        return successors.get(id(emptied)) or max(waiting, key=len)

    def work(number: int) -> None:
        lane = waiting[number % min(len(waiting), lanes_at_once)]
        while True:
            with lock:
                lane = lane or next_lane(lane)
                if not lane:
                    return
                step = lane.popleft()
            step()

    try:
        in_parallel(work, range(threads), threads)
    finally:  # after Ctrl-C, the threads take no further step
        with lock:
            for lane in waiting:
                lane.clear()


class MadeOnce(Generic[Value]):
    """Values by key. The first thread to ask for one makes it, and the others wait for it, or for its exception."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._futures: dict[Hashable, Future[Value]] = {}

    def get(self, key: Hashable, make: Callable[[], Value]) -> Value:
        with self._lock:
            future = self._futures.get(key)
            is_first = future is None
            if future is None:
                future = self._futures[key] = Future()

        if is_first:
            try:
                future.set_result(make())
            except OSError as error:
                future.set_exception(NotRun(f"a file could not be read or written: {error.strerror or error}"))
            except BaseException as error:
                future.set_exception(error)
        return future.result()

    def if_made(self, key: Hashable) -> Value | None:
        """Return the value if it has been made by now. This starts no work, and waits for none."""
        future = self._futures.get(key)
        if future and future.done() and not future.exception():
            return future.result()
        return None
