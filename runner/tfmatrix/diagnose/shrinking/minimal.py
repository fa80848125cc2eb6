"""Turn the smallest program into minimal.py, and run that where it should fail and where it should pass."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

from tfmatrix.bug_report.reported_row import tensorflow_version
from tfmatrix.diagnose.context import Setup, Sides
from tfmatrix.diagnose.experiments import Question
from tfmatrix.diagnose.shrinking import script
from tfmatrix.diagnose.shrinking.bench import Bench, Shown
from tfmatrix.diagnose.shrinking.program import Program
from tfmatrix.errors import NotRun, Problem, Unsupported
from tfmatrix.execution.jobs import Job
from tfmatrix.execution.threads import in_parallel
from tfmatrix.judge.verdicts import AGREEING
from tfmatrix.plan import modes
from tfmatrix.plan.axes import ENV
from tfmatrix.plan.cells import Cell
from tfmatrix.store.documents import CellRecord, Minimal
from tfmatrix.worker.shared.messages import Observation, RunMinimal

_SHOWS = 1
_DOES_NOT_SHOW = 0


class NoScript(Exception):
    """Its message says why."""


def make(question: Question, bench: Bench, program: Program, shown: Shown) -> Minimal:
    sides = bench.sides
    if question.blames_theirs:
        sides = dataclasses.replace(sides, ours=sides.theirs, theirs=sides.ours)
        shown = dataclasses.replace(shown, ours=shown.theirs, theirs=shown.ours)
    if not script.can_be_written(program):
        raise NoScript("it needs more recorded values than a short script can list")

    check = _check(bench, program, shown, sides, question.report.results.cells[sides.theirs.cell.id])
    scripts = _Scripts(question, program, check, sides, _passing_cell(question, sides))

    # The variables of the matrix's `env` may name the user's project, so the script gets only those that it needs.
    own = scripts.own_variables
    for needed in dict.fromkeys([(), *((name,) for name in own), tuple(own)]):
        found = scripts.tried_with(needed)
        if found:
            return found
    raise NoScript("as a script of their own, those ops do not show the fault where they should, and there alone")


@dataclasses.dataclass(frozen=True)
class _Scripts:
    """One program's scripts for the failing cell, which is the first side's, and for a passing one if there is any."""

    question: Question
    program: Program
    check: script.Check
    sides: Sides
    passing: list[Cell]

    @property
    def own_variables(self) -> list[str]:
        cells = [self.sides.ours.cell, *self.passing]
        return sorted({name for cell in cells for name in cell.settings[ENV.name]})

    def _text(self, cell: Cell, without: list[str]) -> str:
        records = self.question.report.results.cells
        other = self.sides.theirs.cell if cell == self.sides.ours.cell else self.sides.ours.cell
        try:
            text = script.write(self.program, self.check, records[cell.id], records[other.id], without)
        except Problem as problem:
            raise NoScript(str(problem)) from None
        if not script.is_short(text):
            raise NoScript(f"it does not fit {script.MOST_LINES} lines")
        return text

    def _run(self, cell: Cell, without: list[str]) -> dict[str, Any]:
        task = RunMinimal(self._text(cell, without), unset=self.own_variables)
        try:
            result = self.question.context.executor.perform(Job(cell, task)).result
        except (NotRun, Unsupported):
            return {}
        return result.extra if isinstance(result, Observation) else {}

    def tried_with(self, variables: Sequence[str]) -> Minimal | None:
        failing = self.sides.ours.cell
        without = [name for name in self.own_variables if name not in variables]
        there, *elsewhere = in_parallel(functools.partial(self._run, without=without), [failing, *self.passing], 2)

        passes = [ended.get("status") for ended in elsewhere] == [_DOES_NOT_SHOW]
        if there.get("status") != _SHOWS or (self.sides.against == "baseline" and not passes):
            return None

        text = self._text(failing, without)
        return Minimal(
            script=text,
            printed=there["printed"],
            mode=self.sides.ours.mode,
            variables=list(variables),
            fails_in=failing.id,
            passes_in=self.passing[0].id if passes else None,
            passes_with_other_settings=passes and self._text(self.passing[0], without) != text,
            has_recorded_values=any(value.is_users_data for value in self.program.given.values()),
        )


def _check(bench: Bench, program: Program, shown: Shown, sides: Sides, other_cell: CellRecord) -> script.Check:
    ours, theirs = (modes.MODES[setup.mode] for setup in sides.both)
    if not shown.failing:
        other_mode_works = sides.against == "mode" and shown.theirs.evidence.status == "ok"
        return script.for_failure(program, shown.ours.evidence, ours, working=theirs if other_mode_works else None)

    difference = _difference(bench, program, shown.failing[0], sides.both)
    if sides.against == "mode":
        return script.between_modes(program, difference, ours, theirs)
    source = f"TensorFlow {tensorflow_version(other_cell)} gave this"
    if sides.ours.cell.environment.tensorflow == sides.theirs.cell.environment.tensorflow:
        source = "this came with other settings, or on another machine"
    return script.against_other_cell(program, difference, ours, source)


def _difference(bench: Bench, program: Program, tensor: int, setups: Sequence[Setup]) -> script.Difference:
    ours, theirs = (bench.outputs(program, setup) for setup in setups)
    if ours is None or theirs is None:
        raise NoScript("those ops did not run again")
    return script.Difference(
        tensor=tensor, dtype=ours[tensor].dtype, ours=ours[tensor].array, theirs=theirs[tensor].array
    )


def _passing_cell(question: Question, sides: Sides) -> list[Cell]:
    """Give one cell in which the row's comparison agrees, or none. One with the same settings tells the most."""
    if sides.against == "baseline":
        return [sides.theirs.cell]

    row = question.row
    agreeing = set()
    for other in question.report.rows:
        if (other.mode, other.against) == (row.mode, row.against) and other.verdict in AGREEING:
            agreeing.add(other.cell.id)

    cells = [cell for cell in reversed(question.context.executor.matrix.cells) if cell.id in agreeing]
    return sorted(cells, key=lambda cell: cell.settings != sides.ours.cell.settings)[:1]
