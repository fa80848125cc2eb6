"""What a script has to know of its case."""

from collections.abc import Sequence
from dataclasses import dataclass

from tfmatrix.bug_report.reported_row import Subject
from tfmatrix.bug_report.script import literals
from tfmatrix.bug_report.script.case_code import CaseCode
from tfmatrix.bug_report.script.literals import Code, Expression
from tfmatrix.bug_report.script.watching import Watch
from tfmatrix.worker.shared import names


@dataclass(frozen=True, kw_only=True)
class GivenCase:
    entry: str
    path: Expression  # what `__file__` is to the case
    has_files: bool
    import_path: list[str]

    has_build: bool
    reseeds: bool
    steps: Expression
    has_later_steps: bool

    needs_worker: bool
    runs_as_written: bool
    text: Expression  # the code of a case that runs as written
    arguments: list[str]  # those of such a case's command line
    outputs: list[str]  # the variables of such a case that are compared


def work_out(subject: Subject, case: CaseCode, watches: Sequence[Watch]) -> GivenCase:
    steps = _steps(subject, case)
    if watches and isinstance(steps, int):
        steps = min(steps, names.JUDGED_STEPS)

    return GivenCase(
        entry=case.record.entry,
        path=case.record.entry if case.beside else Code("__file__"),
        has_files=bool(case.beside) and not subject.needs_worker,
        import_path=case.record.import_path,
        has_build=case.facts.has_build,
        reseeds=case.facts.reseed,
        steps=steps,
        has_later_steps=steps != 1,
        needs_worker=subject.needs_worker,
        runs_as_written=case.kind.runs_as_written,
        text=literals.long_text(case.code),
        arguments=case.record.options.get("args", []),
        outputs=case.record.options.get("outputs", []),
    )


def _steps(subject: Subject, case: CaseCode) -> int | Code:
    evidence = subject.arm.evidence
    from_matrix = case.record.options.get("steps")
    if from_matrix:
        return int(from_matrix)
    if evidence.facts:
        return evidence.facts.steps

    # Evidence without facts has the count only if the arm got to its last step.
    if evidence.drift:
        return evidence.drift.steps[-1]
    if "STEPS" in case.source.names:
        return Code("STEPS")
    return 1
