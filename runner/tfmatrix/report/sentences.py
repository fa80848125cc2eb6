"""A comparison of two arms, in plain words."""

from collections.abc import Sequence

from tfmatrix.judge.comparison import Comparison
from tfmatrix.judge.measures import Measures, place
from tfmatrix.judge.verdicts import Finding, PartKind
from tfmatrix.report import drift_words, known_words, weak_rows
from tfmatrix.report.escaping import one_line
from tfmatrix.report.hints import hint
from tfmatrix.report.phrases import counted, distinct, ratio, sentence, share
from tfmatrix.store.documents import Accept
from tfmatrix.worker.shared.names import is_text

# A passing row gets a warning if a fault of this relative size could hide in it.
LARGE_BLIND_SPOT = 0.01
# A difference of this size stands for one that is not finite, and is not worth printing.
HUGE_DIFFERENCE = 1e300

_NOTABLE_COSINE = 0.995  # a higher one would print as 1.00

KEPT_STATE = (
    "The runtime keeps state between calls: a freshly loaded model gives the first result again. "
    "In LiteRT, reset_all_variables() before each invoke() clears a recurrent layer's."
)
_CURE_FOR_UNSTABLE = (
    "That is usually unseeded randomness, state outside variables, or a race between threads: "
    "use stateless random ops or `RESEED = True`, or try `determinism = true` or `threads = 1`."
)


def detail(comparison: Comparison, names: tuple[str, str], wrong: Sequence[int] = (), *, say_where: bool = True) -> str:
    """Describes a comparison in one line.

    `names` are those of the two sides, and `wrong` holds the sides that a reference blames. Without `say_where`, an
    error or a crash does not name its side, which suits text under a heading that does.
    """
    headline, *evidence = _verdict_sentences(comparison, names, say_where)

    parts = [headline]
    if wrong:
        parts.append(_blame(names, wrong))
    parts += evidence
    if not comparison.fails:
        parts.append(weak_rows.about_second_look(comparison))
    if comparison.drift and any(distance != 0 for distance in comparison.drift.between):
        parts.append(drift_words.describe(comparison.drift, names))
    if comparison.accepted_by:
        parts.append(acceptance(reasons_of(comparison.accepted_by), is_whole=comparison.accepted))
    return one_line(" ".join(parts))


def figures(measures: Measures) -> str:
    """Sums up the figures of a comparison, and leaves out those that say nothing."""
    over_tolerance = f"{measures.over_tolerance} of {counted(measures.tensors, 'tensor')} over tolerance"
    if measures.over_tolerance and measures.share_over_tolerance is not None:
        over_tolerance += f" ({share(measures.share_over_tolerance)} of elements)"

    parts = [over_tolerance]
    if measures.largest_difference is not None and measures.largest_difference < HUGE_DIFFERENCE:
        parts.append(f"largest difference {measures.largest_difference:.3g} at {measures.largest_at}")
    if measures.worst_cosine is not None and measures.worst_cosine < _NOTABLE_COSINE:
        parts.append(f"worst cosine {measures.worst_cosine:.2f} in {measures.worst_cosine_at}")
    if measures.top1_flipped is not None:
        parts.append(f"{measures.top1_flipped} of {measures.top1_rows} top-1 predictions flipped")
    return "; ".join(parts) + "."


def blind_spot(comparison: Comparison) -> str:
    """Warns if a large fault could hide in a comparison that passes. Otherwise it is empty."""
    measures = comparison.measures
    typical = measures.smallest_visible_fault
    noisiest = measures.smallest_visible_fault_worst
    if typical is None or noisiest is None or noisiest < LARGE_BLIND_SPOT:
        return ""

    weakest = next(finding for finding in comparison.findings if finding.visible == noisiest)
    where = "in the noisiest tensor"
    if weakest.weakest_part is PartKind.UPDATE:
        where = f"in the update of {weakest.name}"
    elif weakest.weakest_part is PartKind.BESIDE_MASK:
        where = f"beside the mask of {weakest.name}"
    elif ratio(noisiest) == ratio(typical):
        return f"A fault under {ratio(typical)} could hide here."

    if ratio(noisiest) == ratio(typical):
        return f"A fault under {ratio(typical)} could hide {where}."
    return f"A fault under {ratio(typical)} ({ratio(noisiest)} {where}) could hide here."


def reasons_of(accepts: Sequence[Accept]) -> str:
    return "; ".join(distinct(accept.reason for accept in accepts))


