"""The job that runs one arm."""

from tfmatrix.errors import Unsupported
from tfmatrix.execution.executor import Executor
from tfmatrix.execution.jobs import Job
from tfmatrix.plan import kinds, modes
from tfmatrix.plan.cells import Cell
from tfmatrix.store.documents import CaseRecord
from tfmatrix.worker.shared.messages import RunArm, RunReference, RunScript, RunToTheEnd

RUNS_WHOLE_IN_EACH_MODE = "the script does not train, so each mode runs all of it"


def _has_traced_mode(case: CaseRecord) -> bool:
    return any(mode.is_traced and not mode.is_converted for mode in modes.MODES.values() if mode.name in case.modes)


def arm_job(executor: Executor, cell: Cell, case: CaseRecord, mode_name: str, fixture: str | None) -> Job:
    """`mode_name` may also be a script's own mode, or the reference."""
    if kinds.KINDS[case.kind].runs_as_written:
        return Job(cell, RunScript(), case)

    facts = executor.describe(cell, case).facts
    if mode_name == modes.REFERENCE:
        if facts and not facts.has_reference:
            raise Unsupported("the case has no reference()")
        return Job(cell, RunReference(), case, fixture)

    if mode_name == modes.SCRIPT:
        if facts and not facts.trains:
            raise Unsupported(RUNS_WHOLE_IN_EACH_MODE)
        return Job(cell, RunToTheEnd(), case)

    mode = modes.MODES[mode_name]
    if mode.is_converted:
        return Job(cell.for_mode(mode_name), RunArm(), case, fixture, mode)

    # Only a case with STEPS is told of its other modes, so that adding a mode reruns no other case's eager arm.
    repeats = facts is not None and facts.steps > 1
    task = RunArm(has_traced_mode=repeats and not mode.is_traced and _has_traced_mode(case))
    return Job(cell, task, case, fixture, mode)
