"""What tfmatrix does, as functions. They return objects and print nothing; the command line calls them.

Work that takes time reports to a `Progress`. A function raises `Problem` if it cannot do its job.
"""

import contextlib
import dataclasses
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from tfmatrix.errors import Problem
from tfmatrix.execution.executor import ExecutionOptions, Executor, open_executor
from tfmatrix.execution.run import Run
from tfmatrix.judge import selection
from tfmatrix.judge.rows import figures_of, judge
from tfmatrix.plan import kinds
from tfmatrix.plan.cases import Case
from tfmatrix.plan.matrix import Matrix
from tfmatrix.progress import Progress
from tfmatrix.report.layout import wrapped
from tfmatrix.report.model import Report
from tfmatrix.report.overview import as_markdown
from tfmatrix.report.upgrade.model import Upgrade
from tfmatrix.store import earlier, publish
from tfmatrix.store import merge as merging
from tfmatrix.store.content import ContentStore
from tfmatrix.store.documents import Explanation
from tfmatrix.store.figures import keep_figures
from tfmatrix.store.results import MANIFEST, Results, open_results
from tfmatrix.store.shared_decisions import SharedDecisions, import_decisions
from tfmatrix.worker.shared.machine import this_platform

if TYPE_CHECKING:  # these are imported only where they are used, so that the other commands start sooner
    from tfmatrix.checking.checked import Checked
    from tfmatrix.checking.request import Request
    from tfmatrix.diagnose.bisect import Bisection
    from tfmatrix.diagnose.row_choice import ChosenRow

Value = TypeVar("Value")

_SILENT = Progress()
_USUAL_OPTIONS = ExecutionOptions()
_PROGRESS_WIDTH = 80


@dataclass(frozen=True)
class Finished:
    report: Report
    interrupted: bool  # by Ctrl-C, so that the report has only what had finished


def run(
    matrix: Matrix,
    matrix_file: Path,
    out: Path,
    *,
    cells: Sequence[str] = (),
    cases: Sequence[str] = (),
    fixtures: Path | None = None,
    options: ExecutionOptions = _USUAL_OPTIONS,
    progress: Progress = _SILENT,
    on_report: Callable[[Report], None] | None = None,
) -> Finished:
    """Run a matrix, or the part that `cells` and `cases` pick, and write its results to `out`.

    `on_report` gets the report before it is written, so that a full disk cannot cost the answer.
    """
    chosen_cells = matrix.pick_cells(cells)
    chosen_cases = matrix.pick_cases(cases)
    publish.check_ours(out)

    with open_executor(matrix, options, progress) as executor:
        given = _import_fixtures(executor, fixtures, chosen_cases)
        current = Run(executor, chosen_cells, chosen_cases)
        shared = _import_decisions(executor, fixtures, given)
        _perform(current, given, shared)
        _measure_cost(current)

        report = _despite_ctrl_c(current, _judge_run, current, os.path.relpath(matrix_file, out), out)
        if on_report:
            _despite_ctrl_c(current, on_report, report)
        _despite_ctrl_c(current, _publish_run, executor, report, out)
    return Finished(report, current.interrupted)


def check(
    request: "Request",
    *,
    options: ExecutionOptions = _USUAL_OPTIONS,
    progress: Progress = _SILENT,
    on_answer: "Callable[[Checked], None] | None" = None,
) -> "Checked":
    """Give one answer about a file, with no matrix file. `on_answer` gets it before the results are written.

    A run may show that more is worth trying, such as legacy Keras. The next run then reuses what the first has done.
    """
    from tfmatrix.checking.planner import Planner

    planner = Planner(request, options.env, progress)
    progress.say(wrapped(planner.announcement(), _PROGRESS_WIDTH))
    while True:
        matrix = planner.matrix()
        with open_executor(matrix, options, progress) as executor:
            current = Run(executor, matrix.cells, matrix.cases)
            _perform(current, given={}, shared={})

            report = _despite_ctrl_c(current, _judge_run, current, "", planner.out)
            if report.judged_nothing and current.interrupted:
                raise KeyboardInterrupt

            checked = planner.judge(report)
            if not current.interrupted and planner.widen(checked):
                continue
            if report.judged_nothing:
                raise Problem(f"nothing could be judged: {report.rows[0].comparison.reason}")

            _measure_cost(current, for_check=True)
            if current.costs:
                report = _despite_ctrl_c(current, _judge_run, current, "", planner.out)
                checked = planner.judge(report)

            if on_answer:
                _despite_ctrl_c(current, on_answer, checked)
            _despite_ctrl_c(current, _publish_run, executor, report, planner.out)
            planner.remember()
            return checked


