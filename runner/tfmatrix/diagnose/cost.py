"""Measure the time and the memory of a run's arms: one at a time, with the cells taking turns."""

import contextlib
import dataclasses
from collections.abc import Hashable, Sequence
from typing import Any

from tfmatrix.errors import NotRun, Unsupported
from tfmatrix.execution.jobs import Job
from tfmatrix.execution.run import Run
from tfmatrix.execution.worker_pool import worker_key
from tfmatrix.judge import cost
from tfmatrix.judge.cost import Ratio
from tfmatrix.plan import modes
from tfmatrix.store.documents import Arm, Cost, Evidence
from tfmatrix.store.results import Results
from tfmatrix.worker.shared.messages import Answer, MeasureCost, Observation

_FEWEST_ROUNDS = 2
_MOST_ROUNDS = 5
_OVERWHELMING_RATIO = 2.0  # a change this large in every round is no accident of two or three rounds
_STEADY_SPREAD = 1.3
_MOST_IDLE_WORKERS = 8


class _Turns:
    """The measurements of one case in one mode. Its first job is the baseline's, if that works."""

    def __init__(self, current: Run, jobs: Sequence[Job]) -> None:
        self._executor = current.executor
        self._jobs = list(jobs)
        self._rounds: list[list[dict[str, Any]]] = [[] for _ in jobs]
        self._rounds_taken = 0
        self._cpu: Hashable = None
        self._keeps_workers = len({worker_key(job.cell) for job in jobs}) <= _MOST_IDLE_WORKERS

    def _measure(self, job: Job) -> dict[str, Any] | None:
        with contextlib.suppress(NotRun, Unsupported):
            answer = self._executor.perform(job)  # which bypasses the cache
            if not self._keeps_workers:
                self._executor.workers.release(job.cell)
            if isinstance(answer.result, Observation) and self._is_on_usual_cpu(answer):
                return {**answer.result.extra, "memory": answer.peak}
        return None

    def _is_on_usual_cpu(self, answer: Answer) -> bool:
        """In a cluster, a time counts only on the kind of CPU that the first had."""
        if answer.machine is None:
            return True
        self._cpu = self._cpu or answer.machine.kind_of_cpu
        return answer.machine.kind_of_cpu == self._cpu

    def take_round(self, number: int) -> None:
        """Every other round goes backwards, so that a drift in the machine's speed favours no cell."""
        self._rounds_taken += 1
        places = list(range(len(self._jobs)))
        for place in reversed(places) if number % 2 else places:
            has_failed_before = len(self._rounds[place]) < number
            figures = None if has_failed_before else self._measure(self._jobs[place])
            if figures:
                self._rounds[place].append(figures)

    def costs(self) -> list[Cost | None]:
        """Give one for each job, or None if it failed too soon. After a single round, its halves give the range."""
        found: list[Cost | None] = []
        for rounds in self._rounds:
            if not rounds or len(rounds) < min(self._rounds_taken, _FEWEST_ROUNDS):
                found.append(None)
                continue
            figures = {name: [each[name] for each in rounds] for name in ("step", "first_call", "memory")}
            if len(rounds) == 1:
                figures["step"] = rounds[0]["halves"]
            found.append(Cost(run=self._executor.cache.run_id, **figures))
        return found

    def _changes(self) -> list[cost.CostChange]:
        measured = [each for each in self.costs() if each]
        return [cost.change(measured[0], other) for other in measured[1:]]

    def needs_round(self, number: int, is_quick: bool) -> bool:
        """Say whether a further round could change what is said. A quick measurement ends if little has changed."""
        changes = self._changes()
        if is_quick and number == 1:
            return any(map(_seems_changed, changes))
        if number < _FEWEST_ROUNDS:
            return True
        if is_quick:
            seem_slower = [change.step for change in changes if change.step.low > 1]
            return number == _FEWEST_ROUNDS and not all(map(_is_not_by_chance, seem_slower))
        return not all(_is_settled(change.step) and _is_not_by_chance(change.first_call) for change in changes)


def _seems_changed(change: cost.CostChange) -> bool:
    return change.step.median > _STEADY_SPREAD or change.step.is_clear or change.first_call.is_clear


def _is_not_by_chance(ratio: Ratio) -> bool:
    """A small change that the first rounds agree on has to show in more."""
    is_overwhelming = ratio.low > _OVERWHELMING_RATIO or ratio.high < 1 / _OVERWHELMING_RATIO
    return is_overwhelming or not dataclasses.replace(ratio, least_change=cost.LEAST_CHANGE_OF_TIME).is_clear


def _is_settled(ratio: Ratio) -> bool:
    """A step's median ratio is reported, so it also takes more rounds if one of them stands out."""
    is_steady = ratio.high < _STEADY_SPREAD * ratio.low
    return is_steady and _is_not_by_chance(ratio)


def _arms_to_measure(results: Results) -> dict[tuple[str, str], list[Arm]]:
    """Group the arms that worked by case and mode. An emulated cell's time would say nothing."""
    groups: dict[tuple[str, str], list[Arm]] = {}
    for arm in sorted(results.manifest.arms, key=lambda arm: arm.cell != results.manifest.baseline):
        evidence = results.store.get(Evidence, arm.evidence)
        has_worked_on_tensorflow = evidence.status == "ok" and not evidence.counterpart and not evidence.keras_backend
        if arm.mode in modes.MODES and has_worked_on_tensorflow and not results.cells[arm.cell].emulated:
            groups.setdefault((arm.case, arm.mode), []).append(arm)
    return groups


def _measure_all(current: Run, for_check: bool) -> None:
    executor = current.executor
    results = Results(current.manifest(), executor.cache)
    cells = {cell.id: cell for cell in current.cells}
    has_limit = results.manifest.max_slowdown is not None
    is_quick = for_check and not has_limit

    for (case, mode), arms in _arms_to_measure(results).items():
        if for_check and len(arms) == 1:
            continue

        record = results.cases[case]
        jobs = [Job(cells[arm.cell], MeasureCost(), record, arm.fixture, modes.MODES[mode]) for arm in arms]
        turns = _Turns(current, jobs)
        with executor.progress.doing(f"timing {case} in {mode} mode"):
            for number in range(_MOST_ROUNDS):
                if not turns.needs_round(number, is_quick):
                    break
                turns.take_round(number)

        for arm, measured in zip(arms, turns.costs(), strict=True):
            if measured:
                current.costs[case, arm.cell, mode] = measured


def measure(current: Run, for_check: bool) -> None:
    """Fill in `current.costs`. It comes after all else, so that nothing of the run competes with it.

    An arm that is alone in its mode may be compared with a later run's. In a check none will be, and someone is
    waiting for the answer.
    """
    if current.interrupted:
        return
    try:
        _measure_all(current, for_check)
    except KeyboardInterrupt:
        current.interrupted = True
        current.executor.close()
