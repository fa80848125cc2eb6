"""Decide which failures the matrix file's [[accept]] entries cover."""

import fnmatch
from collections.abc import Sequence
from dataclasses import dataclass, field

from tfmatrix.judge import known
from tfmatrix.judge.pairs import Outcome
from tfmatrix.judge.verdicts import FAILING, Finding
from tfmatrix.plan.axes import AxisValues
from tfmatrix.plan.matching import matches
from tfmatrix.store.documents import Accept
from tfmatrix.worker.shared import names


@dataclass(frozen=True)
class Coverage:
    fails: bool  # whether some of the failure stands
    entries: list[Accept] = field(default_factory=list)  # those that cover some or all of it
    uncovered: list[Finding] = field(default_factory=list)  # the failing tensors that no entry covers


def is_about_case(accept: Accept, case: str) -> bool:
    """Say whether an entry is about this case, in whichever row."""
    return accept.case == case or fnmatch.fnmatchcase(case, accept.case)


def applies(accept: Accept, case: str, mode: str, against: str, cell: AxisValues) -> bool:
    """Say whether an entry is about this row."""
    if accept.mode not in (None, mode) or accept.against not in (None, against):
        return False
    return is_about_case(accept, case) and matches(accept.axes, cell)


def coverage(outcome: Outcome, candidates: Sequence[Accept]) -> Coverage:
    """Work out how much of an outcome's failure these entries cover. What did not run is never accepted."""
    if outcome.verdict not in FAILING:
        return Coverage(fails=False)

    failing = [finding for finding in outcome.findings if finding.verdict in FAILING]
    if failing:
        return _coverage_of_tensors(failing, candidates)
    if outcome.verdict == "not-run":
        return Coverage(fails=True)

    # The failure is not about tensors, so only an entry for the whole row covers it.
    entries = [accept for accept in candidates if not accept.outputs and accept.limit is None]
    return Coverage(fails=not entries, entries=entries)


def _coverage_of_tensors(failing: Sequence[Finding], candidates: Sequence[Accept]) -> Coverage:
    entries = []
    for accept in candidates:
        if any(_covers(accept, finding) for finding in failing):
            entries.append(accept)

    uncovered = []
    for finding in failing:
        if not any(_covers(accept, finding) for accept in entries):
            uncovered.append(finding)

    return Coverage(fails=bool(uncovered), entries=entries, uncovered=uncovered)


def _covers(accept: Accept, finding: Finding) -> bool:
    is_known_by_name = bool(finding.known) and known.as_output(finding.known) in accept.outputs
    if accept.outputs and not is_known_by_name and not _is_named(finding.name, accept.outputs):
        return False
    if accept.limit is None:
        return True
    return finding.difference is not None and finding.difference <= accept.limit


def _is_named(name: str, globs: Sequence[str]) -> bool:
    """Say whether a glob names a tensor or its container. It may leave out the step, or name one side of a pair."""
    spellings = {name, names.without_step(name), *names.members(name)}
    for spelling in spellings:
        for glob in globs:
            if fnmatch.fnmatchcase(spelling, glob) or spelling.startswith(f"{glob}/"):
                return True
    return False