def _perform(current: Run, given: dict[str, str], shared: dict[str, SharedDecisions]) -> None:
    if current.executor.progress.shows_rows:
        from tfmatrix.diagnose.early_rows import EarlyRows

        current.on_finished = EarlyRows(current).show
    current.perform(given)
    if current.executor.matrix.config.closer:
        from tfmatrix.diagnose.closer import look_closer

        look_closer(current, shared)


def _measure_cost(current: Run, for_check: bool = False) -> None:
    if current.executor.matrix.config.measures_cost:
        from tfmatrix.diagnose import cost

        cost.measure(current, for_check)


def _with_fixture(cases: Sequence[Case]) -> list[Case]:
    return [case for case in cases if not kinds.KINDS[case.kind].runs_as_written]


def _import_fixtures(executor: Executor, source: Path | None, cases: Sequence[Case]) -> dict[str, str]:
    if source is None:
        return {}
    given = publish.import_fixtures(source, [case.name for case in cases], executor.cache)
    for case in _with_fixture(cases):
        if case.name not in given:
            executor.progress.say(f"{source} has no fixture for {case.name}, so it gets its own.")
    return given


def _import_decisions(executor: Executor, source: Path | None, fixtures: dict[str, str]) -> dict[str, SharedDecisions]:
    if source is None or not executor.matrix.config.closer:
        return {}
    return import_decisions(source, fixtures, executor.cache)


def _despite_ctrl_c(current: Run, step: Callable[..., Value], *arguments: object) -> Value:
    """Do one of the short steps after the last arm. The run's first Ctrl-C does not cost its table."""
    try:
        return step(*arguments)
    except KeyboardInterrupt:
        if current.interrupted:
            raise
        current.interrupted = True
        current.executor.progress.say("Every arm has ended; finishing the table.")
        return step(*arguments)


def _judge_run(current: Run, matrix_file: str, out: Path) -> Report:
    with current.executor.progress.doing("judging", slow=False), earlier.results_in(out) as old:
        results = Results(current.manifest(matrix_file), current.executor.cache)
        results = _with_explanations(results, old)
        report = _judge_and_keep_figures(results, out)

    if current.executor.workers.most_in_clusters() and not current.interrupted:
        from tfmatrix.diagnose import full_tensors

        if full_tensors.fetch(current, results, report.rows):
            return _judge_and_keep_figures(results, out)
    return report


def _with_explanations(results: Results, old: Results | None) -> Results:
    if old is None or not old.manifest.explanations:
        return results
    kept = earlier.explanations_for(results, old)
    return Results(results.manifest.model_copy(update={"explanations": kept}), results.store)


def _with_earlier_parts(report: Report, old: Results, out: Path, executor: Executor) -> Report:
    """Give what is to be stored: a run of part of a matrix does not cost the rows of the rest."""
    progress = executor.progress
    with contextlib.suppress(Problem):  # the earlier results are damaged
        manifest = earlier.with_rest_of(old, report.results, executor.still_holds)
        if len(manifest.arms) > len(report.results.manifest.arms):
            report = _judge_and_keep_figures(_with_explanations(Results(manifest, report.results.store), old), out)
            progress.say(f"The results in {out} keep the earlier rows that this run left out.")

    lost = [found for found in old.manifest.explanations if found not in report.results.manifest.explanations]
    for case in dict.fromkeys(found.case for found in lost):
        progress.say(f"What `explain` found for {case} was dropped, since its row has changed.")
    return report


