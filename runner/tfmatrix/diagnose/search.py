"""Find the fewest changes that end a symptom."""

import functools
from collections.abc import Callable, Sequence


def smallest(candidates: Sequence[str], ends: Callable[[tuple[str, ...]], bool]) -> tuple[str, ...]:
    """One candidate if one is enough, else a set of which none can be spared; empty if even all of them fail.

    The likeliest candidates come first, since each try costs an arm.
    """
    ends = functools.cache(ends)
    for candidate in candidates:
        if ends((candidate,)):
            return (candidate,)
    kept = tuple(candidates)
    if not kept or not ends(kept):
        return ()
    while True:
        for candidate in reversed(before := kept):
            if len(kept) > 2 and ends(fewer := tuple(other for other in kept if other != candidate)):
                kept = fewer
        if kept == before:  # passes feed each other, so one that was needed may no longer be
            return kept
