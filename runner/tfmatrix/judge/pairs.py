"""Hold one arm against another: whether they can be compared at all, and then each tensor."""

import dataclasses
from dataclasses import dataclass, field

from tfmatrix.judge.rule import TensorRuns, Terms, judge_tensor
from tfmatrix.judge.verdicts import Finding, worst
from tfmatrix.store.documents import Summary, Tensor
from tfmatrix.store.results import LoadedArm

_ABSENT = Summary(dtype="missing")

Pairs = dict[str, tuple[TensorRuns, TensorRuns]]


@dataclass(frozen=True)
class Outcome:
    verdict: str
    reason: str = ""  # why no tensors were compared
    culprits: tuple[int, ...] = ()  # the sides that failed: 0, 1 or both
    findings: list[Finding] = field(default_factory=list)
    firsts: dict[str, tuple[Summary, Summary]] = field(default_factory=dict)  # the unnudged runs
    notes: tuple[str, ...] = ()


def _side(runs: list[Summary], arm: LoadedArm) -> TensorRuns:
    return TensorRuns([runs[0], *runs[2:]], arm.values)


def _sides(name: str, a: LoadedArm, b: LoadedArm) -> tuple[TensorRuns, TensorRuns]:
    def side(arm: LoadedArm, other: LoadedArm) -> TensorRuns:
        if tensor := arm.evidence.tensors.get(name):
            return _side(tensor.runs, arm)
        start = other.evidence.tensors[name].start  # a variable that this arm left as it was
        return _side(start, other) if start else TensorRuns([_ABSENT], arm.values)

    return side(a, b), side(b, a)


def terms_of(arm: LoadedArm, limit: float | None = None, any_dtype: bool = False) -> Terms:
    fixture = arm.fixture
    return Terms(fixture.nudge, fixture.sixteen_bit, limit, any_dtype) if fixture else Terms(limit=limit)


def _repeat(tensor: Tensor, arm: LoadedArm) -> tuple[TensorRuns, TensorRuns]:
    return TensorRuns(tensor.runs[:1], arm.values), TensorRuns(tensor.runs[1:2], arm.values)


def repeats(arm: LoadedArm) -> list[Finding]:
    """The tensors whose bits changed when the arm ran again."""
    changed = {name: t for name, t in arm.evidence.tensors.items() if vars(t.runs[0]) != vars(t.runs[1])}
    findings = (judge_tensor(name, *_repeat(tensor, arm), terms_of(arm)) for name, tensor in changed.items())
    return [dataclasses.replace(f, verdict="unstable") if f.verdict == "diverges" else f for f in findings]


def _names(names: set[str]) -> str:
    return ", ".join(sorted(names)[:6]) + (f" and {len(names) - 6} more" if len(names) > 6 else "")


def _why_incomparable(a: LoadedArm, b: LoadedArm) -> str:
    ours, theirs = a.evidence, b.evidence
    if ours.scheme != theirs.scheme:
        return "they were sketched under different schemes; run both with one version of tfmatrix"
    if ours.start != theirs.start:
        return "they started from different fixtures; run `tfmatrix freeze` once, and give both runs its `--fixtures`"
    unmatched = {name for name, _ in ours.unmatched.items() ^ theirs.unmatched.items()}
    loaded_a, loaded_b = ({name for name in e.tensors if name.startswith("loaded/")} for e in (ours, theirs))
    if unmatched := unmatched | {name.removeprefix("loaded/") for name in loaded_a ^ loaded_b}:
        return f"these variables cannot be matched: {_names(unmatched)}; give them the same names and shapes in both"
    return ""


def failure(*arms: LoadedArm) -> Outcome | None:
    """The outcome if an arm has no tensors to compare."""
    status = worst(arm.evidence.status for arm in arms if arm.evidence.status != "ok")
    culprits = tuple(index for index, arm in enumerate(arms) if arm.evidence.status == status)
    return Outcome(status, arms[culprits[0]].evidence.detail, culprits) if culprits else None


def _judged(pairs: Pairs, terms: Terms, *arms: LoadedArm) -> Outcome:
    notes: tuple[str, ...] = ()
    findings = {name: judge_tensor(name, *sides, terms) for name, sides in pairs.items()}
    firsts = {name: (a.runs[0], b.runs[0]) for name, (a, b) in pairs.items()}
    culprits = []
    for index, arm in enumerate(arms):
        changed = repeats(arm)
        if unstable := [finding for finding in changed if finding.verdict == "unstable"]:
            culprits.append(index)
            findings |= {finding.name: finding for finding in unstable}
        elif changed:
            notes = (f"two runs of one arm differ within the tolerance, in {_names({f.name for f in changed})}",)
    if len({arm.evidence.code for arm in arms}) > 1:
        notes += ("the two sides ran different code for this case",)
    verdict = worst(finding.verdict for finding in findings.values())
    return Outcome(verdict, "", tuple(culprits), list(findings.values()), firsts, notes)


def judge_pair(a: LoadedArm, b: LoadedArm, limit: float | None = None) -> Outcome:
    if failed := failure(a, b):
        return failed
    if reason := _why_incomparable(a, b):
        return Outcome("incomparable", reason)
    names = dict.fromkeys([*a.evidence.tensors, *b.evidence.tensors])
    return _judged({name: _sides(name, a, b) for name in names}, terms_of(a, limit), a, b)


def judge_repeat(arm: LoadedArm) -> Outcome:
    if failed := failure(arm):
        return failed
    outcome = _judged({name: _repeat(tensor, arm) for name, tensor in arm.evidence.tensors.items()}, terms_of(arm), arm)
    return dataclasses.replace(outcome, firsts={}, notes=())  # the repeat's full tensors are not kept


def judge_reference(arm: LoadedArm, reference: LoadedArm, limit: float | None = None) -> Outcome:
    if failed := failure(arm, reference):
        return failed
    ours, theirs = arm.evidence.tensors, reference.evidence.tensors
    pairs: Pairs = {}
    for name, tensor in theirs.items():
        parent, _, index = name.rpartition("/")
        # A list of gradients is named by its variables in the step, and by its positions in the reference.
        listed = [key for key in ours if key.startswith(f"{parent}/") and "@" not in key]
        own = name if name in ours or not index.isdigit() or int(index) >= len(listed) else listed[int(index)]
        if own not in ours:
            return Outcome(
                "error", f"reference() returns {name}, which the step does not: it has {_names(set(ours))}", (1,)
            )
        pairs[own] = _side(ours[own].runs, arm), _side(tensor.runs, reference)
    return _judged(pairs, terms_of(arm, limit, any_dtype=True), arm, reference)


def judge_same(arm: LoadedArm, limit: float | None = None) -> Outcome:
    """Each name of a SAME pair is an output, or a container of outputs."""
    if failed := failure(arm):
        return failed
    tensors, pairs = arm.evidence.tensors, {}
    for left, right in arm.evidence.same:
        ends = [
            [n.removeprefix(side) for n in tensors if n == side or n.startswith((f"{side}/", f"{side}@"))]
            for side in (left, right)
        ]
        if not all(ends):
            unknown = right if ends[0] else left
            return Outcome(
                "error", f"SAME names {unknown}, which the step does not return: it has {_names(set(tensors))}", (0,)
            )
        for end in dict.fromkeys(ends[0] + ends[1]):
            a, b = (
                _side(t.runs, arm) if (t := tensors.get(s + end)) else TensorRuns([_ABSENT], arm.values)
                for s in (left, right)
            )
            pairs[f"{left}{end} = {right}{end}"] = a, b
    return _judged(pairs, terms_of(arm, limit, any_dtype=True), arm)
