"""Judge a pair of arms by their second look, in which the ReLU and max-pool decisions were pinned.

A last bit can flip such a decision and reroute a gradient, and that noise hides faults. A second look can only add
faults, or narrow the blind spot. docs/closer.md says what it may claim.
"""

import dataclasses
import math
from collections.abc import Sequence
from operator import attrgetter

from tfmatrix.judge.pairs import Outcome, judge_pair, terms_of
from tfmatrix.judge.tensors import FLOAT32_EPS
from tfmatrix.judge.verdicts import AGREEING, WEAK_BLIND_SPOT, Finding, SecondLook, worst
from tfmatrix.store.documents import PinnedSite, Pinning
from tfmatrix.store.results import LoadedArm

# Round-off flips about as many decisions as a nudge of a few units in the last place. A site may flip this many times
# what the fixture's nudge does, but no more than a nudge of _MOST_UNITS would. A few more are put down to chance.
_TIMES_NUDGED_FLIPS = 8
_MOST_UNITS = 2048
_FLIPS_BY_CHANCE = 10
# If more than this share of a site's decisions flip, its pins may be those of other units.
_MISPLACED_SHARE = 0.05

_VERDICTS_OF_DIFFERENCES = ("round-off", "amplified", "diverges")
_UNLIKE_DRAWS = "a layer draws differently on the two sides, so they take other decisions"
_CONTROL = 0  # the run of a second look in which the pins hold nothing


def is_weak(outcome: Outcome) -> bool:
    """Say whether a large fault could hide in the tensors that do not fail."""
    if outcome.verdict not in _VERDICTS_OF_DIFFERENCES:
        return False
    return _blind_spot(outcome) >= WEAK_BLIND_SPOT


def needs_second_look(outcome: Outcome) -> bool:
    """Say whether a comparison is weak through noise, which is all that pins can remove."""
    if outcome.unlike_draws:
        return False
    return is_weak(outcome) and any(map(_is_noisy, _weak_findings(outcome)))


def _measured_findings(outcome: Outcome) -> list[Finding]:
    """List the tensors that pass. Those whose true value is zero count only if there are no others."""
    measured = [finding for finding in outcome.findings if finding.scale]
    more_than_noise = [finding for finding in measured if not finding.is_all_noise]
    return [finding for finding in more_than_noise or measured if finding.verdict in AGREEING]


def _weak_findings(outcome: Outcome) -> list[Finding]:
    return [finding for finding in _measured_findings(outcome) if finding.visible >= WEAK_BLIND_SPOT]


def _blind_spot(outcome: Outcome) -> float:
    return max((finding.visible for finding in _measured_findings(outcome)), default=0.0)


def _is_noisy(finding: Finding) -> bool:
    return finding.noise is not None and finding.noise > FLOAT32_EPS


def _why_pins_cannot_help(outcome: Outcome) -> str:
    """Say where the blind spot of a weak comparison comes from, if not from decisions."""
    weakest = max(_weak_findings(outcome), key=attrgetter("visible"))
    if weakest.noise is None:
        return f"no nudge can be used on {weakest.name}, so only the tolerance applies to it"
    if weakest.share_of_update is not None and not _is_noisy(weakest):
        return f"the update of {weakest.name} is so small that rounding the variable blurs it"
    return f"the blind spot in {weakest.name} does not come from ReLU or max-pool decisions"


def is_only_in_second_look(failing: Sequence[Finding]) -> bool:
    """Say whether these tensors fail, and the first look saw that in none of them."""
    return bool(failing) and all(finding.is_pinned for finding in failing)


def judge_closely(a: LoadedArm, b: LoadedArm, limit: float | None = None) -> Outcome:
    """Compare two arms of one case. If that is weak, their second looks decide, as far as they can."""
    first = judge_pair(a, b, limit)
    if not is_weak(first):
        return first

    if first.unlike_draws:
        return _not_helped(first, _UNLIKE_DRAWS)
    if not can_be_pinned(a) or not can_be_pinned(b):
        return without_second_look(first)

    # Arms that took the look for the sake of another pair may still show a fault in it.
    if not needs_second_look(first) and why_no_second_look(a, b):
        return _not_helped(first, _why_pins_cannot_help(first))
    if a.look is None and b.look is None:
        return _not_helped(first, why="")
    return with_second_look(first, a, b)


def can_be_pinned(arm: LoadedArm) -> bool:
    return not arm.evidence.counterpart and not arm.evidence.keras_backend


def without_second_look(outcome: Outcome) -> Outcome:
    """Mark a weak comparison with a reference, of a SAME pair, or with something other than TensorFlow."""
    if not is_weak(outcome):
        return outcome
    return _not_helped(outcome, "a second look needs two modes or cells that both run on TensorFlow")


def with_second_look(first: Outcome, a: LoadedArm, b: LoadedArm) -> Outcome:
    """Add what the second looks of two arms show to their `first` outcome."""
    why_not = why_no_second_look(a, b)
    if why_not:
        return _not_helped(first, why_not)

    pinned = judge_pinned(a, b)
    seconds = {finding.name: finding for finding in pinned.findings}
    many_flips = too_many_flips(a) or too_many_flips(b)
    our_moves = _moves_in_control(a)
    their_moves = _moves_in_control(b)

    findings = []
    is_disturbed = False
    for finding in first.findings:
        second = seconds.get(finding.name)
        if second is None or finding.verdict not in AGREEING or finding.has_fixed_signs:
            findings.append(finding)
        elif second.verdict == "diverges":
            findings.append(dataclasses.replace(second, is_pinned=True))
        elif many_flips or not second.scale:
            findings.append(finding)
        else:
            # A fault that the mere presence of the pins ended is at most as large as what that presence changed.
            moved = our_moves.get(finding.name, math.inf) + their_moves.get(finding.name, math.inf)
            is_disturbed = is_disturbed or second.visible < WEAK_BLIND_SPOT <= second.visible + moved
            findings.append(_narrowed(finding, second, moved))

    outcome = dataclasses.replace(first, verdict=worst(finding.verdict for finding in findings), findings=findings)
    if not is_weak(outcome):
        why_weak = ""
    elif many_flips:
        why_weak = many_flips
    elif is_disturbed:
        why_weak = "the mere presence of its pins changes what the step computes, as when they stop a fusion"
    elif is_weak(pinned):
        why_weak = _why_pins_cannot_help(pinned)
    else:
        why_weak = _why_pins_cannot_help(outcome)
    second_look = SecondLook(_blind_spot(outcome), was_taken=True, why_weak=why_weak)
    return dataclasses.replace(outcome, second_look=second_look)


