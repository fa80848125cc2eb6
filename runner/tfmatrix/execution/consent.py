"""Ask the user before a script runs where nothing contains its writes."""

import textwrap
import threading

from tfmatrix.errors import Problem
from tfmatrix.plan.axes import LOCAL
from tfmatrix.plan.cells import Cell
from tfmatrix.progress import Progress

_WIDTH = 80
_MOST_NAMED = 3


def _warning(script: str, cell: Cell, exposed: list[str]) -> str:
    where = "on this machine" if cell.host == LOCAL else f"on {cell.host}"
    if cell.environment.platform.startswith("macos"):
        why = "macOS has no private overlay"
    else:
        why = "the system allows no private overlay"

    sentences = [
        f"The writes of {script} cannot be contained {where}, since it is in no container and {why}.",
        "It runs several times, in a copy of its folder. What it writes to an absolute path changes your real files.",
    ]
    if exposed:
        names = ", ".join(exposed[:_MOST_NAMED])
        if len(exposed) > _MOST_NAMED:
            names += f" and {len(exposed) - _MOST_NAMED:,} more"
        sentences.append(f"So does what it writes to data that is too large to copy: {names}.")
    return " ".join(sentences)


class Consent:
    """The answers of one run, one for each host. Safe to call from many threads."""

    def __init__(self, is_given: bool, progress: Progress) -> None:
        self._is_given = is_given
        self._progress = progress
        self._asking = threading.Lock()
        self._refusals: dict[str, str] = {}  # by host; empty if the user agreed

    def holds_for(self, cell: Cell) -> bool:
        return self._refusals.get(cell.host) == ""

    def obtain(self, cell: Cell, script: str, exposed: list[str]) -> None:
        """Raise Problem unless the user agrees. `exposed` has the relative paths that are not protected either."""
        with self._asking:
            if cell.host not in self._refusals:
                self._refusals[cell.host] = self._ask(_warning(script, cell, exposed))
        if refusal := self._refusals[cell.host]:
            raise Problem(refusal)

    def _ask(self, warning: str) -> str:
        paragraph = textwrap.fill(warning, _WIDTH, break_long_words=False, break_on_hyphens=False)
        if self._is_given:
            self._progress.say(paragraph)
            return ""
        if self._progress.ask(f"{paragraph}\nWith Docker, --backend docker contains them. Run it anyway?"):
            return ""

        refusal = "the script was not run; use --backend docker to contain its writes, or --unprotected to allow them"
        if self._progress.can_ask():
            return refusal
        return f"{refusal}.\n{paragraph}"
