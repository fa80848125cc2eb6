"""Compare one arm with another: first whether they can be compared at all, and then each tensor."""

import dataclasses
import functools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from tfmatrix.judge import allowances, draws, runtimes, signs, spellings, starts
from tfmatrix.judge.draws import UnlikeDraws
from tfmatrix.judge.rule import judge_tensor
from tfmatrix.judge.tensors import BFLOAT16_EPS, FLOAT16_EPS, TensorRuns
from tfmatrix.judge.values import is_computed_value
from tfmatrix.judge.verdicts import PASSING, Finding, SecondLook, worst
from tfmatrix.judge.views import Terms
from tfmatrix.store.documents import Summary, Tensor
from tfmatrix.store.results import LoadedArm
from tfmatrix.worker.shared import names
from tfmatrix.worker.shared.traits import Trait

# The two sides of a comparison: the arm that a row is about, and the arm that it is compared with.
OURS = 0
THEIRS = 1

_ABSENT = Summary(dtype="missing")
_MOST_NAMES = 6

Pairs = dict[str, tuple[TensorRuns, TensorRuns]]


@dataclass(frozen=True)
class Outcome:
    verdict: str
    reason: str = ""  # why no tensors were compared
    culprits: tuple[int, ...] = ()  # the sides that failed: OURS, THEIRS or both
    findings: list[Finding] = field(default_factory=list)
    firsts: dict[str, tuple[Summary, Summary]] = field(default_factory=dict)  # the unnudged runs
    notes: tuple[str, ...] = ()
    second_look: SecondLook | None = None  # None unless `closer.py` found it weak
    unlike_draws: tuple[UnlikeDraws, ...] = ()
    judged: tuple[LoadedArm, LoadedArm] | None = None  # the recordings compared, if they have random layers off
    were_signs_tried: bool = False  # whether what still diverges does so with the free signs fixed too


def judge_pair(a: LoadedArm, b: LoadedArm, limit: float | None = None) -> Outcome:
    """Compare two arms of one case. A layer that draws differently diverges, and the rest is judged without it."""
    if runtimes.are_on_two_backends(a, b) and not failure(a, b):
        return _judge_two_backends(a, b, limit)

    as_recorded = _judge_up_to_free_signs(a, b, limit)
    unlike = draws.unlike_draws(a, b)
    if not unlike or not any(finding.verdict == "diverges" for finding in as_recorded.findings):
        return as_recorded

    judged = draws.without_unlike_layers(a, b)
    rest = judge_as_recorded(*judged, limit)
    layers_off = {path for arm in judged for path in arm.evidence.layers_off}
    findings = [draws.finding_for(layer, layers_off) for layer in unlike] + rest.findings
    verdict = worst(finding.verdict for finding in findings)
    return dataclasses.replace(rest, verdict=verdict, findings=findings, unlike_draws=tuple(unlike), judged=judged)


def judge_converted(arm: LoadedArm, limit: float | None = None) -> Outcome:
    """Compare a converted model with the same forward pass in TensorFlow, which its own arm has recorded."""
    counterpart = runtimes.counterpart_of(arm)
    if counterpart is None:
        return failure(arm) or Outcome("incomparable", "the arm has no forward pass in TensorFlow to be held against")
    return dataclasses.replace(judge_as_recorded(arm, counterpart, limit), judged=(arm, counterpart))


def _judge_two_backends(a: LoadedArm, b: LoadedArm, limit: float | None) -> Outcome:
    judged = runtimes.for_two_backends(a, b)
    still_drawing = [path for arm in judged for path in arm.evidence.draws]
    if still_drawing:
        return Outcome("incomparable", f"the random numbers of {_listed(still_drawing)} could not be switched off")

    outcome = dataclasses.replace(judge_as_recorded(*judged, limit), judged=judged)
    if any(arm.evidence.layers_off for arm in judged):
        return dataclasses.replace(outcome, notes=(*outcome.notes, runtimes.RANDOM_LAYERS_OFF))
    return outcome


def _judge_up_to_free_signs(a: LoadedArm, b: LoadedArm, limit: float | None) -> Outcome:
    as_written = judge_as_recorded(a, b, limit)
    if as_written.verdict != "diverges":
        return as_written

    ours = signs.with_fixed_signs(a)
    theirs = signs.with_fixed_signs(b)
    if ours is None or theirs is None:
        return as_written

    findings = signs.reconsidered(as_written.findings, judge_as_recorded(ours, theirs, limit).findings)
    notes = as_written.notes
    if any(finding.has_fixed_signs for finding in findings):
        notes += (signs.NOTE,)
    verdict = worst(finding.verdict for finding in findings)
    return dataclasses.replace(as_written, verdict=verdict, findings=findings, notes=notes, were_signs_tried=True)


