"""How many arms a host runs at once."""

import contextlib
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


class HostLimiter:
    """Lets in as many arms as there are slots and as fit in memory, and always one."""

    def __init__(self, slots: int, memory: int) -> None:
        self.slots, self._memory = slots, memory
        self._inside: list[int] = []
        self._changed = threading.Condition()

    @contextlib.contextmanager
    def entered(self, memory: int) -> Iterator[None]:
        def has_room() -> bool:
            return not self._inside or (len(self._inside) < self.slots and sum(self._inside) + memory <= self._memory)

        with self._changed:
            self._changed.wait_for(has_room)
            self._inside.append(memory)
        try:
            yield
        finally:
            with self._changed:
                self._inside.remove(memory)
                self._changed.notify_all()


def in_parallel(function: Callable[[T], R], items: Iterable[T], width: int) -> list[R]:
    """Like map(). After an exception, such as Ctrl-C, it waits for nothing."""
    pool = ThreadPoolExecutor(max(width, 1))
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
