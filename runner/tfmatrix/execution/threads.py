"""Work that several threads share."""

import threading
from collections.abc import Callable, Hashable, Iterable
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


class MadeOnce(Generic[Value]):
    """Values by key. The first thread to ask for one makes it, and the others wait for it, or for its exception."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._futures: dict[Hashable, Future[Value]] = {}

    def get(self, key: Hashable, make: Callable[[], Value]) -> Value:
        with self._lock:
            is_first = key not in self._futures
            future = self._futures.setdefault(key, Future())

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