def judge_as_recorded(a: LoadedArm, b: LoadedArm, limit: float | None = None) -> Outcome:
    """Compare the tensors of two arms, whatever random numbers they drew."""
    failed = failure(a, b) or _quiet_failure(a, b)
    if failed:
        return dataclasses.replace(failed, notes=_notes_on_cpus(a, b))

    reason = _why_incomparable(a, b)
    if reason:
        return Outcome("incomparable", reason)

    respelled = spellings.other_spellings(a.evidence.tensors, b.evidence.tensors)
    pairs: Pairs = {}
    for name in a.evidence.tensors | b.evidence.tensors:
        if name not in respelled.values():
            their_name = respelled.get(name, name)
            pairs[name] = (_runs_or_start(name, a, other=b), _runs_or_start(their_name, b, other=a))

    outcome = _judge_tensors(pairs, terms_of(a, limit), a, b)
    return dataclasses.replace(outcome, notes=outcome.notes + _notes_on_spellings(respelled) + _notes_on_cpus(a, b))


def _quiet_failure(a: LoadedArm, b: LoadedArm) -> Outcome | None:
    """A script may end normally though something in it failed. That counts if it fails on one side alone."""
    for side, here, there in ((OURS, a, b), (THEIRS, b, a)):
        if there.evidence.extra.get("stopped_at"):  # it may not have come so far
            continue
        for key, sentence in here.evidence.extra.get("quiet_failures", {}).items():
            if key not in there.evidence.extra.get("quiet_failures", {}):
                return Outcome("error", f"it ends normally, but on this side alone {sentence}", culprits=(side,))
    return None


def _notes_on_cpus(a: LoadedArm, b: LoadedArm) -> tuple[str, ...]:
    """A reader takes two arms of one host for arms of one machine, but a scheduler may have placed them apart."""
    ours = a.evidence.machine
    theirs = b.evidence.machine
    if ours is None or theirs is None or ours.kind == theirs.kind:
        return ()

    cpus = " and ".join(sorted({ours.cpu, theirs.cpu}))
    if ours.cpu == theirs.cpu:
        cpus += ", with other instructions or another count of cores"
    return (f"the two sides did not run on one kind of CPU ({cpus}), which may be the cause of a difference",)


def _notes_on_spellings(respelled: Mapping[str, str]) -> tuple[str, ...]:
    if not respelled:
        return ()
    one, other = sorted(next(iter(respelled.items())))
    return (f"the output {one} is named {other} on the other side, so code that reads it by name would break",)


def judge_repeat(arm: LoadedArm) -> Outcome:
    """Compare an arm's first run with its second, which had the same inputs."""
    failed = failure(arm)
    if failed:
        return failed

    pairs = {name: _run_and_repeat(tensor, arm) for name, tensor in arm.evidence.tensors.items()}
    outcome = _judge_tensors(pairs, terms_of(arm), arm)
    return dataclasses.replace(outcome, firsts={}, notes=())  # the repeat's full tensors are not kept


def judge_reference(arm: LoadedArm, reference: LoadedArm, limit: float | None = None) -> Outcome:
    """Compare an arm with the case's reference(), in the outputs that the reference has."""
    failed = failure(arm, reference)
    if failed:
        return failed

    arm = draws.without_random_layers(arm)  # the reference does not have our draws
    ours = arm.evidence.tensors
    our_names = _names_in_step(reference.evidence.tensors, ours)
    pairs: Pairs = {}
    for name, tensor in reference.evidence.tensors.items():
        our_name = our_names[name]
        if our_name not in ours:
            reason = f"reference() returns {name}, which the step does not: it has {_listed(ours)}"
            return Outcome("error", reason, culprits=(THEIRS,))
        pairs[our_name] = (_without_repeat(ours[our_name].runs, arm), _without_repeat(tensor.runs, reference))

    outcome = _judge_tensors(pairs, terms_of(arm, limit, any_dtype=True), arm, reference)
    return _with_layers_off_noted(outcome, arm, reference)


