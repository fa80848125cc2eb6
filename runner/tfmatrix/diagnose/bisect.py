"""Find the release at which a case's behaviour changed, and write the paragraph about it."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from packaging.version import Version

from tfmatrix.diagnose import halving, responsible
from tfmatrix.diagnose.bisect_plan import BisectPlan, modes_of
from tfmatrix.diagnose.context import ExperimentContext, Setup
from tfmatrix.diagnose.followed import Followed
from tfmatrix.diagnose.tried import NO_ANSWER, Tried, exact_version, try_release
from tfmatrix.environments import releases
from tfmatrix.environments.locks import NoSuchTensorFlow
from tfmatrix.errors import NotRun, Problem, Unsupported
from tfmatrix.execution import freezing
from tfmatrix.execution.executor import Executor
from tfmatrix.judge.closer import judge_closely, needs_second_look
from tfmatrix.judge.pairs import judge_pair
from tfmatrix.judge.verdicts import AGREEING
from tfmatrix.plan import kinds
from tfmatrix.plan.cells import Cell
from tfmatrix.plan.modes import SCRIPT
from tfmatrix.report.phrases import ratio, sentence


@dataclass(frozen=True, kw_only=True)
class Bisection:
    case: str
    summary: str
    findings: dict[str, Any]  # the keys of the JSON, which docs/explain.md lists


@dataclass(frozen=True, kw_only=True)
class Ends:
    """The case, as it ran in the releases of --old and --new."""

    context: ExperimentContext
    old: Tried
    new: Tried


@dataclass(frozen=True, kw_only=True)
class Change:
    """Where the search ended."""

    last_old: Tried
    first_new: Tried
    undecided: list[str]  # the skipped releases between those two
    tried: list[str]
    skipped: dict[str, str]  # the reason, by release


# ---- The two ends


def run_ends(executor: Executor, plan: BisectPlan, asked_mode: str | None) -> Ends:
    """Run the case at both ends, from one fixture. Unless a mode is asked for, a script runs in those that it has."""
    modes = modes_of(plan.case, asked_mode)
    old_cell = plan.cell_at(plan.old)
    new_cell = plan.cell_at(plan.new)

    old_version = _version_of_end(executor, old_cell, "--old")
    new_version = _version_of_end(executor, new_cell, "--new")
    if Version(old_version) >= Version(new_version):
        raise Problem(f"--old must be earlier than --new, and {old_version} is not earlier than {new_version}")

    context = _freeze(executor, plan, old_cell, new_cell)
    may_leave_out = asked_mode is None and kinds.KINDS[plan.case.kind].is_captured
    if may_leave_out and not _may_train(context, [old_cell, new_cell]):
        modes = tuple(mode for mode in modes if mode != SCRIPT)

    old = try_release(context, old_cell, modes)
    new = try_release(context, new_cell, modes)
    if may_leave_out:
        old, new = _in_shared_modes(old, new)
    _check_has_modes(old)
    _check_has_modes(new)
    return Ends(context=context, old=old, new=new)


def with_second_looks(ends: Ends) -> Ends:
    """If a large fault could hide at the ends, have them and every other release take a second look."""
    context = ends.context
    modes = list(ends.old.arms)
    pairs = [(ends.new.arms[mode], ends.old.arms[mode]) for mode in modes]
    for end in (ends.old, ends.new):
        pairs += [(end.arms[mode], end.arms[modes[0]]) for mode in modes[1:]]
    if not any(needs_second_look(judge_pair(ours, theirs, context.case.limit)) for ours, theirs in pairs):
        return ends

    deciding = context.decide(Setup(ends.old.cell, modes[0])).evidence
    if deciding.pinning is None:
        context.executor.progress.say(sentence(f"A second look cannot be taken: {deciding.detail}"))
        return ends

    context = dataclasses.replace(context, decisions=deciding.pinning.decisions)
    old = try_release(context, ends.old.cell, modes)
    new = try_release(context, ends.new.cell, modes)
    return Ends(context=context, old=old, new=new)


def _version_of_end(executor: Executor, cell: Cell, flag: str) -> str:
    try:
        return exact_version(executor, cell)
    except NoSuchTensorFlow as problem:  # its own message names a key of the matrix file
        reason = problem.reason
    except (NotRun, Unsupported, Problem) as problem:
        reason = str(problem)
    raise Problem(f"{flag} {cell.environment.tensorflow}: {reason}")


def _freeze(executor: Executor, plan: BisectPlan, old: Cell, new: Cell) -> ExperimentContext:
    case = executor.record(plan.case)
    fixtures = freezing.freeze(executor, [case], [old, new], given={})

    fixture = fixtures.digests.get(case.name)
    if fixture is None and not kinds.KINDS[case.kind].runs_as_written:
        executor.workers.machine(old)  # raises the reason, if it lies with the cell
        raise Problem(f"{case.name} builds at neither end: {fixtures.why_not(executor.cache, case.name)}")
    return ExperimentContext(executor, case, fixture)


def _may_train(context: ExperimentContext, cells: Sequence[Cell]) -> bool:
    """A script that does not train has no run to its end, since each mode runs all of it."""
    for cell in cells:
        facts = context.executor.describe(cell, context.case).facts
        if facts and not facts.trains:
            return False
    return True


def _in_shared_modes(old: Tried, new: Tried) -> tuple[Tried, Tried]:
    """Leave out the modes that a script was never written for, unless that leaves none."""
    shared = []
    for mode in old.arms:
        if all(end.arms[mode].evidence.status != "unsupported" for end in (old, new)):
            shared.append(mode)
    if not shared:
        return old, new

    def narrowed(end: Tried) -> Tried:
        return dataclasses.replace(end, arms={mode: end.arms[mode] for mode in shared})

    return narrowed(old), narrowed(new)


def _check_has_modes(end: Tried) -> None:
    for mode, arm in end.arms.items():
        if arm.evidence.status == "unsupported":
            raise Problem(f"{end.version} has no {mode} mode for this case: {arm.evidence.detail}")


# ---- The search


def find_change(plan: BisectPlan, ends: Ends, followed: Followed) -> Change:
    """Halve the releases between the ends, until the last old and the first new one are known."""
    executor = ends.context.executor
    tried = {ends.old.version: ends.old, ends.new.version: ends.new}
    skipped = {}

    def is_old(version: str) -> bool | None:
        try:
            release = try_release(ends.context, plan.cell_at(version), followed.modes)
            answer = followed.is_old(release.arms)
        except NO_ANSWER as reason:
            skipped[version] = str(reason)
            executor.progress.say(sentence(f"Skipping {version}: {reason}"))
            return None
        tried[version] = release
        return answer

    versions = _versions(ends)
    last_old, first_new = halving.narrow(versions, is_old)
    return Change(
        last_old=tried[last_old],
        first_new=tried[first_new],
        undecided=versions[versions.index(last_old) + 1 : versions.index(first_new)],
        tried=list(tried),
        skipped=skipped,
    )


def _versions(ends: Ends) -> list[str]:
    """List both ends and the releases between them, in order."""
    executor = ends.context.executor
    platform = ends.old.cell.environment.platform
    with executor.progress.doing("listing the releases"):
        between = releases.between(ends.old.version, ends.new.version, platform, executor.environments.context)
    return [ends.old.version, *between, ends.new.version]


# ---- The answer


def no_change(ends: Ends, asked_mode: str | None) -> Bisection:
    """Say that the two ends behave alike."""
    case = ends.context.case.name
    versions = f"{ends.old.version} and {ends.new.version}"

    agreeing = []
    weak = []
    for mode in [asked_mode] if asked_mode else ends.old.arms:
        outcome = judge_closely(ends.new.arms[mode], ends.old.arms[mode], ends.context.case.limit)
        if outcome.verdict in AGREEING:
            agreeing.append(mode)
        if outcome.second_look and outcome.second_look.is_weak:
            weak.append(outcome.second_look)

    if agreeing:
        modes = " and ".join(agreeing)
        summary = f"{case} behaves alike in {versions}: the same verdicts, and values that agree in {modes} mode."
    else:
        summary = f"{case} ends normally in {versions}, but no value was compared, so a change would not show."

    if weak:
        advice = f"a second look cannot settle it: {weak[0].why_weak}" if weak[0].why_weak else "try `--closer`"
        summary += f" But a change under {ratio(max(look.blind_spot for look in weak))} could hide; {advice}."

    findings: dict[str, Any] = dict.fromkeys(["last_old", "first_new", "followed", "mode", "responsible"])
    findings.update(tried=[ends.old.version, ends.new.version], skipped=[])
    return Bisection(case=case, summary=summary, findings=findings)


def account_for(change: Change, ends: Ends, followed: Followed) -> Bisection:
    """Say what changed, where, and whether TensorFlow or Keras is responsible. That may take one more try."""
    case = ends.context.case.name
    last_old = change.last_old
    first_new = change.first_new
    blame = responsible.find(ends.context, followed, last_old, first_new)

    candidates = " or ".join([*change.undecided, first_new.version])
    parts = [
        f"{case} changed in {candidates}; the last release that is known to be as before is {last_old.version}.",
        f"This follows {followed}.",
        followed.change(last_old, first_new),
    ]
    if not followed.alike(first_new.arms, ends.new.arms):
        parts.append(f"It changes again between {first_new.version} and {ends.new.version}.")
    parts += [blame.text, _python_change(last_old, first_new)]

    skipped = []
    for version, reason in change.skipped.items():
        parts.append(sentence(f"Skipped {version}: {reason}"))
        skipped.append({"version": version, "reason": reason})

    findings = {
        "last_old": last_old.version,
        "first_new": first_new.version,
        "followed": followed.json_name,
        "mode": followed.mode,
        **blame.data,
        "tried": change.tried,
        "skipped": skipped,
        "undecided": change.undecided,
    }
    return Bisection(case=case, summary=" ".join(filter(None, parts)), findings=findings)


def _python_change(old: Tried, new: Tried) -> str:
    before = old.cell.environment.python
    after = new.cell.environment.python
    if before == after:
        return ""
    return f"Python changed too, from {before} to {after}; --cell python=… holds it still."
