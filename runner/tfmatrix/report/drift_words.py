"""How two arms drift apart over a case's STEPS, in plain words."""

from tfmatrix.judge.drift import Curves
from tfmatrix.report.phrases import counted, ratio

# A distance up to this needs no explanation.
_NEGLIGIBLE_DRIFT = 1e-4
# A last-bit change explains a distance of up to this many times the one that it makes itself.
_TIMES_LAST_BIT = 30


def describe(curves: Curves, names: tuple[str, str]) -> str:
    """Says how far apart the two sides end, and whether round-off explains that. `names` are those of the sides."""
    between = curves.between[-1]
    last_bit = curves.last_bit[-1]
    text = (
        f"After {counted(curves.steps[-1], 'step')} the two are {ratio(between)} apart, "
        f"and a change in the last bit of the start moves {names[curves.nudged_side]} by {ratio(last_bit)}"
    )
    if curves.scalars:
        text += f" ({_first_scalar(curves, names)})"

    if between is None or last_bit is None or between > max(_TIMES_LAST_BIT * last_bit, _NEGLIGIBLE_DRIFT):
        return f"{text}. They part faster than a last-bit change explains; the verdict covers only the first steps."
    if between > _NEGLIGIBLE_DRIFT:
        return f"{text}. So the drift is expected: this training magnifies any round-off, whatever the seed."
    return f"{text}."


def _first_scalar(curves: Curves, names: tuple[str, str]) -> str:
    """Gives the last value of the first scalar output, which is usually the loss."""
    our_name, their_name = names
    scalar = next(iter(curves.scalars))
    ours, theirs, nudged = map(_number, curves.scalars[scalar])
    return f"{scalar}: {ours} in {our_name}, {theirs} in {their_name}, {nudged} after that change"


def _number(value: float | None) -> str:
    if value is None:
        return "not finite"
    return f"{value:.3g}"
