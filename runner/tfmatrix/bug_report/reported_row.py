"""The one row that a bug report is about."""

import enum
import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tfmatrix.errors import Problem
from tfmatrix.judge import closer, draws, runtimes
from tfmatrix.judge.rows import Row
from tfmatrix.judge.verdicts import ORDER, PASSING
from tfmatrix.plan import axes, kinds
from tfmatrix.plan.modes import REFERENCE, is_converted
from tfmatrix.report.projects import Project, has_other_backend, project_of
from tfmatrix.store.documents import CaseRecord, CellRecord, Explanation
from tfmatrix.store.results import LoadedArm, Results

FAULTS = ("diverges", "crash", "error", "unstable")

# The values of `Comparison.culprits` where one side alone failed.
_OWN_ARM = (0,)
_OTHER_ARM = (1,)

_UNSET_VALUES: tuple[object, ...] = (axes.DEFAULT, False, {}, [])


class Check(enum.Enum):
    """What a script does. It looks for a failure, only runs, or compares the arm with what a row's `against` names."""

    RUN = "run"
    ERROR = "error"
    CRASH = "crash"
    MODE = "mode"
    REFERENCE = "reference"
    SAME = "same"
    BASELINE = "baseline"
    REPEAT = "repeat"


_SELF_CONTAINED_FIRST = (Check.MODE, Check.REFERENCE, Check.SAME, Check.BASELINE, Check.REPEAT)


@dataclass(frozen=True, kw_only=True)
class Subject:
    """`cell`, `mode` and `arm` are what the script runs. If the row carries another arm's failure, it is that arm."""

    case: CaseRecord
    row: Row
    cell: CellRecord
    mode: str
    arm: LoadedArm
    other: LoadedArm
    other_record: CellRecord  # the cell that the row is compared with

    @property
    def project(self) -> Project | None:
        return project_of(self.mode, [self.row.cell, self.other_record], self.arm.evidence)

    @property
    def needs_worker(self) -> bool:
        """Whether only the worker's own code can run the arm, so that a script has to bring that along."""
        return is_captured(self.case) or is_converted(self.mode) or has_other_backend(self.cell)

    @property
    def script_runs_step(self) -> bool:
        """Whether a script imports TensorFlow at its top, holds the case's code and calls its step itself."""
        return not self.needs_worker and not runs_as_written(self.case)

    @property
    def is_fault(self) -> bool:
        return self.row.verdict in FAULTS

    @property
    def check(self) -> Check:
        if self.row.verdict == "error":
            return Check.ERROR
        if self.row.verdict == "crash":
            return Check.CRASH
        if self.row.verdict == "ran":
            return Check.RUN
        if self.row.verdict == "unstable":
            return Check.REPEAT
        return Check(self.row.against)

    @property
    def other_cell(self) -> str:
        """The id of the cell that the row is compared with."""
        cell, _ = self.row.other
        return cell

    @property
    def other_mode(self) -> str:
        """The mode that the row is compared with."""
        _, mode = self.row.other
        return mode


def is_source(case: CaseRecord) -> bool:
    """Say whether a case's own file is Python source. That of an unknown kind is taken to be."""
    return kinds.KINDS.get(case.kind, kinds.CASE).is_source


def is_captured(case: CaseRecord) -> bool:
    return kinds.KINDS.get(case.kind, kinds.CASE).is_captured


def runs_as_written(case: CaseRecord) -> bool:
    return kinds.KINDS.get(case.kind, kinds.CASE).runs_as_written


def tensorflow_version(cell: CellRecord) -> str:
    """Give the version that ran in a cell, or else the one that was asked for."""
    return cell.in_effect.get("tensorflow") or cell.axes[axes.TENSORFLOW.name]


def blames_other_arm(row: Row) -> bool:
    """Say whether a row only carries the failure of the arm that it is compared with."""
    return row.comparison.culprits == _OTHER_ARM


class _Worth(NamedTuple):
    """What makes a row worth reporting, the most important first.

    A maintainer wants a fault that shows within one installation, on a new version, with few settings.
    """

    fails: bool
    is_fault: bool
    is_explained: bool
    shows_at_first_look: bool
    is_own_failure: bool
    weight: int
    self_containment: int
    is_native: bool
    version: list[int]
    unset_axes: int


def explanation_of(results: Results, row: Row) -> Explanation | None:
    for found in results.manifest.explanations:
        if (found.case, found.cell, found.mode, found.against) == (row.case, row.cell.id, row.mode, row.against):
            return found
    return None


def _worth(results: Results, row: Row) -> _Worth:
    is_fault = row.verdict in FAULTS
    if is_fault:
        is_own_failure = row.comparison.culprits in ((), _OWN_ARM) and row.verdict != "unstable"
        weight = 1 if row.verdict == "diverges" else 0
    else:
        is_own_failure = False
        weight = ORDER.index(row.verdict)

    major_minor_patch = re.findall(r"\d+", tensorflow_version(row.cell))[:3]
    unset = [value for value in row.cell.axes.values() if value in _UNSET_VALUES]
    return _Worth(
        fails=row.fails,
        is_fault=is_fault,
        is_explained=explanation_of(results, row) is not None,
        shows_at_first_look=not closer.is_only_in_second_look(row.comparison.failing),
        is_own_failure=is_own_failure,
        weight=weight,
        self_containment=-_SELF_CONTAINED_FIRST.index(Check(row.against)),
        is_native=not row.cell.emulated,
        version=list(map(int, major_minor_patch)),
        unset_axes=len(unset),
    )


def _recordings_to_show(row: Row, arm: LoadedArm, other: LoadedArm) -> tuple[LoadedArm, LoadedArm]:
    """Leave out the random layers that the row was judged without, unless their draws are all that differs."""
    if Check(row.against) is Check.MODE and is_converted(row.mode):
        return arm, runtimes.counterpart_of(arm) or other
    if Check(row.against) in (Check.REFERENCE, Check.SAME) or runtimes.are_on_two_backends(arm, other):
        return draws.without_random_layers(arm), draws.without_random_layers(other)

    about_draws = {layer.name for layer in row.comparison.unlike_draws}
    if about_draws and any(finding.name not in about_draws for finding in row.comparison.failing):
        return draws.without_unlike_layers(arm, other)
    return arm, other


def choose(results: Results, rows: Sequence[Row]) -> Subject:
    judged = [row for row in rows if row.verdict in (*FAULTS, *PASSING)]
    if not judged:
        reason = f" ({rows[0].verdict})" if rows else ""
        raise Problem(
            f"no such row of this case was judged{reason}, so there is nothing to report; see `tfmatrix report`"
        )
    row = max(judged, key=functools.partial(_worth, results))

    arms = [results.arms[row.case, row.cell.id, row.mode], results.arms[(row.case, *row.other)]]
    is_conversion = Check(row.against) is Check.MODE and is_converted(row.mode)
    if blames_other_arm(row) and not is_conversion:
        arms.reverse()
    arm, other = arms
    ours, theirs = _recordings_to_show(row, results.load(arm), results.load(other))
    subject = Subject(
        case=results.cases[row.case],
        row=row,
        cell=results.cells[arm.cell],
        mode=arm.mode,
        arm=ours,
        other=theirs,
        other_record=results.cells[row.other[0]],
    )

    has_wrong_pair = row.verdict == "error" and subject.arm.evidence.status == "ok"
    if subject.is_fault and (subject.mode == REFERENCE or has_wrong_pair):
        raise Problem(
            f"the fault is in the case's own check ({row.comparison.reason or row.verdict}); mend it and run again"
        )
    return subject
