"""Match the outputs that Keras 2 and Keras 3 name differently.

A metric that compile() gets as "TruePositives" is logged under that name by Keras 3. Keras 2 logs `true_positives`, or
`true_positives_1` if it has made one before.
"""

import re
from collections.abc import Collection

_COUNTER = re.compile(r"_\d+(?=$|[/@])")


def other_spellings(ours: Collection[str], theirs: Collection[str]) -> dict[str, str]:
    """Give, for each name that only we have, the one name that only they have and that is the same in snake case."""
    only_ours = [name for name in ours if name not in theirs]
    only_theirs = [name for name in theirs if name not in ours]

    found: dict[str, str] = {}
    for name in only_ours:
        matches = [other for other in only_theirs if _is_respelled(name, other) or _is_respelled(other, name)]
        if len(matches) == 1 and matches[0] not in found.values():
            found[name] = matches[0]
    return found


def _is_respelled(as_class: str, in_snake_case: str) -> bool:
    if _capitals(as_class) <= _capitals(in_snake_case):
        return False
    without_counters = _COUNTER.sub("", in_snake_case)
    return _letters(as_class) in (_letters(in_snake_case), _letters(without_counters))


def _capitals(name: str) -> int:
    return sum(letter.isupper() for letter in name)


def _letters(name: str) -> str:
    return name.lower().replace("_", "")
