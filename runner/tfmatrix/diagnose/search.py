"""Find the fewest changes that end a symptom."""

import functools
from collections.abc import Callable, Sequence

Changes = tuple[str, ...]


def smallest(candidates: Sequence[str], ends: Callable[[Changes], bool]) -> Changes:
    """Return one candidate if one is enough, or else a set of which none can be spared. It is empty if all fail.

    The likeliest candidates should come first, since each try costs an arm.
    """
    ends = functools.cache(ends)
    for candidate in candidates:
        if ends((candidate,)):
            return (candidate,)

    kept = tuple(candidates)
    if not kept or not ends(kept):
        return ()

    # Passes feed each other, so one that was needed in one round may be spared in the next.
    while True:
        fewer = _without_spare_ones(kept, ends)
        if fewer == kept:
            return kept
        kept = fewer


def _without_spare_ones(changes: Changes, ends: Callable[[Changes], bool]) -> Changes:
    """Try to do without each change in turn, the least likely first."""
    kept = changes
    for change in reversed(changes):
        if len(kept) <= 2:  # each single change has been tried
            break
        others = tuple(other for other in kept if other != change)
        if ends(others):
            kept = others
    return kept
