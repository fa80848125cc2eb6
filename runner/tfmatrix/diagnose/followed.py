"""What `bisect` follows from release to release: the verdict between two modes, or else one mode's values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tfmatrix.diagnose.symptom import STOPPED, failing, size
from tfmatrix.errors import Problem
from tfmatrix.judge.comparison import describe
from tfmatrix.judge.pairs import Outcome, judge_pair, judge_repeat
from tfmatrix.judge.verdicts import AGREEING
from tfmatrix.report import sentences
from tfmatrix.store.results import LoadedArm

Arms = Mapping[str, LoadedArm]  # one release's, by mode


class Unclear(Exception):
    """A release shows neither the old behaviour nor a new one, so it is skipped."""


def _state(outcome: Outcome) -> tuple[str, tuple[int, ...]]:
    """Round-off comes and goes between releases, and is no change."""
    return "agree" if outcome.verdict in AGREEING else outcome.verdict, outcome.culprits


def _detail(outcome: Outcome, a: LoadedArm, b: LoadedArm, names: tuple[str, str]) -> str:
    return sentences.detail(describe(outcome, a, b, "mode"), names)


@dataclass(frozen=True)
class Verdict:
    mode: str
    other: str  # the same as `mode` where the case has only one
    old: Arms
    new: Arms
    limit: float | None

    @property
    def modes(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((self.other, self.mode)))

    def __str__(self) -> str:
        return f"the verdict of {self.mode}" + (f" against {self.other}" if self.modes[1:] else "")

    def _judge(self, arms: Arms) -> Outcome:
        if self.mode == self.other:
            return judge_repeat(arms[self.mode])
        return judge_pair(arms[self.mode], arms[self.other], self.limit)

    def alike(self, a: Arms, b: Arms) -> bool:
        return _state(self._judge(a)) == _state(self._judge(b))

    def is_old(self, arms: Arms) -> bool:
        outcome = self._judge(arms)
        if not outcome.findings and not (self.alike(arms, self.old) or self.alike(arms, self.new)):
            raise Unclear(f"it has a failure that neither end has ({outcome.verdict}: {outcome.reason})")
        return self.alike(arms, self.old)

    def change(self, old: Arms, new: Arms, names: tuple[str, str]) -> str:
        outcomes = self._judge(old), self._judge(new)
        text = f"It is {outcomes[0].verdict} in {names[0]} and {outcomes[1].verdict} in {names[1]}"
        text += ": a fix." if outcomes[1].verdict in AGREEING else "."
        for arms, outcome, name in zip((old, new), outcomes, names, strict=True):
            if outcome.verdict not in AGREEING:
                text += f" [{name}] {_detail(outcome, arms[self.mode], arms[self.other], (self.mode, self.other))}"
        return text


@dataclass(frozen=True)
class Values:
    mode: str
    old: Arms
    new: Arms
    limit: float | None

    @property
    def modes(self) -> tuple[str, ...]:
        return (self.mode,)

    def __str__(self) -> str:
        return f"the values in {self.mode} mode"

    def _judge(self, a: Arms, b: Arms) -> Outcome:
        return judge_pair(a[self.mode], b[self.mode], self.limit)

    def alike(self, a: Arms, b: Arms) -> bool:
        """Only in the tensors that tell the two ends apart."""
        outcome = self._judge(a, b)
        return bool(outcome.findings) and not failing(outcome) & failing(self._judge(self.old, self.new))

    def is_old(self, arms: Arms) -> bool:
        to_old, to_new = self._judge(arms, self.old), self._judge(arms, self.new)
        if to_old.verdict not in (*AGREEING, "diverges"):
            raise Unclear(f"its values cannot be judged ({to_old.verdict}: {to_old.reason or 'two runs differ'})")
        if self.alike(arms, self.old) and self.alike(arms, self.new):  # a change near the rule's threshold
            names = failing(self._judge(self.old, self.new))
            return size(to_old, names) <= size(to_new, names)
        return self.alike(arms, self.old)

    def change(self, old: Arms, new: Arms, names: tuple[str, str]) -> str:
        detail = _detail(self._judge(new, old), new[self.mode], old[self.mode], (names[1], names[0]))
        return f"[{names[1]} against {names[0]}] {detail}"


def to_follow(
    modes: Sequence[str], old: Arms, new: Arms, limit: float | None, asked: str | None
) -> Verdict | Values | None:
    """None if the two ends behave alike. The first mode is the one that the others are held against."""
    for mode in modes[1:] or modes:
        verdict = Verdict(mode, modes[0], old, new, limit)
        if not verdict.alike(old, new):
            return verdict
    between = {mode: judge_pair(new[mode], old[mode], limit) for mode in ([asked] if asked else modes)}
    for mode, outcome in between.items():
        if outcome.verdict == "diverges":
            return Values(mode, old, new, limit)
    if not any(outcome.verdict in AGREEING for outcome in between.values()):
        outcome = between[asked or modes[0]]
        what = "fails alike at both ends" if outcome.verdict in STOPPED else f"is {outcome.verdict}"
        raise Problem(f"the case {what}, so there is nothing to follow: {outcome.reason or 'two runs of it differ'}")
    return None
