"""Do a binary search over releases, of which some cannot be tried."""

from collections.abc import Callable, Sequence


def narrow(releases: Sequence[str], is_old: Callable[[str], bool | None]) -> tuple[str, str]:
    """Return the last old and the first new release, given that the first is old and the last is new.

    `is_old` gives None for a release to skip. Only skipped releases lie between the two that are returned.
    """
    left = list(releases)
    while len(left) > 2:
        middle = len(left) // 2
        middle_is_old = is_old(left[middle])
        if middle_is_old is None:
            del left[middle]
        elif middle_is_old:
            left = left[middle:]
        else:
            left = left[: middle + 1]
    return left[0], left[-1]
