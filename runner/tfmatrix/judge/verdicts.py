"""The verdicts, and what is known about one tensor."""

import enum
from collections.abc import Iterable
from dataclasses import dataclass

# From best to worst: a row takes the worst that applies.
MEANINGS = {
    "ran": "it ended normally, and no value was compared",
    "identical": "the same bits",
    "round-off": "differs, within the tolerance",
    "amplified": "past the tolerance, but it reshuffles when the inputs are nudged: round-off, magnified",
    "diverges": "a real difference, not round-off",
    "unstable": "two runs of one arm differ",
    "error": "an arm raised",
    "crash": "an arm ended with no result",
    "incomparable": "the two sides did not have the same start",
    "not-run": "it did not run, so nothing is known",
    "unsupported": "this combination cannot exist",
}
ORDER = tuple(MEANINGS)
AGREEING = ("identical", "round-off", "amplified")
PASSING = ("ran", *AGREEING)
FAILING = ("diverges", "unstable", "error", "crash", "incomparable", "not-run")


def worst(verdicts: Iterable[str]) -> str:
    """Return the worst of these verdicts, or `ran` if there are none."""
    return max(verdicts, key=ORDER.index, default=ORDER[0])


class PartKind(enum.Enum):
    """The part of a tensor that a finding is about. `parts.py` makes them."""

    WHOLE = "whole"
    CLIPPED = "clipped"
    BESIDE_MASK = "beside-mask"
    UPDATE = "update"


@dataclass(frozen=True)
class Finding:
    """The verdict on one tensor of two arms, and its figures. docs/verdicts.md defines them.

    Distances are L2 norms. All but `scale` and `distance` are relative to `scale`.
    """

    name: str
    verdict: str
    why: str = ""
    size: int = 0
    scale: float = 0.0
    distance: float = 0.0  # between the unnudged runs
    difference: float | None = None  # None if the two differ in kind, as in shape
    gap: float | None = None  # None where nothing could be nudged
    noise: float | None = None
    response: float | None = None
    is_pinned: bool = False  # whether the verdict and the figures are those of a second look
    has_fixed_signs: bool = False  # whether they are those of the runs in which free signs were fixed
    visible: float = 0.0  # the smallest relative fault that would have shown, in the part where that is largest
    weakest_part: PartKind = PartKind.WHOLE  # that part
    visible_distance: float = 0.0  # the smallest distance that would have shown in `part`
    is_all_noise: bool = False  # whether its true value is zero
    part: PartKind = PartKind.WHOLE  # what `scale`, `distance` and the figures between them are of
    clip: float | None = None  # the size to which the values were clipped for that
    share_of_update: float | None = None  # for a variable: the distance, relative to what the step changed
    known: str = ""  # the name of the known difference that accounts for its failure


# A comparison is weak if a fault of this relative size could hide in one of its tensors.
WEAK_BLIND_SPOT = 0.01


@dataclass(frozen=True)
class SecondLook:
    """What became of a comparison that was weak at the first look."""

    blind_spot: float  # what is left of it, in the noisiest tensor that does not fail
    was_taken: bool = False
    why_weak: str = ""  # empty if it is weak no longer, or if nobody asked for a second look

    @property
    def is_weak(self) -> bool:
        return self.blind_spot >= WEAK_BLIND_SPOT
