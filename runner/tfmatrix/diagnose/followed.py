"""Choose what `bisect` follows from release to release: the verdict between two modes, or else one mode's values."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from tfmatrix.diagnose.symptom import STOPPED, failing, size
from tfmatrix.diagnose.tried import Arms, Tried, Unclear
from tfmatrix.errors import Problem
from tfmatrix.judge.closer import judge_closely
from tfmatrix.judge.comparison import describe
from tfmatrix.judge.pairs import Outcome, judge_repeat
from tfmatrix.judge.verdicts import AGREEING, PASSING
from tfmatrix.plan.modes import SCRIPT
from tfmatrix.report import sentences
from tfmatrix.store.results import LoadedArm


def _detail(outcome: Outcome, ours: LoadedArm, theirs: LoadedArm, names: tuple[str, str]) -> str:
    return sentences.detail(describe(outcome, ours, theirs, "mode"), names)


def _check_second_look(outcome: Outcome, at_ends: Sequence[Outcome]) -> None:
    """Raise Unclear for a release that passes without the second look that alone shows the fault at an end."""
    look = outcome.second_look
    if outcome.verdict not in PASSING or look is None or look.was_taken:
        return
    if any(finding.is_pinned for end in at_ends for finding in end.findings):
        raise Unclear(f"its second look could not be taken ({look.why_weak})")


@dataclass(frozen=True, kw_only=True)
class FollowedVerdict:
    """The verdict of one mode against the first, within each release."""

    json_name: ClassVar[str] = "verdict"

    mode: str
    first_mode: str  # the same as `mode` where the case has only one
    old: Arms  # at the two ends
    new: Arms
    limit: float | None

    @property
    def modes(self) -> tuple[str, ...]:
        """The modes that each release must run."""
        if self.mode == self.first_mode:
            return (self.mode,)
        return self.first_mode, self.mode

    def __str__(self) -> str:
        if self.mode == self.first_mode:
            return f"the verdict of {self.mode}"
        return f"the verdict of {self.mode} against {self.first_mode}"

    def _judge(self, arms: Arms) -> Outcome:
        if self.mode == self.first_mode:
            return judge_repeat(arms[self.mode])
        return judge_closely(arms[self.mode], arms[self.first_mode], self.limit)

    def alike(self, a: Arms, b: Arms) -> bool:
        """Say whether two releases have the same verdict. Round-off comes and goes between them, and is no change."""
        one = self._judge(a)
        other = self._judge(b)
        if one.culprits != other.culprits:
            return False
        return one.verdict == other.verdict or (one.verdict in PASSING and other.verdict in PASSING)

    def is_old(self, arms: Arms) -> bool:
        """Say whether a release behaves like the old end. Raises Unclear if that cannot be told."""
        outcome = self._judge(arms)
        _check_second_look(outcome, [self._judge(self.old), self._judge(self.new)])
        if self.alike(arms, self.old):
            return True

        has_failed = not outcome.findings and outcome.verdict not in PASSING
        if has_failed and not self.alike(arms, self.new):
            raise Unclear(f"it has a failure that neither end has ({outcome.verdict}: {outcome.reason})")
        return False

    def change(self, old: Tried, new: Tried) -> str:
        """Say what changed between two releases."""
        before = self._judge(old.arms)
        after = self._judge(new.arms)

        text = f"It is {before.verdict} in {old.version} and {after.verdict} in {new.version}"
        text += ": a fix." if after.verdict in PASSING else "."

        for release, outcome in ((old, before), (new, after)):
            if outcome.verdict in PASSING:
                continue
            names = (self.mode, self.first_mode)
            detail = _detail(outcome, release.arms[self.mode], release.arms[self.first_mode], names)
            text += f" [{release.version}] {detail}"
        return text


@dataclass(frozen=True, kw_only=True)
class FollowedValues:
    """The values in one mode, from one release to another."""

    json_name: ClassVar[str] = "values"

    mode: str
    old: Arms  # at the two ends
    new: Arms
    limit: float | None

    @property
    def modes(self) -> tuple[str, ...]:
        """The modes that each release must run."""
        return (self.mode,)

    def __str__(self) -> str:
        return f"the values in {self.mode} mode"

    def _judge(self, a: Arms, b: Arms) -> Outcome:
        return judge_closely(a[self.mode], b[self.mode], self.limit)

    def _telling_tensors(self) -> set[str]:
        return failing(self._judge(self.old, self.new))

    def alike(self, a: Arms, b: Arms) -> bool:
        """Say whether two releases agree in the tensors that tell the two ends apart."""
        outcome = self._judge(a, b)
        if not outcome.findings:
            return False
        return failing(outcome).isdisjoint(self._telling_tensors())

    def is_old(self, arms: Arms) -> bool:
        """Say whether a release behaves like the old end. Raises Unclear if that cannot be told."""
        to_old = self._judge(arms, self.old)
        _check_second_look(to_old, [self._judge(self.old, self.new)])
        if to_old.verdict not in (*AGREEING, "diverges"):
            raise Unclear(f"its values cannot be judged ({to_old.verdict}: {to_old.reason or 'two runs differ'})")

        if not self.alike(arms, self.old):
            return False
        if not self.alike(arms, self.new):
            return True

        # The change is near the rule's threshold, so the nearer end decides.
        names = self._telling_tensors()
        return size(to_old, names) <= size(self._judge(arms, self.new), names)

    def change(self, old: Tried, new: Tried) -> str:
        """Say what changed between two releases."""
        outcome = self._judge(new.arms, old.arms)
        detail = _detail(outcome, new.arms[self.mode], old.arms[self.mode], (new.version, old.version))
        return f"[{new.version} against {old.version}] {detail}"


Followed = FollowedVerdict | FollowedValues


def to_follow(modes: Sequence[str], old: Arms, new: Arms, limit: float | None, asked: str | None) -> Followed | None:
    """Choose what to follow, or None if the two ends behave alike. The other modes are compared with the first."""
    first_mode, *later_modes = modes
    for mode in later_modes or [first_mode]:
        compared_with = mode if mode == SCRIPT else first_mode
        verdict = FollowedVerdict(mode=mode, first_mode=compared_with, old=old, new=new, limit=limit)
        if not verdict.alike(old, new):
            return verdict

    wanted_modes = [asked] if asked else modes
    outcomes = []
    for mode in wanted_modes:
        outcome = judge_closely(new[mode], old[mode], limit)
        if outcome.verdict == "diverges":
            return FollowedValues(mode=mode, old=old, new=new, limit=limit)
        outcomes.append(outcome)

    if any(outcome.verdict in PASSING for outcome in outcomes):
        return None
    raise _nothing_to_follow(outcomes[0])


def _nothing_to_follow(outcome: Outcome) -> Problem:
    what = "fails at both ends" if outcome.verdict in STOPPED else f"is {outcome.verdict}"
    return Problem(f"the case {what}, so there is nothing to follow: {outcome.reason or 'two runs of it differ'}")
