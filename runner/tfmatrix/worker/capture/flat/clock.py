"""Give the script's own code a clock that reads the same in every run, so that no timing differs between two arms."""

from __future__ import annotations

import datetime
import functools
import time
import timeit
from typing import Any, Callable

import tensorflow as tf

_EPOCH = 1_700_000_000.0
_USUAL_TICK = 0.01
_FAST_TICK = 13.7
_CLOCKS = ("time", "perf_counter", "monotonic", "process_time", "thread_time")
_NANOSECONDS = 10**9


class Clock:
    """It moves on each time that it is read. Its ticks are uneven, and the fast ones in another way."""

    def __init__(self) -> None:
        self.was_read = False
        self._started = datetime.datetime.now()
        self._is_fast = False
        self._reads = 0
        self._elapsed = 0.0

        self._stand_ins: dict[int, Callable[..., Any]] = {id(tf.timestamp): self._timestamp}
        for name in _CLOCKS:
            self._stand_ins[id(getattr(time, name, None))] = self._seconds
            self._stand_ins[id(getattr(time, f"{name}_ns", None))] = self._nanoseconds

    def begin(self, is_fast: bool) -> None:
        self._is_fast = is_fast
        self._reads = 0
        self._elapsed = 0.0

    def stand_in_for(self, function: Any, owner: Any, name: str) -> Callable[..., Any] | None:
        """`owner` is the object that the function is a method of."""
        if function is timeit.timeit or function is timeit.repeat or isinstance(owner, timeit.Timer):
            return functools.partial(self._timed, function)
        if owner is datetime.datetime and name in ("now", "utcnow", "today"):
            return functools.partial(self._now, function)
        return self._stand_ins.get(id(function))

    def _tick(self) -> float:
        self.was_read = True
        self._reads += 1
        if self._is_fast:
            tick = _FAST_TICK * (1 + self._reads % 7)
        else:
            tick = _USUAL_TICK * (1 + self._reads % 3)
        self._elapsed += tick
        return tick

    def _seconds(self) -> float:
        self._tick()
        return _EPOCH + self._elapsed

    def _nanoseconds(self) -> int:
        return int(self._seconds() * _NANOSECONDS)

    def _timestamp(self, name: Any = None) -> Any:
        return tf.constant(self._seconds(), tf.float64)

    def _now(self, function: Any, *args: Any, **kwargs: Any) -> Any:
        """The date stays the real one."""
        self._tick()
        zone = function(*args, **kwargs).tzinfo
        now = self._started + datetime.timedelta(seconds=self._elapsed)
        return now.astimezone(zone) if zone else now

    def _timed(self, function: Any, *args: Any, **kwargs: Any) -> Any:
        measured = function(*args, **kwargs)
        if isinstance(measured, list):
            return [self._tick() for _ in measured]
        if isinstance(measured, tuple):  # from autorange(): a number of calls, and their time
            return 1, self._tick()
        return self._tick()