def acceptance(reasons: str, *, is_whole: bool) -> str:
    """Says why [[accept]] covers all of a failure, or a part of it."""
    if is_whole:
        return sentence(f"Accepted: {reasons}")
    return sentence(f"Only a part is accepted: {reasons}")


def _verdict_sentences(comparison: Comparison, names: tuple[str, str], say_where: bool) -> list[str]:
    """Gives the headline, and then the evidence for it. A piece of evidence may be empty."""
    verdict = comparison.verdict
    measures = comparison.measures
    culprits = " and ".join(distinct(names[side] for side in comparison.culprits))

    if verdict == "identical":
        return ["The same bits."]
    if verdict == "round-off":
        return [f"Round-off of {ratio(measures.difference)}.", figures(measures), blind_spot(comparison)]
    if verdict == "amplified":
        headline = f"No fault seen: round-off, magnified to {ratio(measures.difference)}; a nudge reshuffles it."
        return [headline, figures(measures), blind_spot(comparison)]
    if verdict == "diverges":
        parts = [_failing_tensors(comparison), known_words.attribution(comparison)]
        if comparison.failing[0].known:
            return parts
        if measures.tensors > 1:
            parts.append(figures(measures))
        parts.append(hint(comparison))
        return parts
    if verdict == "unstable":
        advice = KEPT_STATE if comparison.runtime_keeps_state else _CURE_FOR_UNSTABLE
        return [f"Between two runs of {culprits}, {_failing_tensors(comparison)}", advice]
    return [sentence(_why_not_compared(comparison, culprits, say_where))]


def _why_not_compared(comparison: Comparison, culprits: str, say_where: bool) -> str:
    reason = comparison.reason
    if comparison.verdict == "error":
        if say_where:
            return f"In {culprits}: {reason}"
        return reason or "."
    if comparison.verdict == "crash":
        if say_where:
            return f"In {culprits}, the arm {reason}"
        return f"The arm {reason}"
    if comparison.verdict == "incomparable":
        return f"Not compared, since {reason}"
    return reason[:1].upper() + reason[1:]


def _failing_tensors(comparison: Comparison) -> str:
    """Describes the worst tensor, and counts the others that fail."""
    worst, *others = comparison.failing
    example = example_of(worst, comparison)

    if worst.difference is None:
        text = f"{worst.name} {worst.why}{example}."
    elif worst.verdict == "unstable":
        text = f"{worst.name} differs by {ratio(worst.difference)}{example}."
    else:
        text = f"{_part_of(worst)} differs by {_amount(worst)}{example}, and {worst.why}."

    if is_text(worst.name):
        text += " So that line prints other words, or the script reaches it on one side only."
    if worst.is_pinned:
        text += f" Noise hid this, and a second look showed it, {weak_rows.PINNED}."
    if others:
        verb = "differs" if len(others) == 1 else "differ"
        text += f" {counted(len(others), 'other tensor')} {verb} too."
    return text


def _part_of(finding: Finding) -> str:
    """Names what the finding's difference is a share of."""
    if finding.part is PartKind.UPDATE:
        return f"The update of {finding.name}"
    if finding.part is PartKind.BESIDE_MASK:
        return f"Beside its mask, {finding.name}"
    return finding.name


def _amount(finding: Finding) -> str:
    """Gives the difference. A small share of a variable may be a large one of what the step changed in it."""
    amount = ratio(finding.difference)
    if finding.part is not PartKind.UPDATE and finding.share_of_update:
        return f"{amount}, or {ratio(finding.share_of_update)} of its update"
    return amount


def example_of(finding: Finding, comparison: Comparison) -> str:
    """Quotes the element that differs most, if it is known."""
    elementwise = comparison.figures.get(finding.name)
    if finding.verdict != "diverges" or elementwise is None:
        return ""

    ours, theirs = elementwise.values
    is_in_mask = finding.clip is not None and min(abs(float(ours)), abs(float(theirs))) > finding.clip
    if is_in_mask and finding.part is PartKind.BESIDE_MASK:
        return ""
    if elementwise.index:
        return f" ({ours} against {theirs} at {place('', elementwise)})"
    return f" ({ours} against {theirs})"


def _blame(names: tuple[str, str], wrong: Sequence[int]) -> str:
    if len(wrong) == len(names):
        return "By the reference, both are wrong."
    return f"By the reference, {names[wrong[0]]} is wrong."
