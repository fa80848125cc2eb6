"""Numbers and lists, as they read inside a sentence."""

from collections.abc import Iterable, Sequence

_SMALLEST_PERCENTAGE = 0.001  # a smaller ratio reads better with an exponent
_LARGEST_PERCENTAGE = 1e4
_SMALLEST_WHOLE_PERCENTAGE = 0.1
_SMALLEST_SPELT_OUT = 1e-7
_SMALLEST_SHARE = 1e-4


def ratio(value: float | None) -> str:
    """Gives a relative size, in percent where that is readable."""
    if value is None:
        return "not finite"
    if value == 0:
        return "0"
    if value > _LARGEST_PERCENTAGE:
        return f"{value:.1e}"
    if value >= _SMALLEST_WHOLE_PERCENTAGE:
        return f"{100 * value:.0f}%"
    if value >= _SMALLEST_PERCENTAGE:
        return f"{100 * value:.2g}%"
    return f"{value:.1e}".replace("e-0", "e-")


def percentage(value: float) -> str:
    """Gives a relative size in percent however small it is, for readers who would stumble over an exponent."""
    if value < _SMALLEST_SPELT_OUT:
        return f"{100 * value:.0e}%"
    if value >= _SMALLEST_WHOLE_PERCENTAGE:
        return ratio(value)
    return f"{float(f'{100 * value:.2g}'):f}".rstrip("0").rstrip(".") + "%"


def ratio_range(values: Sequence[float]) -> str:
    """Gives the smallest and the largest of some relative sizes."""
    return from_to(ratio(min(values)), ratio(max(values)))


def from_to(start: str, end: str) -> str:
    """Gives "a to b", or just "a" if the two read the same."""
    if start == end:
        return start
    return f"{start} to {end}"


def share(part: float) -> str:
    """Gives a part of a whole in percent, without rounding a small part down to nothing."""
    if 0 < part < _SMALLEST_SHARE:
        return "under 0.01%"
    return f"{100 * part:.2f}%"


def counted(count: int, noun: str) -> str:
    """Gives "1 row" or "1,200 rows"."""
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {noun}s"


def distinct(names: Iterable[str]) -> list[str]:
    """Drops repeats, and keeps the order."""
    return list(dict.fromkeys(names))


def both(names: Sequence[str]) -> str:
    """Gives "a, b and c"."""
    *others, last = names
    parts = [", ".join(others), last]
    return " and ".join(filter(None, parts))


def listed(names: Sequence[str], most: int = 4) -> str:
    """Gives "a, b, c", or "a, b and 5 more" if there are more than `most`."""
    shown = ", ".join(names[:most])
    if len(names) > most:
        return f"{shown} and {len(names) - most} more"
    return shown


def sentence(text: str) -> str:
    """Adds a full stop where one is missing."""
    if not text or text.endswith((".", "?")):
        return text
    return f"{text.removesuffix(',')}."  # a line of code that is quoted may end in a comma
