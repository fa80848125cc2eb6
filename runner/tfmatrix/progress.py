"""What is going on. `Progress` tells nobody, and `ShownProgress` tells stderr."""

import contextlib
import select
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any

_SECONDS_BETWEEN_LOG_LINES = 10
_SECONDS_BETWEEN_LOOKS_FOR_ANSWER = 0.1
_LONGEST_DESCRIPTION = 55


class Progress:
    """Takes a run's reports of its work, from any thread, and drops them."""

    shows_rows = False  # whether someone is watching who would like each verdict as it comes

    def say(self, text: str) -> None:
        """Tell something that should stay in sight."""

    def can_ask(self) -> bool:
        return False

    def ask(self, question: str) -> bool:
        """Put a question to the user. With nobody to ask, the answer is no."""
        return False

    def stop_asking(self) -> None:
        """Give up a question that still waits for its answer."""

    def expect(self, count: int) -> None:
        """Add to the count of arms that are to run."""

    def advance(self) -> None:
        """Count one arm as done."""

    @contextlib.contextmanager
    def doing(self, text: str, slow: bool = True) -> Iterator[None]:
        """Name the work of the block. Only `slow` work is worth a line in a log."""
        yield

    def close(self) -> None:
        """Clear the way for other output."""


def _live_line() -> Any:
    from rich import console, progress  # slow to import, and a log needs none of it

    return progress.Progress(
        progress.SpinnerColumn(),
        progress.TimeElapsedColumn(),
        progress.MofNCompleteColumn(),
        progress.TextColumn("{task.description}", markup=False),
        console=console.Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )


class ShownProgress(Progress):
    """Plain lines on stderr. As a context manager, it also keeps a live line in a terminal."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._doing: list[str] = []
        self._done = 0
        self._total = 0
        self._last_logged = time.monotonic()
        self._live: Any = None
        self._is_asking = False

    def __enter__(self) -> "ShownProgress":
        if sys.stderr.isatty():
            self.shows_rows = True
            self._live = _live_line()
            self._task = self._live.add_task("", total=None)
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._live:
            self._live.stop()

    def say(self, text: str) -> None:
        with self._lock:
            print(text, file=sys.stderr, flush=True)

    def can_ask(self) -> bool:
        return sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()

    def ask(self, question: str) -> bool:
        if not self.can_ask():
            return False
        self._is_asking = True
        with self._lock:
            self.close()
            print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)

        answer = self._typed_line()  # without the lock, which the main thread needs on its way out after Ctrl-C
        if self._live and answer:
            self._live.start()
        return answer.strip().lower() in ("y", "yes")

    def _typed_line(self) -> str:
        """Ctrl-C goes to the main thread, so this one may not wait in a read."""
        while self._is_asking:
            is_typed, _, _ = select.select([sys.stdin], [], [], _SECONDS_BETWEEN_LOOKS_FOR_ANSWER)
            if is_typed:
                return sys.stdin.readline()
        return ""

    def stop_asking(self) -> None:
        self._is_asking = False

    def expect(self, count: int) -> None:
        with self._lock:
            self._total += count
            self._update_live_line()

    def advance(self) -> None:
        with self._lock:
            self._done += 1
            self._update_live_line()
            if not self._live and time.monotonic() - self._last_logged > _SECONDS_BETWEEN_LOG_LINES:
                self._last_logged = time.monotonic()
                self.say(f"{self._done} of {self._total} arms done")

    @contextlib.contextmanager
    def doing(self, text: str, slow: bool = True) -> Iterator[None]:
        with self._lock:
            self._doing.append(text)
            self._update_live_line()
            if slow and not self._live:
                self.say(text)
        try:
            yield
        finally:
            with self._lock:
                self._doing.remove(text)
                self._update_live_line()

    def _update_live_line(self) -> None:
        if not self._live:
            return
        oldest = self._doing[0] if self._doing else ""
        self._live.update(
            self._task, description=oldest[:_LONGEST_DESCRIPTION], completed=self._done, total=self._total or None
        )
