"""What the user asks of `check`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

USUAL_RESULTS = Path("results")


@dataclass(frozen=True, kw_only=True)
class Request:
    file: Path
    args: Sequence[str] = ()  # for the script
    old: str | None = None
    new: Sequence[str] = ()
    packages: Sequence[str] = ()  # from --with
    modes: Sequence[str] = ()  # besides the usual ones
    out: Path | None = None
    platform: str | None = None  # of this machine's cells