def _judge_and_keep_figures(results: Results, out: Path) -> Report:
    rows = judge(results)
    keep_figures(results.store, figures_of(rows))
    return Report(results, rows, str(out))


def _table_of(report: Report, out: Path) -> str:
    """table.md is shared, so its commands name the folder without the path to it."""
    return as_markdown.render(Report(report.results, report.rows, out.resolve().name))


def _publish(report: Report, out: Path) -> None:
    results = report.results
    publish.publish(results.manifest, results.store, figures_of(report.rows), out, _table_of(report, out))


def _publish_run(executor: Executor, report: Report, out: Path) -> None:
    """Write the results, without losing better ones that are there."""
    say = executor.progress.say
    if report.judged_nothing and (out / MANIFEST).exists():
        say(f"The earlier results in {out} were kept.")
        return

    with earlier.results_in(out) as old:
        if old:
            report = _with_earlier_parts(report, old, out, executor)

    is_incomplete = any(row.verdict == "not-run" for row in report.rows)
    if is_incomplete and (previous := publish.keep_previous(out)):
        say(f"This run is incomplete, so the earlier results were kept in {previous}.")

    _publish(report, out)
    say(f"Ran {executor.ran} arms and reused {executor.reused}. The table is in {out / publish.TABLE}.")


@dataclass(frozen=True)
class FrozenCases:
    wanted: list[str]
    frozen: list[str]


def freeze(
    matrix: Matrix,
    out: Path,
    *,
    cells: Sequence[str] = (),
    cases: Sequence[str] = (),
    options: ExecutionOptions = _USUAL_OPTIONS,
    progress: Progress = _SILENT,
) -> FrozenCases:
    """Write the cases' fixtures to `out`, for shards and later runs to start from."""
    wanted = _with_fixture(matrix.pick_cases(cases))
    publish.check_ours(out, publish.FROZEN)

    with open_executor(matrix, options, progress) as executor:
        current = Run(executor, matrix.pick_cells(cells), wanted)
        current.freeze({})
        fixtures = current.fixtures

        for name in dict.fromkeys(name for name, _ in fixtures.failures):
            if name not in fixtures.digests:
                reason = fixtures.why_not(executor.cache, name)
                progress.say(f"{name} builds in no cell, so it has no fixture: {reason}")
        if wanted and not fixtures.digests:
            executor.workers.machine(current.cells[0])  # raises the reason, if it lies with the cell
            raise Problem("no case could be frozen; mend the errors above")

        decisions = {}
        if matrix.config.closer:
            from tfmatrix.diagnose.closer import decisions_to_share

            decisions = decisions_to_share(current)
        publish.publish_fixtures(fixtures.digests, decisions, executor.cache, out)
    return FrozenCases([case.name for case in wanted], list(fixtures.digests))


@contextlib.contextmanager
def merge(parts: Sequence[Path], out: Path) -> Iterator[Report]:
    """Join the results of several shards in `out`. The report can be read during the block."""
    publish.check_ours(out)
    with contextlib.ExitStack() as stack:
        opened = [stack.enter_context(open_results(path)) for path in parts]

        # The scratch folder lies beside `out`, so that files are linked and not copied twice.
        parent = out.absolute().parent
        parent.mkdir(parents=True, exist_ok=True)
        scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix=".tfmatrix-", dir=parent))
        store = ContentStore(Path(scratch))

        report = _judge_and_keep_figures(Results(merging.merge(opened, store), store), out)
        _publish(report, out)
        yield report


@contextlib.contextmanager
def load(path: Path) -> Iterator[Report]:
    """Judge stored results, from their folder or their zip. The report can be read during the block."""
    with open_results(path) as results:
        yield Report(results, path=str(path))


@contextlib.contextmanager
def compare(old: Path, new: Path | None, request: selection.Request) -> Iterator[Upgrade]:
    """Hold two runs against each other, or without `new` two sides of one run. It can be read during the block."""
    with contextlib.ExitStack() as stack:
        old_results = stack.enter_context(open_results(old))
        if new is None:
            new_results = old_results
            names = " ".join(request.old), " ".join(request.new)
        else:
            new_results = stack.enter_context(open_results(new))
            names = " ".join([str(old), *request.old]), " ".join([str(new), *request.new])
        yield Upgrade(selection.changes_for(old_results, new_results, request), names)


