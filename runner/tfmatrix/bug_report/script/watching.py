"""Which tensors a script looks at, and how far apart they must be to count."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tfmatrix.bug_report.reported_row import Check, Subject
from tfmatrix.bug_report.script import variables
from tfmatrix.bug_report.script.arrays import Array, Value
from tfmatrix.errors import Problem
from tfmatrix.judge.closer import is_only_in_second_look
from tfmatrix.judge.elementwise import full_values
from tfmatrix.judge.pairs import judge_as_recorded
from tfmatrix.judge.verdicts import FAILING, Finding
from tfmatrix.judge.views import ABSOLUTE, RELATIVE
from tfmatrix.store.documents import Summary, is_whole
from tfmatrix.store.results import LoadedArm
from tfmatrix.worker.shared import names

MISSING = Summary(dtype="missing")

_MOST_TENSORS = 4
_LOW_BITS = 1 << 24  # what the second view of a large integer holds
_TIMES_THE_ROUND_OFF = 10  # the least limit where nothing failed
_SHARE_OFF_BY_ONE = 0.05  # of 8-bit integers, which are often rounded floats


@dataclass(frozen=True, kw_only=True)
class Watch:
    name: str
    limit: float  # on the L2 distance. With 0 any difference counts, and with infinity only one in kind.
    clip: float | None  # the size to which the values are clipped, where huge ones would hide the rest
    differs_in_dtype: bool
    recorded: Value | Summary | None  # the other cell's: a Summary where it has no numbers


def watches(subject: Subject) -> list[Watch]:
    if subject.check in (Check.ERROR, Check.CRASH, Check.RUN):
        return []

    findings = _findings_worth_showing(subject)
    found = []
    for finding in findings.easiest_first:
        watch = _watch(finding, subject)
        if watch:
            found.append(watch)
        if len(found) == _MOST_TENSORS:
            break

    if not found:
        raise Problem(
            f"a script cannot check {findings.worst.name}: these results lack its full values or its place in the "
            "model; use the run's own folder, or have the step return it"
        )
    return found


def tensor_names(watches: Sequence[Watch]) -> list[str]:
    """List the tensors that a script reads, which are two for a SAME pair."""
    found = []
    for watch in watches:
        found += names.members(watch.name)
    return found


@dataclass(frozen=True)
class _Findings:
    worst: Finding
    easiest_first: list[Finding]


def _findings_worth_showing(subject: Subject) -> _Findings:
    comparison = subject.row.comparison
    worst_first = [finding for finding in comparison.failing if finding.verdict == comparison.verdict]
    if comparison.unlike_draws:  # a script can watch only the tensors that the draws change
        findings = judge_as_recorded(subject.arm, subject.other, subject.case.limit).findings
        worst_first = [finding for finding in findings if finding.verdict == comparison.verdict]
    if is_only_in_second_look(worst_first):
        raise Problem(
            f"only a second look shows the fault in {worst_first[0].name}, and a plain script would see noise in its "
            "place; share the results, which hold the evidence, or cut the case down to that layer and run it again"
        )
    worst_first = [finding for finding in worst_first if not finding.is_pinned]
    if not worst_first:
        as_written = [finding for finding in comparison.findings if not finding.has_fixed_signs]
        worst_first = sorted(as_written, key=lambda finding: -finding.distance)
    if not worst_first:
        raise Problem("the two sides differ only in the free signs of their vectors, so a script has no fault to show")

    # What the step returns is the easiest to read, and an optimizer's slots are the hardest to find.
    outputs = []
    weights = []
    not_slots = []
    for finding in worst_first:
        place = variables.place_of(subject.arm, finding.name)
        if place is None:
            outputs.append(finding)
            not_slots.append(finding)
        elif not place.is_in_optimizer:
            weights.append(finding)
            not_slots.append(finding)

    if not not_slots:
        return _Findings(worst=worst_first[0], easiest_first=worst_first)
    return _Findings(worst=not_slots[0], easiest_first=outputs + weights)


def _watch(finding: Finding, subject: Subject) -> Watch | None:
    """Say how to watch a tensor, or give None if a script cannot."""
    arm = subject.arm
    name = names.members(finding.name)[0]
    is_out_of_reach = variables.is_variable(arm, name) and not variables.place_of(arm, name)
    if is_out_of_reach and not subject.needs_worker:
        return None

    recorded = None
    if subject.check is Check.BASELINE:
        recorded = _recorded(name, ours=arm, theirs=subject.other)
        if recorded is None:
            return None

    runs = [side.evidence.tensors[name].runs[0] for side in (arm, subject.other) if name in side.evidence.tensors]
    has_two_dtypes = len({run.dtype for run in runs}) > 1
    return Watch(
        name=finding.name,
        limit=_limit(finding, _dtype_with_numbers(runs)),
        clip=finding.clip,
        differs_in_dtype=has_two_dtypes and finding.verdict in FAILING and subject.check is not Check.REFERENCE,
        recorded=recorded,
    )


def _dtype_with_numbers(runs: Sequence[Summary]) -> str:
    """Give the dtype of the first run that has numbers, or else of the first run."""
    for run in runs:
        if run.sketch:
            return run.dtype
    if runs:
        return runs[0].dtype
    return MISSING.dtype


def _limit(finding: Finding, dtype: str) -> float:
    """Place the limit between the recorded fault and what round-off could do; with no fault, well above round-off."""
    is_exact = not dtype.startswith(("float", "bfloat", "complex"))
    smallest_visible = finding.visible_distance

    if finding.verdict not in FAILING:
        tolerance = 0.0
        if not is_exact:
            tolerance = ABSOLUTE * math.sqrt(finding.size) + RELATIVE * finding.scale
        return max(smallest_visible, _TIMES_THE_ROUND_OFF * finding.distance, tolerance)

    if finding.difference is None:  # the two differ in kind
        return 0 if is_exact else math.inf
    if dtype in ("int8", "uint8"):  # a few values may be off by one
        return min(finding.distance / 2, math.sqrt(_SHARE_OFF_BY_ONE * finding.size))
    return min(finding.distance / 2, math.sqrt(smallest_visible * finding.distance))


def _recorded(name: str, ours: LoadedArm, theirs: LoadedArm) -> Value | Summary | None:
    """Give the other cell's value of a tensor, or None if the results no longer hold the full tensor."""
    if name in theirs.evidence.tensors:
        owner = theirs
        runs = theirs.evidence.tensors[name].runs
    else:  # it may be a variable that the other arm left as it was
        owner = ours
        runs = ours.evidence.tensors[name].start
    if not runs:
        return MISSING

    run = runs[0]
    if run.sketch is None:
        return run
    flat = full_values(owner, run)
    if flat is None:
        return None

    if run.second and is_whole(run) and run.dtype in ("int64", "uint64"):
        flat = _with_low_bits(flat, owner.values[slice(*run.second)], run.dtype)
    if run.dtype.startswith("complex"):
        flat = np.ascontiguousarray(flat, np.float64).view(np.complex128)

    is_numpy_dtype = run.dtype in np.sctypeDict and run.dtype != "bfloat16"
    array = flat.astype(run.dtype if is_numpy_dtype else np.float32)
    return Value(array.reshape(run.shape), run.dtype)


def _with_low_bits(rounded: Array, low_bits: Array, dtype: str) -> Array:
    """Rebuild large integers, of which float64 lost the low bits."""
    exact = []
    for near, low in zip(map(int, rounded), map(int, low_bits), strict=True):
        high = (near - low + _LOW_BITS // 2) // _LOW_BITS
        exact.append(high * _LOW_BITS + low)
    return np.array(exact, dtype)
