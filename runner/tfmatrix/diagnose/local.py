"""Find a row's case and cells in the local matrix. Results may be someone else's, so they supply only the fixture."""

import os
from pathlib import Path

from tfmatrix.diagnose.context import ExperimentContext, Setup, Sides
from tfmatrix.diagnose.row_choice import ChosenRow
from tfmatrix.errors import Problem, nearest
from tfmatrix.execution import freezing
from tfmatrix.execution.executor import Executor
from tfmatrix.plan import kinds, modes
from tfmatrix.plan.axes import PLATFORM
from tfmatrix.plan.cells import Cell
from tfmatrix.plan.matrix import Matrix
from tfmatrix.report.phrases import distinct, listed
from tfmatrix.store.documents import Arm, CaseRecord, Damaged
from tfmatrix.store.results import Results
from tfmatrix.worker.shared.names import JUDGED_STEPS

_STEPS = "steps"
# These options may differ from the results'. The steps are taken from the results, and `inputs` names a file, whose
# bytes are compared.
_FREE_OPTIONS = (_STEPS, "inputs")
_USE_THEIR_MATRIX = "name the matrix file that made them with --matrix"


def _is_inside(path: Path, folder: Path) -> bool:
    """Say whether a path lies in a folder, either as it is written or with its links followed."""
    if path.resolve().is_relative_to(folder.resolve()):
        return True
    return Path(os.path.abspath(path)).is_relative_to(os.path.abspath(folder))


# ---- The matrix and its cells


def matrix_file(chosen: ChosenRow, given: Path | None, default: Path) -> Path:
    """Pick the matrix file: the given one, or else the one that made the results, or else the default."""
    if given:
        candidates = [given]
    else:
        recorded = Path(os.path.normpath(chosen.path / chosen.report.results.manifest.matrix))
        candidates = [path for path in (recorded, default) if path != chosen.path and os.path.isfile(path)]
    if not candidates:
        raise Problem("explain runs your own copy of the case, and found no matrix file; name one with --matrix")

    for path in candidates:
        if not _is_inside(path, chosen.path):
            return path
    raise Problem(f"{candidates[0]} lies inside the results, whose code is never run; name your own with --matrix")


def sides_of(chosen: ChosenRow, matrix: Matrix) -> Sides:
    row = chosen.row
    results = chosen.report.results
    other_cell, other_mode = row.other
    return Sides(
        ours=Setup(_cell(row.cell.id, results, matrix), row.mode),
        theirs=Setup(_cell(other_cell, results, matrix), other_mode),
        against=row.against,
    )


def _cell(cell_id: str, results: Results, matrix: Matrix) -> Cell:
    for cell in matrix.cells:
        if cell.id == cell_id:
            return cell

    label = results.labels[cell_id]
    platform = results.cells[cell_id].axes[PLATFORM.name]
    raise Problem(f"the matrix has no cell [{label}] for {platform}; add it, or {_USE_THEIR_MATRIX}")


# ---- The case and its fixture


def context_for(executor: Executor, chosen: ChosenRow, sides: Sides) -> ExperimentContext:
    """Put the local copy of the row's case together with the results' fixture."""
    row = chosen.row
    results = chosen.report.results
    theirs = results.cases[row.case]

    case = _unchanged_case(executor, theirs, chosen.path)
    if kinds.KINDS[case.kind].runs_as_written or row.mode == modes.SCRIPT:
        return ExperimentContext(executor, case, fixture=None)

    _check_modes(sides)
    arm = results.arms[row.case, row.cell.id, row.mode]
    if arm.fixture is None:
        raise Problem(f"{row.case} builds in no cell, so no experiment can run: {row.comparison.reason}")

    case = _as_it_was_judged(case, theirs, results, arm)
    fixture = _take_fixture(executor, case, results, arm.fixture, sides.theirs.cell)
    looks_closer = any(finding.is_pinned for finding in row.comparison.failing)
    return ExperimentContext(executor, case, fixture, looks_closer)


