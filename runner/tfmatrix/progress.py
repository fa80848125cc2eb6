"""What is going on, on stderr: a live line in a terminal, plain lines in a log."""

import contextlib
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any

_LOG_SECONDS = 10


class Progress:
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._doing: list[str] = []
        self._done = self._total = 0
        self._logged = time.monotonic()
        self._bar: Any = None

    def __enter__(self) -> "Progress":
        if sys.stderr.isatty():
            from rich import console, progress

            columns = (progress.SpinnerColumn(), progress.TimeElapsedColumn(), progress.MofNCompleteColumn())
            text = progress.TextColumn("{task.description}", markup=False)
            self._bar = progress.Progress(
                *columns, text, console=console.Console(stderr=True), transient=True, redirect_stdout=False
            )
            self._task = self._bar.add_task("", total=None)
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._bar:
            self._bar.stop()

    def say(self, text: str) -> None:
        with self._lock:
            print(text, file=sys.stderr, flush=True)

    def expect(self, count: int) -> None:
        with self._lock:
            self._total += count
            self._show()

    def advance(self) -> None:
        with self._lock:
            self._done += 1
            self._show()
            if not self._bar and time.monotonic() - self._logged > _LOG_SECONDS:
                self._logged = time.monotonic()
                self.say(f"{self._done} of {self._total} arms done")

    @contextlib.contextmanager
    def doing(self, text: str, slow: bool = True) -> Iterator[None]:
        with self._lock:
            self._doing.append(text)
            self._show()
            if slow and not self._bar:
                self.say(text)
        try:
            yield
        finally:
            with self._lock:
                self._doing.remove(text)
                self._show()

    def _show(self) -> None:
        if self._bar:
            text = self._doing[0][:55] if self._doing else ""
            self._bar.update(self._task, description=text, completed=self._done, total=self._total or None)
