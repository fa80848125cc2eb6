"""What a script does before it imports anything large: its exit status, its variables and its folder."""

from __future__ import annotations

import os
import resource
import subprocess
import sys
from typing import Any

from . import given, paste

if given.check.expects_crash:
    SURVIVED = 100
    GAVE_UP = 102

    def watch_child() -> int:
        """Run this script again, since only another process can see it die."""
        command = [sys.executable, __file__, "--child"]
        try:
            ended: Any = subprocess.run(command, timeout=given.check.time_limit).returncode
        except subprocess.TimeoutExpired:
            ended = "a timeout"
        if given.check.memory_limit:
            unit = 1 if sys.platform == "darwin" else 1024
            if resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * unit > given.check.memory_limit:
                ended = "more memory than the limit"
        if ended not in (SURVIVED, GAVE_UP):
            print("It shows: the process ended with", ended)
        return {SURVIVED: 0, GAVE_UP: 2}.get(ended, 1)

    if sys.argv[1:] != ["--child"]:
        sys.exit(watch_child())

EXPECTED_ERROR: str | None = None  # until the case starts


def on_error(kind: Any, error: Any, trace: Any) -> None:
    """Python's own status after an error is 1, which would read as the difference."""
    sys.__excepthook__(kind, error, trace)
    if given.check.expects_error:
        if kind.__name__ == EXPECTED_ERROR:
            print("It shows.")
            sys.exit(1)
        print("That is not the recorded error.")
    sys.exit(given.check.cannot_check)


def give_up(reason: str) -> None:
    print("Cannot check:", reason, file=sys.stderr)
    sys.exit(given.check.cannot_check)


sys.excepthook = on_error
paste(given.cell.variable_lines)
MODE = given.mode.name
SCRIPT_FOLDER = os.path.dirname(os.path.abspath(__file__))
if given.case.has_files:
    os.chdir(os.path.join(SCRIPT_FOLDER, "files"))
    sys.path[:0] = map(os.path.abspath, given.case.import_path)
