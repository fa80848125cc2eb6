"""Turn the smallest program into minimal.py, and run that where it should fail and where it should pass."""

import dataclasses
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

    records = question.report.results.cells
    failing = sides.ours.cell
    passing = _passing_cell(question, sides)
    check = _check(bench, program, shown, sides, records[sides.theirs.cell.id])

    def script_for(cell: Cell) -> str:
        other = sides.theirs.cell if cell == failing else failing
        try:
            return script.write(program, check, records[cell.id], records[other.id])
        except Problem as problem:
            raise NoScript(str(problem)) from None

    if not script.is_short(script_for(failing)):
        raise NoScript(f"it does not fit {script.MOST_LINES} lines")

    def run(cell: Cell) -> dict[str, Any]:
        try:
            result = question.context.executor.perform(Job(cell, RunMinimal(script_for(cell)))).result
        except (NotRun, Unsupported):
            return {}
        return result.extra if isinstance(result, Observation) else {}

    there, *elsewhere = in_parallel(run, [failing, *passing], 2)
    passes = [ended.get("status") for ended in elsewhere] == [_DOES_NOT_SHOW]
    if there.get("status") != _SHOWS:
        raise NoScript("the fault does not show when those ops run as a script of their own")
    if sides.against == "baseline" and not passes:
        raise NoScript("as a script of their own, those ops do not tell the two cells apart")

    return Minimal(
        script=script_for(failing),
        printed=there["printed"],
        mode=sides.ours.mode,
        fails_in=failing.id,
        passes_in=passing[0].id if passes else None,
        passes_with_other_settings=passes and script_for(passing[0]) != script_for(failing),
        has_recorded_values=any(value.is_users_data for value in program.given.values()),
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