def judge_same(arm: LoadedArm, limit: float | None = None) -> Outcome:
    """Compare the two sides of each SAME pair. A side is an output, or a container of outputs."""
    failed = failure(arm)
    if failed:
        return failed

    arm = draws.without_random_layers(arm)  # two calls of a layer draw two masks
    tensors = arm.evidence.tensors
    pairs: Pairs = {}
    for left, right in arm.evidence.same:
        suffixes = []
        for side in (left, right):
            within = [name for name in tensors if names.is_within(name, side)]
            if not within:
                reason = f"SAME names {side}, which the step does not return: it has {_listed(tensors)}"
                return Outcome("error", reason, culprits=(OURS,))
            suffixes += [name.removeprefix(side) for name in within]

        for suffix in dict.fromkeys(suffixes):
            name = names.of_pair(left + suffix, right + suffix)
            pairs[name] = (_runs_or_absent(left + suffix, arm), _runs_or_absent(right + suffix, arm))

    outcome = _judge_tensors(pairs, terms_of(arm, limit, any_dtype=True), arm)
    return _with_layers_off_noted(outcome, arm, arm)


def _with_layers_off_noted(outcome: Outcome, arm: LoadedArm, other: LoadedArm) -> Outcome:
    if not arm.evidence.layers_off:
        return outcome
    note = "random layers were off for the comparison with the reference, or of a SAME pair"
    return dataclasses.replace(outcome, notes=(*outcome.notes, note), judged=(arm, other))


def failure(*arms: LoadedArm) -> Outcome | None:
    """Return the outcome if an arm has no tensors to compare."""
    statuses = [arm.evidence.status for arm in arms]
    failed = [status for status in statuses if status != "ok"]
    if not failed:
        return None

    verdict = worst(failed)
    culprits = tuple(side for side, status in enumerate(statuses) if status == verdict)
    first_culprit = arms[culprits[0]]
    return Outcome(verdict, first_culprit.evidence.detail, culprits)


def terms_of(arm: LoadedArm, limit: float | None = None, any_dtype: bool = False) -> Terms:
    fixture = arm.fixture
    if not fixture:
        return Terms(limit=limit)

    return Terms(
        nudge=fixture.nudge,
        sixteen_bit=fixture.sixteen_bit,
        sixteen_bit_eps=FLOAT16_EPS if Trait.FLOAT16.value in fixture.traits else BFLOAT16_EPS,
        longest_sum=fixture.longest_sum,
        cross_entropy=fixture.cross_entropy,
        limit=limit,
        any_dtype=any_dtype,
    )


def repeats(arm: LoadedArm) -> list[Finding]:
    """Judge the tensors whose bits changed when the arm ran again."""
    findings = []
    for name, tensor in arm.evidence.tensors.items():
        if vars(tensor.runs[0]) == vars(tensor.runs[1]):  # quicker than pydantic's own comparison
            continue

        run, repeat = _run_and_repeat(tensor, arm)
        finding = judge_tensor(name, run, repeat, terms_of(arm))
        if finding.verdict == "diverges":
            finding = dataclasses.replace(finding, verdict="unstable")
        findings.append(finding)
    return findings


def _judge_tensors(pairs: Pairs, terms: Terms, *arms: LoadedArm) -> Outcome:
    """Judge each pair of tensors. A tensor that is unstable in one of the arms gets that verdict instead."""
    notes = []
    if arms[0].evidence.truncates_products != arms[-1].evidence.truncates_products and arms[0].fixture:
        terms = dataclasses.replace(terms, truncated_products=arms[0].fixture.bfloat16_products)
        notes.append(_note_on_truncation(terms.truncated_products))

    findings = {}
    firsts = {}
    for name, (ours, theirs) in pairs.items():
        findings[name] = judge_tensor(name, ours, theirs, terms, starts.sketches(name, arms))
        firsts[name] = (ours.runs[0], theirs.runs[0])

    culprits = []
    changed_in_repeat = {}
    for side, arm in enumerate(arms):
        changed = {finding.name: finding for finding in repeats(arm)}
        unstable = {name: finding for name, finding in changed.items() if finding.verdict == "unstable"}
        if unstable:
            culprits.append(side)
            findings.update(unstable)
        elif changed:
            changed_in_repeat = changed

    if changed_in_repeat:
        notes.append(f"two runs of one arm differ within the tolerance, in {_listed(changed_in_repeat)}")
    if arms[0].evidence.code != arms[-1].evidence.code:
        notes.append("the two sides ran different code for this case")

    verdict = worst(finding.verdict for finding in findings.values())
    has_values = any(is_computed_value(name, ours) for name, (ours, _) in firsts.items())
    if verdict in PASSING and not has_values:
        return Outcome("ran", _how_it_ran(arms, firsts), notes=tuple(notes))

    return Outcome(
        verdict=verdict,
        culprits=tuple(culprits),
        findings=list(findings.values()),
        firsts=firsts,
        notes=tuple(notes),
    )


