"""A script that calls exit() has usually said why on stderr, so its error quotes the end of that."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator

from .failure import ScriptFailed

_QUOTED_LINES = 3
_QUOTED_CHARACTERS = 300


@contextlib.contextmanager
def as_failures() -> Iterator[None]:
    """Let an exit with status 0 end the block, and turn any other into ScriptFailed."""
    stream = sys.stderr
    write = stream.write
    end = ""

    def write_and_keep(text: str) -> int:
        nonlocal end
        count = write(text)
        end = (end + text)[-_QUOTED_CHARACTERS:]
        return count

    # The stream itself stays, since loggers hold on to it and scripts use its other methods.
    vars(stream)["write"] = write_and_keep
    try:
        yield
    except SystemExit as stop:
        if stop.code:
            raise ScriptFailed(_in_words(stop.code, end)) from stop
    finally:
        vars(stream).pop("write", None)


def _in_words(status: object, stderr: str) -> str:
    words = f"the script ended with exit status {status!r}"
    lines = [line.strip() for line in stderr.splitlines() if line.strip()]
    if not lines:
        return words
    return f"{words}, after writing to stderr: {' / '.join(lines[-_QUOTED_LINES:])}"