@contextlib.contextmanager
def find_row(
    path: Path, case: str | None, *, mode: str | None = None, cells: Sequence[str] = (), against: str | None = None
) -> Iterator["ChosenRow"]:
    """Pick the most telling row of a case in stored results. It can be explained during the block."""
    from tfmatrix.diagnose import row_choice

    with open_results(path) as results:
        report = Report(row_choice.of_one_case(results, case or results.only_case()))
        row = row_choice.choose(report, mode=mode, cells=cells, against=against)
        yield row_choice.ChosenRow(row=row, report=report, path=path)


def matrix_file_for(chosen: "ChosenRow", *, given: Path | None, default: Path) -> Path:
    """Pick the matrix file to explain a row with: the given one, the one that made the results, or the default."""
    from tfmatrix.diagnose import local

    return local.matrix_file(chosen, given, default)


@dataclass(frozen=True, kw_only=True)
class Explained:
    chosen: "ChosenRow"
    explanation: Explanation
    why_not_stored: str  # empty if it went into the results
    arms_run: int


def explain(
    chosen: "ChosenRow",
    matrix: Matrix,
    matrix_file: Path,
    *,
    seconds_to_shrink: float,
    options: ExecutionOptions = _USUAL_OPTIONS,
    progress: Progress = _SILENT,
) -> Explained:
    """Find the cause of a row from `find_row`, with the case and cells of `matrix`, and store it with the results."""
    from tfmatrix.diagnose import keeping, local
    from tfmatrix.diagnose.explain import explain as find_cause

    row = chosen.row
    report = chosen.report
    sides = local.sides_of(chosen, matrix)

    with open_executor(matrix, options, progress) as executor:
        context = dataclasses.replace(local.context_for(executor, chosen, sides), seconds_to_shrink=seconds_to_shrink)
        title = f"{report.title(row)}, in [{report.label(row.cell)}]"
        progress.say(wrapped(f"Explaining {title}, with the case from {matrix_file}.", _PROGRESS_WIDTH))

        notes = local.notes_on(executor, sides, report.results)
        explanation = find_cause(context, sides, row, report, notes)

    why_not_stored = keeping.keep(explanation, chosen.path, report.results.manifest.arms)
    return Explained(chosen=chosen, explanation=explanation, why_not_stored=why_not_stored, arms_run=executor.ran)


def bisect(
    case: str,
    *,
    old: str,
    new: str,
    mode: str | None = None,
    cells: Sequence[str] = (),
    matrix: Matrix | None = None,
    closer: bool = False,
    platform: str | None = None,
    options: ExecutionOptions = _USUAL_OPTIONS,
    progress: Progress = _SILENT,
) -> "Bisection":
    """Find the release at which a case changed. `case` is a file, a built-in case, or a case of `matrix`."""
    from tfmatrix.diagnose import bisect as bisecting
    from tfmatrix.diagnose import bisect_plan
    from tfmatrix.diagnose.followed import to_follow

    plan = bisect_plan.planned(case, old=old, new=new, cells=cells, matrix=matrix, platform=platform or this_platform())

    with open_executor(plan.matrix, options, progress) as executor:
        start = plan.matrix.labels()[plan.matrix.baseline]
        progress.say(wrapped(f"Bisecting {plan.case.name} from [{start}].", _PROGRESS_WIDTH))

        ends = bisecting.run_ends(executor, plan, mode)
        if closer or (matrix and matrix.config.closer):
            ends = bisecting.with_second_looks(ends)
        followed = to_follow(list(ends.old.arms), ends.old.arms, ends.new.arms, plan.case.limit, asked=mode)
        if followed is None:
            return bisecting.no_change(ends, mode)

        change = bisecting.find_change(plan, ends, followed)
        return bisecting.account_for(change, ends, followed)