def _note_on_truncation(products: int) -> str:
    return (
        "one side rounds its bfloat16 matrix products and the other cuts them short, as TensorFlow's own kernel does; "
        f"between the two, a difference under {allowances.for_truncation(products, scale=1):.1%} does not count"
    )


def _how_it_ran(arms: Sequence[LoadedArm], tensor_names: Collection[str]) -> str:
    for arm in arms:
        stopped_at = arm.evidence.extra.get("stopped_at")
        if stopped_at:
            return f"it raised no error until its time was up at {stopped_at}, and no value was compared"

    if names.END_OF_TEXT in tensor_names:
        return (
            "it ended normally, but no value was compared; print its results as numbers, "
            "or write a case whose step() returns them"
        )
    outputs = [name for name in tensor_names if name != names.EXIT_STATUS and not names.is_loaded(name)]
    if outputs:
        return f"it ended normally, but no value was compared, since every output is None or empty: {_listed(outputs)}"
    if names.EXIT_STATUS in tensor_names:
        return "it ended normally, but no value was compared; name the script's arrays in `outputs` to compare them"
    return "it ended normally, and no value was compared"


def _why_incomparable(a: LoadedArm, b: LoadedArm) -> str:
    ours = a.evidence
    theirs = b.evidence
    # Every scheme names and sketches alike, so the arms of a script, which has no fixture, compare under any two.
    if ours.scheme != theirs.scheme and (a.fixture or b.fixture):
        return "they ran under different schemes; run the newer again with `--fixtures` and the older results"
    if ours.start != theirs.start:
        return "they started from different fixtures; run `tfmatrix freeze` once, and give both runs its `--fixtures`"

    unmatched = _loaded_variables(a) ^ _loaded_variables(b)
    for path, _ in ours.unmatched.items() ^ theirs.unmatched.items():
        unmatched.add(path)
    if unmatched:
        return f"these variables cannot be matched: {_listed(unmatched)}; give them the same names and shapes in both"
    return ""


def _loaded_variables(arm: LoadedArm) -> set[str]:
    return {names.variable_path(name) for name in arm.evidence.tensors if names.is_loaded(name)}


def _names_in_step(reference_names: Collection[str], step_names: Collection[str]) -> dict[str, str]:
    """Find the step's name for each output of the reference.

    A list of gradients is named by its variables in the step, and by its positions in the reference.
    """

    @functools.cache
    def items_of(parent: str) -> list[str]:
        return [name for name in step_names if name.startswith(f"{parent}/") and not names.is_of_later_step(name)]

    found = {}
    for name in reference_names:
        parent, _, position = name.rpartition("/")
        is_by_position = name not in step_names and position.isdigit() and int(position) < len(items_of(parent))
        found[name] = items_of(parent)[int(position)] if is_by_position else name
    return found


def _runs_or_start(name: str, arm: LoadedArm, other: LoadedArm) -> TensorRuns:
    """Return an arm's runs of a tensor. For a variable that it left unchanged, the other arm's start stands in."""
    if name not in arm.evidence.tensors:
        start = other.evidence.tensors[name].start
        if start:
            return _without_repeat(start, other)
    return _runs_or_absent(name, arm)


def _runs_or_absent(name: str, arm: LoadedArm) -> TensorRuns:
    tensor = arm.evidence.tensors.get(name)
    if tensor is None:
        return TensorRuns([_ABSENT], arm.values)
    return _without_repeat(tensor.runs, arm)


def _without_repeat(runs: list[Summary], arm: LoadedArm) -> TensorRuns:
    return TensorRuns([runs[0], *runs[2:]], arm.values)


def _run_and_repeat(tensor: Tensor, arm: LoadedArm) -> tuple[TensorRuns, TensorRuns]:
    return TensorRuns([tensor.runs[0]], arm.values), TensorRuns([tensor.runs[1]], arm.values)


def _listed(tensor_names: Collection[str]) -> str:
    shown = ", ".join(sorted(tensor_names)[:_MOST_NAMES])
    if len(tensor_names) > _MOST_NAMES:
        return f"{shown} and {len(tensor_names) - _MOST_NAMES} more"
    return shown
