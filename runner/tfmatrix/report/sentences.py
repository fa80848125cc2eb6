"""A comparison in plain words."""

from collections.abc import Sequence

from tfmatrix.judge.comparison import Comparison
from tfmatrix.judge.drift import Curves
from tfmatrix.judge.measures import Measures, place
from tfmatrix.judge.verdicts import Finding

LARGE_BLIND_SPOT = 0.01
_CURE = (
    "That is usually unseeded randomness, state outside variables, or a race between threads: "
    "use stateless random ops or `RESEED = True`, or try `determinism = true` or `threads = 1`."
)


def ratio(value: float | None) -> str:
    """A relative size: in percent where that is readable."""
    if value is None:
        return "not finite"
    if value >= 0.001:
        return f"{100 * value:.0f}%" if value >= 0.1 else f"{100 * value:.2g}%"
    return f"{value:.1e}".replace("e-0", "e-") if value else "0"


def share(part: float) -> str:
    return "under 0.01%" if 0 < part < 1e-4 else f"{100 * part:.2f}%"


def both(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Sequence[str], most: int = 4) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def sentence(text: str) -> str:
    return text if not text or text.endswith((".", "?")) else f"{text}."


def figures(measures: Measures) -> str:
    parts = [f"{measures.over_tolerance} of {counted(measures.tensors, 'tensor')} over tolerance"]
    if measures.over_tolerance and measures.share_over_tolerance is not None:
        parts[0] += f" ({share(measures.share_over_tolerance)} of elements)"
    if measures.largest_difference is not None and measures.largest_difference < 1e300:
        parts.append(f"largest difference {measures.largest_difference:.3g} at {measures.largest_at}")
    if measures.worst_cosine is not None and measures.worst_cosine < 0.995:
        parts.append(f"worst cosine {measures.worst_cosine:.2f} in {measures.worst_cosine_at}")
    if measures.top1_flipped is not None:
        parts.append(f"{measures.top1_flipped} of {measures.top1_rows} top-1 predictions flipped")
    return "; ".join(parts) + "."


def _hint(finding: Finding, comparison: Comparison) -> str:
    """For the differences that the rule is known to mistake for faults."""
    values = comparison.figures.get(finding.name)
    if values and values.signs_only:
        return "The two are equal up to sign, which is innocent only where the sign is free, as for singular vectors."
    if finding.difference is None or not finding.distance:
        return ""
    if (values.largest if values else finding.distance) < 1e-6:
        return "The absolute difference is under 1e-6, which may be round-off in a value that cancels."
    if finding.difference < 0.01 and finding.response is not None and finding.response < 1e-9:
        return "No nudge reaches this output, so round-off in a long sum would stay too."
    if finding.difference < 0.01 and comparison.still_inputs:
        still = listed(comparison.still_inputs)
        return f"No nudge moves the round values of {still}, so round-off from them would stay too."
    return ""


def _tensor(finding: Finding, comparison: Comparison) -> str:
    values = comparison.figures.get(finding.name) if finding.verdict == "diverges" else None
    where = f" at {place('', values)}" if values and values.index else ""
    example = f" ({values.values[0]} against {values.values[1]}{where})" if values else ""
    others = len(comparison.failing) - 1
    rest = f" {counted(others, 'other tensor')} {'differs' if others == 1 else 'differ'} too." if others else ""
    if finding.difference is None:
        return f"{finding.name} {finding.why}{example}.{rest}"
    why = "" if finding.verdict == "unstable" else f", and {finding.why}"
    return f"{finding.name} differs by {ratio(finding.difference)}{example}{why}.{rest}"


def _drift(curves: Curves, ours: str, theirs: str) -> str:
    between, last_bit = curves.between[-1], curves.last_bit[-1]
    text = (
        f"After {counted(curves.steps[-1], 'step')} the two are {ratio(between)} apart, "
        f"and a change in the last bit of the start moves {(ours, theirs)[curves.nudged_side]} by {ratio(last_bit)}"
    )
    for name, values in list(curves.scalars.items())[:1]:
        own, other, nudged = ("not finite" if value is None else f"{value:.3g}" for value in values)
        text += f" ({name}: {own} in {ours}, {other} in {theirs}, {nudged} after that change)"
    if between is None or last_bit is None or between > max(30 * last_bit, 1e-4):
        return f"{text}. They part faster than a last-bit change explains; the verdict covers only the first steps."
    if between > 1e-4:
        return f"{text}. So the drift is expected: this training magnifies any round-off, whatever the seed."
    return f"{text}."


def blind_spot(measures: Measures) -> str:
    typical, worst = measures.smallest_visible_fault, measures.smallest_visible_fault_worst
    if typical is None or worst is None or worst < LARGE_BLIND_SPOT:
        return ""
    noisiest = f" ({ratio(worst)} in the noisiest tensor)" if ratio(worst) != ratio(typical) else ""
    return f"A fault under {ratio(typical)}{noisiest} could hide here."


def _headline(comparison: Comparison, names: tuple[str, str]) -> list[str]:
    verdict, measures = comparison.verdict, comparison.measures
    who = " and ".join(dict.fromkeys(names[side] for side in comparison.culprits))
    if verdict == "identical":
        return ["The same bits."]
    if verdict == "round-off":
        return [f"Round-off of {ratio(measures.difference)}.", figures(measures), blind_spot(measures)]
    if verdict == "amplified":
        opening = f"Not a fault: round-off, magnified to {ratio(measures.difference)}; a nudge reshuffles it."
        return [opening, figures(measures), blind_spot(measures)]
    if verdict == "diverges":
        first = comparison.failing[0]
        return [_tensor(first, comparison), figures(measures) if measures.tensors > 1 else "", _hint(first, comparison)]
    if verdict == "unstable":
        return [f"Between two runs of {who}, {_tensor(comparison.failing[0], comparison)}", _CURE]
    opening = {"error": f"In {who}: ", "crash": f"In {who}, the arm ", "incomparable": "Not compared, since "}.get(
        verdict, ""
    )
    return [sentence(opening + comparison.reason if opening else comparison.reason[:1].upper() + comparison.reason[1:])]


def detail(comparison: Comparison, names: tuple[str, str], wrong: Sequence[int] = ()) -> str:
    """One line for a person. `names` are those of the two sides, and `wrong` the sides that a reference blames."""
    parts = _headline(comparison, names)
    if wrong:
        parts.insert(1, f"By the reference, {'both are' if len(wrong) == 2 else names[wrong[0]] + ' is'} wrong.")
    if comparison.drift and any(distance != 0 for distance in comparison.drift.between):
        parts.append(_drift(comparison.drift, *names))
    if comparison.accepted_by:
        reasons = "; ".join(dict.fromkeys(accept.reason for accept in comparison.accepted_by))
        parts.append(sentence(f"{'Accepted' if comparison.accepted else 'Only a part is accepted'}: {reasons}"))
    return " ".join(" ".join(filter(None, parts)).split())