def _narrowed(first: Finding, second: Finding, moved: float) -> Finding:
    """Give a tensor the blind spot of its second look, if that is the smaller."""
    visible = second.visible + moved
    if visible >= first.visible:
        return first
    return dataclasses.replace(first, visible=visible, is_all_noise=second.is_all_noise)


def _not_helped(outcome: Outcome, why: str) -> Outcome:
    return dataclasses.replace(outcome, second_look=SecondLook(_blind_spot(outcome), why_weak=why))


def why_no_second_look(a: LoadedArm, b: LoadedArm) -> str:
    """Say why the second looks of two arms cannot be compared. The answer is empty if they can."""
    why_not = _why_unusable(a) or _why_unusable(b)
    if why_not:
        return why_not

    ours = pinning_of(a)
    theirs = pinning_of(b)
    if ours.decisions != theirs.decisions:
        return "the two sides were pinned to different decisions; give one run the other's results as `--fixtures`"
    if ours.has_missed_some != theirs.has_missed_some:
        return "some decisions are out of reach on one side"
    return ""


def _why_unusable(arm: LoadedArm) -> str:
    if arm.look is None:
        return "only one side took it"

    evidence = arm.look.evidence
    if evidence.status == "error":
        return f"with its decisions pinned, the step raised {evidence.detail}"
    if evidence.status == "crash":
        return f"with its decisions pinned, the step {evidence.detail}"
    if evidence.pinning is None:
        return evidence.detail or "it left no evidence"

    if evidence.start != arm.evidence.start or _run_counts(arm.look) != _run_counts(arm):
        return "the step did not do the same with its decisions pinned"
    for site in evidence.pinning.sites:
        if site.flipped > _MISPLACED_SHARE * site.decisions + _FLIPS_BY_CHANCE:
            return _flips_in_words(site)
    return ""


def _run_counts(arm: LoadedArm) -> set[int]:
    return {len(tensor.runs) for tensor in arm.evidence.tensors.values()}


def _look_of(arm: LoadedArm) -> LoadedArm:
    assert arm.look, "why_no_second_look() comes first"
    return arm.look


def pinning_of(arm: LoadedArm) -> Pinning:
    pinning = _look_of(arm).evidence.pinning
    assert pinning, "why_no_second_look() comes first"
    return pinning


def too_many_flips(arm: LoadedArm) -> str:
    """Find a site that flipped more than round-off explains. Its decisions may be the fault, which pins would hide."""
    terms = terms_of(arm)
    times: float = _TIMES_NUDGED_FLIPS
    if not terms.sixteen_bit:
        times = min(times, _MOST_UNITS / terms.nudge)

    for site in pinning_of(arm).sites:
        if site.flipped > times * site.flipped_by_nudge + _FLIPS_BY_CHANCE:
            return _flips_in_words(site)
    return ""


def _flips_in_words(site: PinnedSite) -> str:
    place = site.layer or "the step's own code"
    return (
        f"{site.flipped:,} of {site.decisions:,} decisions in {place} went another way, "
        "which is more than round-off explains and may itself be a fault"
    )


def judge_pinned(a: LoadedArm, b: LoadedArm) -> Outcome:
    """Compare the runs in which the pins held."""
    return judge_pair(_pinned_runs(a), _pinned_runs(b))


def judge_controls(a: LoadedArm, b: LoadedArm) -> Outcome:
    """Compare the runs in which the pins held nothing."""
    return judge_pair(_control_run(a), _control_run(b))


def _moves_in_control(arm: LoadedArm) -> dict[str, float]:
    """Measure by what share each tensor is off its first look when the pins hold nothing. That is usually none."""
    return {finding.name: _share_moved(finding) for finding in judge_pair(_control_run(arm), arm).findings}


def _share_moved(finding: Finding) -> float:
    if finding.verdict == "identical":
        return 0.0
    if finding.difference is None:  # the two differ in kind
        return math.inf
    return max(finding.difference, finding.share_of_update or 0.0)


def _pinned_runs(arm: LoadedArm) -> LoadedArm:
    unnudged, *nudged = range(_CONTROL + 1, max(_run_counts(arm)))
    return _with_runs(_look_of(arm), [unnudged, unnudged, *nudged])


def _control_run(arm: LoadedArm) -> LoadedArm:
    return _with_runs(_look_of(arm), [_CONTROL, _CONTROL])


def _with_runs(look: LoadedArm, numbers: Sequence[int]) -> LoadedArm:
    """Make an arm of some runs of a look. An arm has its unnudged run twice."""
    tensors = {}
    for name, tensor in look.evidence.tensors.items():
        runs = [tensor.runs[number] for number in numbers]
        start = [tensor.start[number] for number in numbers if number < len(tensor.start)]
        tensors[name] = tensor.model_copy(update={"runs": runs, "start": start})
    return dataclasses.replace(look, evidence=look.evidence.model_copy(update={"tensors": tensors}))
