"""The three ways in which work does not get done."""

import difflib
from collections.abc import Iterable


class Problem(Exception):
    """The tool cannot do its job. The message says what to do, and the exit code is 2."""


class NotRun(Exception):
    """Some arms could not run this time. It costs their rows, and is never cached."""


class NotStored(NotRun):
    def __init__(self, what: str, error: OSError) -> None:
        super().__init__(f"its {what} could not be stored: {error.strerror}; free some space and run again")


class Unsupported(Exception):
    """This combination cannot exist."""


def nearest(word: object, known: Iterable[str]) -> str:
    """The end of a message about an unknown word."""
    choices = list(known)
    lowered = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(str(word).lower(), lowered, 1, 0.6)
    return f"did you mean {lowered[close[0]]}?" if close else f"use one of: {', '.join(choices[:30])}"
