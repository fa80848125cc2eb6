"""Ask a scheduler something through its own program."""

import subprocess
from collections.abc import Mapping, Sequence

from tfmatrix.backends.pipes import last_line
from tfmatrix.errors import NotRun

_USUAL_SECONDS = 60


def output_of(
    command: Sequence[str], stdin: str = "", variables: Mapping[str, str] | None = None, seconds: float = _USUAL_SECONDS
) -> str:
    """Raises NotRun with the program's own words if it fails."""
    try:
        # In a session of its own, so that Ctrl-C does not cut short a command that withdraws work.
        done = subprocess.run(
            command, input=stdin.encode(), capture_output=True, env=variables, timeout=seconds, start_new_session=True
        )
    except FileNotFoundError:
        raise NotRun(f"there is no {command[0]} on this machine") from None
    except subprocess.TimeoutExpired:
        raise NotRun(f"{command[0]} gave no answer in {seconds:g} s") from None

    if done.returncode != 0:
        raise NotRun(last_line(done.stderr) or f"{command[0]} ended with status {done.returncode}")
    return done.stdout.decode(errors="replace")