def _check_modes(sides: Sides) -> None:
    """Refuse a mode that only the release that made the results knows."""
    for setup in sides.both:
        if setup.known_mode is None and setup.mode != modes.REFERENCE:
            raise Problem(f"the mode {setup.mode} is unknown; {nearest(setup.mode, modes.MODES)}")


def _unchanged_case(executor: Executor, theirs: CaseRecord, results_path: Path) -> CaseRecord:
    cases = {case.name: case for case in executor.matrix.cases}
    if theirs.name not in cases:
        raise Problem(f"the matrix has no case {theirs.name}; add your own copy of it, or {_USE_THEIR_MATRIX}")
    case = cases[theirs.name]

    for path in case.files.values():
        if _is_inside(path, results_path):
            raise Problem(f"{path} lies inside the results, whose code is never run; read it, and copy it out")

    ours = executor.record(case)
    changed = _differences(ours, theirs)
    if changed:
        raise Problem(
            f"{case.name} has changed since the results were made: its hash differs, in {listed(changed)}; "
            "restore it, or run the matrix again"
        )
    return ours


def _differences(ours: CaseRecord, theirs: CaseRecord) -> list[str]:
    """Name what differs between two records of a case. Files may lie elsewhere, if they hold the same bytes."""
    found = []
    if ours.files.get(ours.entry) != theirs.files.get(theirs.entry):
        found.append(ours.entry)
    found += _further_files_not_in(theirs, ours)
    found += _further_files_not_in(ours, theirs)

    for kind in kinds.KINDS.values():
        for option in kind.options:
            if option not in _FREE_OPTIONS and ours.options.get(option) != theirs.options.get(option):
                found.append(option)

    if ours.kind != theirs.kind:
        found.append("its kind")
    return distinct(found)


def _further_files_not_in(other: CaseRecord, case: CaseRecord) -> list[str]:
    """List the files of `case`, apart from its entry, that `other` does not have under the same name."""
    known = {(Path(place).name, digest) for place, digest in other.files.items()}
    missing = []
    for place, digest in case.files.items():
        if place != case.entry and (Path(place).name, digest) not in known:
            missing.append(place)
    return missing


def _as_it_was_judged(case: CaseRecord, theirs: CaseRecord, results: Results, arm: Arm) -> CaseRecord:
    """Give the case the steps and the limit that the results' verdict covers."""
    options = dict(case.options)
    options.pop(_STEPS, None)

    drift = results.load(arm).evidence.drift
    if drift:  # the verdict covers only the first steps, so the rest can be spared
        options[_STEPS] = min(drift.steps[-1], JUDGED_STEPS)
    elif _STEPS in theirs.options:
        options[_STEPS] = theirs.options[_STEPS]
    return case.model_copy(update={"options": options, "limit": theirs.limit})


def _take_fixture(executor: Executor, case: CaseRecord, results: Results, digest: str, cell: Cell) -> str:
    """Copy a fixture from the results into the cache, and return its digest there."""
    fixture = results.fixture(digest)
    try:
        for blob in fixture.blobs():
            if not executor.cache.has_sound_blob(blob):
                executor.cache.put_blob(results.store.blob(blob), blob)
    except Damaged:  # the results were slimmed for a bug report, but the case may well give the same bytes again
        own = freezing.freeze(executor, [case], [cell], given={}).digests.get(case.name)
        if not own or executor.fixture(own).start != fixture.start:
            raise Problem(f"the results lack the bytes of {case.name}'s fixture; use the full results") from None
    return executor.cache.put(fixture)


# ---- This machine


def notes_on(executor: Executor, sides: Sides, results: Results) -> list[str]:
    """Say how this machine's cells differ from those that made the results."""
    notes = []
    for setup in sides.both:
        recorded = results.cells[setup.cell.id]

        changed = []
        for package, version in executor.environments.lock(setup.cell).packages.items():
            if recorded.packages.get(package, version) != version:
                changed.append(f"{package} {version}")
        if changed:
            notes.append(f"The experiments ran with other packages than the results did: {listed(changed)}.")

        cpu = executor.workers.machine(setup.cell).cpu
        if recorded.machine.get("cpu", cpu) != cpu:
            notes.append(f"The experiments ran on another CPU than the results did: {cpu}.")
    return distinct(notes)
