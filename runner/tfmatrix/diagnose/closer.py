"""Take the second looks of a run: choose the arms that need one, and pin those of a case to one set of decisions."""

import contextlib
import functools
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass

from tfmatrix.errors import NotRun, Unsupported
from tfmatrix.execution import looks
from tfmatrix.execution.arms import arm_job
from tfmatrix.execution.jobs import Job
from tfmatrix.execution.run import Run
from tfmatrix.execution.threads import in_parallel
from tfmatrix.execution.worker_pool import worker_key
from tfmatrix.judge import weak_arms
from tfmatrix.judge.views import FULL_NUDGE
from tfmatrix.plan.cells import Cell
from tfmatrix.store.documents import Arm, CaseRecord, Evidence
from tfmatrix.store.results import Results
from tfmatrix.store.shared_decisions import SharedDecisions

_WORKERS_AT_ONCE = 2  # so that one imports TensorFlow while the last looks of another finish
_NOT_NEEDED = Evidence(
    status="not-run",
    detail="a side did not take it, since no row of its own run or shard was weak; run both cells together",
)

_Step = tuple[Cell, Callable[[], None]]


@dataclass
class _Look:
    """One look, and the arms that it serves."""

    job: Job
    arms: list[Arm]
    evidence: str | None = None


class _CaseLooks:
    """The looks of one case. The first is the one that decides, unless there are decisions already."""

    def __init__(self, current: Run, wanted: Sequence[_Look], decisions: str | None) -> None:
        self._current = current
        self._executor = current.executor
        self._looks = sorted(wanted, key=lambda look: not looks.can_decide(look.job))
        self._decisions = decisions

    def steps_to_decide(self) -> list[_Step]:
        if self._decisions:
            return []
        return [(self._looks[0].job.cell, self._decide)]

    def steps_to_follow(self) -> list[_Step]:
        steps: list[_Step] = []
        for look in self._looks:
            if look.evidence is None and self._decisions:
                steps.append((look.job.cell, functools.partial(self._follow, look, self._decisions)))
        return steps

    def forget_if_none_fits(self) -> bool:
        """Drop decisions from elsewhere that no arm could follow, as after a change to the case. Says if it did."""
        if any(look.evidence and looks.decisions_in(self._executor, look.evidence) for look in self._looks):
            return False
        self._decisions = None
        for look in self._looks:
            look.evidence = None
        return True

    def _decide(self) -> None:
        first = self._looks[0]
        evidence = looks.decide(self._executor, first.job)
        self._decisions = looks.decisions_in(self._executor, evidence)

        if self._decisions is None:  # its reason is that of them all
            for look in self._looks:
                self._keep(look, evidence)
        elif looks.can_decide(first.job):
            self._keep(first, evidence)

    def _follow(self, look: _Look, decisions: str) -> None:
        self._keep(look, looks.follow(self._executor, look.job, decisions))

    def _keep(self, look: _Look, evidence: str) -> None:
        look.evidence = evidence
        for arm in look.arms:
            self._current.looks[arm.case, arm.cell, arm.mode] = evidence


def look_closer(current: Run, shared: Mapping[str, SharedDecisions]) -> None:
    """Fill in the looks of a run whose arms have ended. After Ctrl-C it returns too, with those that it has."""
    if current.interrupted:
        return
    try:
        with current.executor.cache.room_kept():
            _look_closer(current, shared)
    except KeyboardInterrupt:
        current.interrupted = True
        current.executor.close()


def _look_closer(current: Run, shared: Mapping[str, SharedDecisions]) -> None:
    results = Results(current.manifest(), current.executor.cache)
    not_needed = results.store.put(_NOT_NEEDED)

    cases = {}
    for case in results.manifest.cases:
        given = shared.get(case.name)
        arms = _arms_to_look_at(results, case, given)
        for arm in set(weak_arms.working_arms(results, case)).difference(arms):
            current.looks[arm.case, arm.cell, arm.mode] = not_needed
        if arms:
            cases[case.name] = _CaseLooks(current, _looks_for(current, results, arms), given.digest if given else None)
    if not cases:
        return

    subject = next(iter(cases)) if len(cases) == 1 else f"{len(cases)} cases"
    with current.executor.progress.doing(f"looking closer at {subject}"):
        _take(current, list(cases.values()))
        _take(current, [case for name, case in cases.items() if name in shared and case.forget_if_none_fits()])


def _arms_to_look_at(results: Results, case: CaseRecord, shared: SharedDecisions | None) -> list[Arm]:
    """Choose the arms of the weak pairs, or all if they may be in a weak pair with an arm of another run."""
    arms = weak_arms.working_arms(results, case)
    if shared and arms:
        fixture = results.load(arms[0]).fixture
        magnifies_round_off = fixture is not None and fixture.nudge < FULL_NUDGE
        if shared.were_needed or magnifies_round_off:
            return arms
    return weak_arms.weak_arms(results, case)


def _looks_for(current: Run, results: Results, arms: Sequence[Arm]) -> list[_Look]:
    cells = {cell.id: cell for cell in current.cells}
    by_bits: dict[Hashable, _Look] = {}
    for arm in arms:
        bits = weak_arms.bits_of(results, arm)
        if bits not in by_bits:
            job = arm_job(current.executor, cells[arm.cell], results.cases[arm.case], arm.mode, arm.fixture)
            by_bits[bits] = _Look(job, arms=[])
        by_bits[bits].arms.append(arm)
    return list(by_bits.values())


def _take(current: Run, cases: Sequence[_CaseLooks]) -> None:
    # The workers that decide stay, since their cells' other modes come next.
    _run_by_worker(current, [step for case in cases for step in case.steps_to_decide()], release=False)
    _run_by_worker(current, [step for case in cases for step in case.steps_to_follow()], release=True)


def _run_by_worker(current: Run, steps: Sequence[_Step], release: bool) -> None:
    workers = current.executor.workers
    by_worker: dict[Hashable, list[_Step]] = {}
    for cell, step in steps:
        by_worker.setdefault(worker_key(cell), []).append((cell, step))

    def run_in_worker(own_steps: list[_Step]) -> None:
        cell, _ = own_steps[0]
        slots = 1
        with contextlib.suppress(NotRun, Unsupported):  # the looks report it
            slots = workers.slots(cell)
        in_parallel(lambda step: step(), [step for _, step in own_steps], slots)
        if release:
            workers.release(cell)

    in_parallel(run_in_worker, by_worker.values(), _WORKERS_AT_ONCE)


def decisions_to_share(current: Run) -> dict[str, str]:
    """Learn the decisions of each case that a run has frozen, by its name. A case that has none is left out."""
    executor = current.executor
    cell = current.cells[0]

    found = {}
    for planned in executor.matrix.cases:
        fixture = current.fixtures.digests.get(planned.name)
        if fixture is None:
            continue
        case = executor.record(planned)
        with contextlib.suppress(NotRun, Unsupported), executor.progress.doing(f"looking closer at {case.name}"):
            look = looks.decide(executor, arm_job(executor, cell, case, case.modes[0], fixture))
            if decisions := looks.decisions_in(executor, look):
                found[case.name] = decisions
    return found
