"""Find the arms that need a second look: those of each pair that passes, though a large fault could hide in it."""

import itertools
from collections.abc import Hashable

from tfmatrix.judge import accepting
from tfmatrix.judge.closer import can_be_pinned, is_weak, needs_second_look
from tfmatrix.judge.pairs import Outcome, judge_pair
from tfmatrix.judge.verdicts import AGREEING
from tfmatrix.plan.modes import MODES
from tfmatrix.store.documents import Arm, CaseRecord
from tfmatrix.store.results import Results


def working_arms(results: Results, case: CaseRecord) -> list[Arm]:
    """List a case's arms that ran a step from a fixture: the baseline's first, and in the order of the modes."""
    baseline = results.manifest.baseline
    found = []
    for cell in sorted(results.cells, key=lambda cell: cell != baseline):
        for mode in case.modes:
            arm = results.arms.get((case.name, cell, mode))
            if not arm or mode not in MODES or not arm.fixture:
                continue
            loaded = results.load(arm)
            if loaded.evidence.status == "ok" and can_be_pinned(loaded):
                found.append(arm)
    return found


def bits_of(results: Results, arm: Arm) -> Hashable:
    """Give a key that is equal for arms that computed the same in every run. One second look serves them all."""
    evidence = results.load(arm).evidence
    return evidence.values, tuple((name, tensor.runs[0].digest) for name, tensor in evidence.tensors.items())


def weak_arms(results: Results, case: CaseRecord) -> list[Arm]:
    """List the arms of the weak pairs, of two modes in a cell or of any two cells in a mode."""
    arms = working_arms(results, case)
    pairs = _Pairs(results, case, arms)

    for cell in results.cells:
        in_cell = [arm for arm in arms if arm.cell == cell]
        for arm in in_cell[1:]:
            pairs.is_sound(arm, in_cell[0])

    for mode in case.modes:
        in_mode = [arm for arm in arms if arm.mode == mode]
        doubtful = [arm for arm in in_mode[1:] if not pairs.is_sound(arm, in_mode[0])]
        # `compare` may pair any two cells. Two that are both close to the first are close to each other.
        for arm, other in itertools.product(doubtful, in_mode[1:]):
            pairs.look_for_weakness(arm, other)

    return [arm for arm in arms if pairs.has_weak_pair(arm)]


class _Pairs:
    """Judges each distinct pair of a case's arms once, and remembers which arms were in a weak one."""

    def __init__(self, results: Results, case: CaseRecord, arms: list[Arm]) -> None:
        self._results = results
        self._case = case
        self._accepts = [accept for accept in results.manifest.accept if accepting.is_about_case(accept, case.name)]

        numbers: dict[Hashable, int] = {}
        self._kinds = {arm: numbers.setdefault(bits_of(results, arm), len(numbers)) for arm in arms}
        self._weak_kinds: set[int] = set()
        self._is_sound: dict[frozenset[int], bool] = {}

    def has_weak_pair(self, arm: Arm) -> bool:
        return self._kinds[arm] in self._weak_kinds

    def look_for_weakness(self, arm: Arm, other: Arm) -> None:
        if not self.has_weak_pair(arm) or not self.has_weak_pair(other):
            self.is_sound(arm, other)

    def is_sound(self, arm: Arm, other: Arm) -> bool:
        """Say whether two arms agree with a small blind spot."""
        kinds = frozenset((self._kinds[arm], self._kinds[other]))
        if kinds not in self._is_sound:
            outcome = judge_pair(self._results.load(arm), self._results.load(other), self._case.limit)
            if needs_second_look(outcome) and self._may_pass(outcome):
                self._weak_kinds |= kinds
            self._is_sound[kinds] = outcome.verdict in AGREEING and not is_weak(outcome)
        return self._is_sound[kinds]

    def _may_pass(self, outcome: Outcome) -> bool:
        """A pair that diverges passes if [[accept]] covers that, and then its other tensors count."""
        return not accepting.coverage(outcome, self._accepts).fails
