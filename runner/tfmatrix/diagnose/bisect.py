"""Find the release at which a case's behaviour changed, and whether TensorFlow or Keras changed it."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from packaging.version import Version

from tfmatrix.diagnose import halving
from tfmatrix.diagnose.bisect_plan import modes_of
from tfmatrix.diagnose.experiments import Answer, ExperimentContext, Setup
from tfmatrix.diagnose.followed import Arms, Unclear, Values, Verdict, to_follow
from tfmatrix.environments import releases
from tfmatrix.environments.requirements import distribution
from tfmatrix.errors import NotRun, Problem, Unsupported
from tfmatrix.execution import freezing
from tfmatrix.execution.executor import Executor
from tfmatrix.plan.cases import SCRIPT
from tfmatrix.plan.cells import Cell
from tfmatrix.plan.versions import release
from tfmatrix.report.sentences import sentence
from tfmatrix.store.documents import CaseRecord

_KERAS_3 = (2, 16)  # the first TensorFlow that runs with a Keras other than its own


@dataclass(frozen=True)
class Tried:
    cell: Cell
    version: str
    keras: str  # empty where it is a part of TensorFlow
    arms: Arms


def _version(executor: Executor, cell: Cell) -> str:
    """What "2.18" or "nightly" came to."""
    wanted = cell.environment
    return executor.environments.lock(cell).packages.get(distribution(wanted.version, wanted.platform), wanted.version)


def _try(context: ExperimentContext, cell: Cell, modes: Sequence[str]) -> Tried:
    executor = context.executor
    packages = executor.environments.lock(cell).packages
    try:
        with executor.progress.doing(f"trying {cell.environment}"):
            arms = context.run_all([Setup(cell, mode) for mode in modes])
    finally:
        executor.workers.release(cell)
    keras = next((packages[name] for name in ("tf-keras", "keras", "keras-nightly") if name in packages), "")
    return Tried(cell, _version(executor, cell), keras, dict(zip(modes, arms, strict=True)))


def _context(executor: Executor, case: CaseRecord, ends: Sequence[Cell]) -> ExperimentContext:
    frozen = freezing.freeze(executor, [case], ends, {})
    if case.kind != SCRIPT and case.name not in frozen.digests:
        executor.workers.machine(ends[0])  # raises the reason, if it lies with the cell
        raise Problem(f"{case.name} builds at neither end: {frozen.why_not(executor.cache, case.name)}")
    return ExperimentContext(executor, case, frozen.digests.get(case.name))


def _may_use_keras(context: ExperimentContext, cell: Cell) -> bool:
    if context.case.kind == "model" or cell.environment.packages:
        return True
    return any(
        b"keras" in context.executor.cache.blob(blob)
        for name, blob in context.case.files.items()
        if name.endswith(".py")
    )


def crossings(old: Tried, new: Tried) -> Iterator[tuple[Tried, str]]:
    """One end's TensorFlow with the other's Keras, as a value of the `keras` axis."""
    if release(old.version) < _KERAS_3 <= release(new.version) and release(new.keras)[0] > 2:
        yield new, "legacy"
    elif release(old.version) >= _KERAS_3 and old.cell.environment.keras != "legacy":
        yield from ((new, old.keras), (old, new.keras))


def _responsible(context: ExperimentContext, followed: Verdict | Values, old: Tried, new: Tried) -> Answer:
    data: dict[str, Any] = {"keras": {"last_old": old.keras, "first_new": new.keras}, "responsible": "tensorflow"}
    if old.keras == new.keras:
        return Answer(f"Both have Keras {old.keras}." if old.keras else "", data)
    text = f"Keras changed too, from {old.keras or 'the built-in one'} to {new.keras}"
    if not _may_use_keras(context, old.cell):
        return Answer(f"{text}, but the case does not use it.", data)
    reason = "these releases each run only with their own"
    for end, keras in crossings(old, new):
        cell = dataclasses.replace(end.cell, environment=dataclasses.replace(end.cell.environment, keras=keras))
        try:
            crossed = _try(context, cell, followed.modes)
            followed.is_old(crossed.arms)
        except (NotRun, Unsupported, Unclear, Problem) as failure:
            reason = str(failure)
            continue
        like = next((side for side in (old, new) if followed.alike(crossed.arms, side.arms)), None)
        text += f". TensorFlow {end.version} with Keras {crossed.keras} behaves like "
        if like is None:
            return Answer(f"{text}neither, so both have a part in it.", {**data, "responsible": "both"})
        who = "TensorFlow" if like is end else "Keras"
        return Answer(f"{text}{like.version}, so {who} is responsible.", {**data, "responsible": who.lower()})
    return Answer(sentence(f"{text}, and the two could not be told apart: {reason}"), {**data, "responsible": None})


def _ends(executor: Executor, cells: Sequence[Cell], modes: Sequence[str]) -> tuple[ExperimentContext, Tried, Tried]:
    for flag, cell in zip(("--old", "--new"), cells, strict=True):
        try:
            executor.environments.lock(cell)
        except (NotRun, Unsupported, Problem) as reason:
            raise Problem(f"{flag} {cell.environment.tensorflow}: {str(reason).removeprefix('tensorflow: ')}") from None
    versions = [_version(executor, cell) for cell in cells]
    if Version(versions[0]) >= Version(versions[1]):
        raise Problem(f"--old must be earlier than --new, and {versions[0]} is not earlier than {versions[1]}")
    context = _context(executor, executor.record(executor.matrix.cases[0]), cells)
    old, new = (_try(context, cell, modes) for cell in cells)
    for end in (old, new):
        for mode, arm in end.arms.items():
            if arm.evidence.status == "unsupported":
                raise Problem(f"{end.version} has no {mode} mode for this case: {arm.evidence.detail}")
    return context, old, new


def bisect(executor: Executor, cell_at: Callable[[str], Cell], span: tuple[str, str], mode: str | None) -> Answer:
    modes = modes_of(executor.matrix.cases[0], mode)
    context, old, new = _ends(executor, [cell_at(version) for version in span], modes)
    tried, skipped, name = {old.version: old, new.version: new}, dict[str, str](), context.case.name
    followed = to_follow(modes, old.arms, new.arms, context.case.limit, mode)
    if followed is None:
        ran = [mode] if mode else [each for each in modes if old.arms[each].evidence.status == "ok"]
        text = f"{name} behaves alike in {old.version} and {new.version}: the same verdicts, and values that agree"
        nothing = dict.fromkeys(("last_old", "first_new", "followed", "mode", "responsible"))
        return Answer(f"{text} in {' and '.join(ran)} mode.", {**nothing, "tried": list(tried), "skipped": []})

    def is_old(version: str) -> bool | None:
        try:
            tried[version] = _try(context, cell_at(version), followed.modes)
            return followed.is_old(tried[version].arms)
        except (NotRun, Unsupported, Unclear, Problem) as reason:
            skipped[version] = str(reason)
            executor.progress.say(sentence(f"Skipping {version}: {reason}"))
            return None

    with executor.progress.doing("listing the releases"):
        inner = releases.between(old.version, new.version, old.cell.environment.platform, executor.environments.context)
    ordered = [old.version, *inner, new.version]
    pair = halving.narrow(ordered, is_old)
    last_old, first_new = (tried[version] for version in pair)
    unsure = ordered[ordered.index(pair[0]) + 1 : ordered.index(pair[1])]
    where = f"in {' or '.join([*unsure, pair[1]])}; the last release that is known to be as before is {pair[0]}"
    blame = _responsible(context, followed, last_old, first_new)
    parts = [f"{name} changed {where}. This follows {followed}.", followed.change(last_old.arms, first_new.arms, pair)]
    if not followed.alike(first_new.arms, new.arms):
        parts.append(f"It changes again between {pair[1]} and {new.version}.")
    parts.append(blame.text)
    pythons = [end.cell.environment.python for end in (last_old, first_new)]
    if pythons[0] != pythons[1]:
        parts.append(f"Python changed too, from {pythons[0]} to {pythons[1]}; --cell python=… holds it still.")
    parts += [sentence(f"Skipped {version}: {reason}") for version, reason in skipped.items()]
    data = {
        "last_old": pair[0],
        "first_new": pair[1],
        "followed": type(followed).__name__.lower(),
        "mode": followed.mode,
        **blame.data,
        "tried": [version for version in tried if version not in skipped],
        "skipped": [{"version": version, "reason": reason} for version, reason in skipped.items()],
        "undecided": unsure,
    }
    return Answer(" ".join(filter(None, parts)), data, explains=True)
