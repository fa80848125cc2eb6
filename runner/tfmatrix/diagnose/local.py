"""Find a row's case and cells in the local matrix. Results may be someone else's, so they supply only the fixture."""

import os
from pathlib import Path

from tfmatrix.diagnose.experiments import ExperimentContext, Setup, Sides
from tfmatrix.errors import Problem
from tfmatrix.execution import freezing
from tfmatrix.execution.executor import Executor
from tfmatrix.judge.rows import Row
from tfmatrix.plan.cases import SCRIPT
from tfmatrix.plan.cells import Cell
from tfmatrix.plan.matrix import Matrix
from tfmatrix.report.sentences import listed
from tfmatrix.store.documents import CaseRecord, Damaged
from tfmatrix.store.results import Results

_JUDGED_STEPS = 3
_ELSEWHERE = "name the matrix file that made them with --matrix"


def _is_inside(path: Path, folder: Path) -> bool:
    return path.resolve().is_relative_to(folder.resolve()) or Path(os.path.abspath(path)).is_relative_to(
        os.path.abspath(folder)
    )


def matrix_file(given: Path | None, results: Path, recorded: str) -> Path:
    candidates = [given] if given else [Path(os.path.normpath(results / recorded)), Path("matrix.toml")]
    found = [path for path in candidates if given or (path != results and os.path.isfile(path))]
    if not found:
        raise Problem("explain runs your own copy of the case, and found no matrix file; name one with --matrix")
    outside = [path for path in found if not _is_inside(path, results)]
    if not outside:
        raise Problem(f"{found[0]} lies inside the results, whose code is never run; name your own with --matrix")
    return outside[0]


def sides_of(row: Row, results: Results, matrix: Matrix) -> Sides:
    def cell(wanted: str) -> Cell:
        if found := next((cell for cell in matrix.cells if cell.id == wanted), None):
            return found
        platform = results.cells[wanted].axes["platform"]
        raise Problem(f"the matrix has no cell [{results.labels[wanted]}] for {platform}; add it, or {_ELSEWHERE}")

    return Sides(Setup(cell(row.cell.id), row.mode), Setup(cell(row.other[0]), row.other[1]), row.against)


def _differences(ours: CaseRecord, theirs: CaseRecord) -> list[str]:
    """Files may lie elsewhere than they did, as long as they hold the same bytes."""
    names = [ours.entry] if ours.files.get(ours.entry) != theirs.files.get(theirs.entry) else []
    for one, other in ((ours, theirs), (theirs, ours)):
        known = {(Path(name).name, digest) for name, digest in other.files.items()}
        names += [n for n, digest in one.files.items() if n != one.entry and (Path(n).name, digest) not in known]
    options = [key for key in ("signature", "outputs") if ours.options.get(key) != theirs.options.get(key)]
    return list(dict.fromkeys(names + options + (["its kind"] if ours.kind != theirs.kind else [])))


def _case(executor: Executor, theirs: CaseRecord, folder: Path) -> CaseRecord:
    case = next((case for case in executor.matrix.cases if case.name == theirs.name), None)
    if case is None:
        raise Problem(f"the matrix has no case {theirs.name}; add your own copy of it, or {_ELSEWHERE}")
    if inside := [path for path in case.files.values() if _is_inside(path, folder)]:
        raise Problem(f"{inside[0]} lies inside the results, whose code is never run; read it, and copy it out")
    ours = executor.record(case)
    if changed := _differences(ours, theirs):
        raise Problem(
            f"{case.name} has changed since the results were made: its hash differs, in {listed(changed)}; "
            "restore it, or run the matrix again"
        )
    return ours


def _fixture(executor: Executor, case: CaseRecord, results: Results, digest: str, cell: Cell) -> str:
    fixture = results.fixture(digest)
    try:
        for blob in fixture.blobs():
            if not executor.cache.has_sound_blob(blob):
                executor.cache.put_blob(results.store.blob(blob), blob)
    except Damaged:  # results that were slimmed for a bug report; the case may well give the same bytes again
        own = freezing.freeze(executor, [case], [cell], {}).digests.get(case.name)
        if not own or executor.fixture(own).start != fixture.start:
            raise Problem(f"the results lack the bytes of {case.name}'s fixture; use the full results") from None
    return executor.cache.put(fixture)


def context_for(executor: Executor, row: Row, sides: Sides, results: Results, folder: Path) -> ExperimentContext:
    theirs, arm = results.cases[row.case], results.arms[row.case, row.cell.id, row.mode]
    case = _case(executor, theirs, folder)
    if case.kind == SCRIPT:
        return ExperimentContext(executor, case, None)
    if arm.fixture is None:
        raise Problem(f"{row.case} builds in no cell, so no experiment can run: {row.comparison.reason}")
    options = {key: value for key, value in case.options.items() if key != "steps"}
    if drift := results.load(arm).evidence.drift:  # the verdict covers only the first steps, so the rest can be spared
        options["steps"] = min(drift.steps[-1], _JUDGED_STEPS)
    elif "steps" in theirs.options:
        options["steps"] = theirs.options["steps"]
    case = case.model_copy(update={"options": options, "limit": theirs.limit})
    return ExperimentContext(executor, case, _fixture(executor, case, results, arm.fixture, sides.theirs.cell))


def notes_on(executor: Executor, sides: Sides, results: Results) -> list[str]:
    """How this machine's cells differ from those that made the results."""
    notes = []
    for cell in (sides.ours.cell, sides.theirs.cell):
        recorded, packages, cpu = (
            results.cells[cell.id],
            executor.environments.lock(cell).packages,
            executor.workers.machine(cell).cpu,
        )
        if changed := [f"{n} {v}" for n, v in packages.items() if recorded.packages.get(n, v) != v]:
            notes.append(f"The experiments ran with other packages than the results did: {listed(changed)}.")
        if cpu != recorded.machine.get("cpu", cpu):
            notes.append(f"The experiments ran on another CPU than the results did: {cpu}.")
    return list(dict.fromkeys(notes))
