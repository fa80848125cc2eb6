"""The three ways in which work does not get done."""

import difflib
from collections.abc import Iterable

_LEAST_SIMILARITY = 0.6
_MOST_CHOICES_LISTED = 30


class Problem(Exception):
    """The tool cannot do its job. The message says what to do, and the exit code is 2."""


class NotRun(Exception):
    """Some arms could not run this time. It costs their rows, and is never cached."""


class NotStored(NotRun):
    """The work was done, but its result could not be written to disk."""

    def __init__(self, what: str, error: OSError) -> None:
        super().__init__(f"its {what} could not be stored: {error.strerror}; free some space and run again")


class Unsupported(Exception):
    """This combination cannot exist."""


def nearest(word: object, known: Iterable[str]) -> str:
    """Suggests what to write instead of an unknown word, as the end of a message about it."""
    choices = list(known)
    by_lower_case = {choice.lower(): choice for choice in choices}

    close = difflib.get_close_matches(str(word).lower(), by_lower_case, n=1, cutoff=_LEAST_SIMILARITY)
    if close:
        return f"did you mean {by_lower_case[close[0]]}?"
    return f"use one of: {', '.join(choices[:_MOST_CHOICES_LISTED])}"
