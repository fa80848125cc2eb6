"""What a script looks for: an error, a crash, or a difference between the watched tensors of two sides."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from tfmatrix.bug_report.reported_row import Check, Subject
from tfmatrix.bug_report.script import variables, watching
from tfmatrix.bug_report.script.case_code import CaseCode
from tfmatrix.bug_report.script.literals import Code, Expression
from tfmatrix.bug_report.script.watching import MISSING, Watch
from tfmatrix.store.documents import Evidence, Summary
from tfmatrix.store.results import Results
from tfmatrix.worker.shared import names
from tfmatrix.worker.shared.messages import Cause

_CANNOT_CHECK = 2  # the script's exit status
_COMPOSITE_ENDINGS = ("/dense_shape", "/row_splits/0")  # of a sparse tensor's last part, and of a ragged one's


@dataclass(frozen=True, kw_only=True)
class GivenCheck:
    cannot_check: Expression  # the exit status that says so

    only_runs: bool  # the row has no failure and no values

    expects_error: bool
    exception: str
    expects_exit: bool  # whether the error is that a flat script ends with a status other than 0

    expects_crash: bool
    time_limit: int | None  # in seconds, if that is what ended the arm
    memory_limit: int  # in bytes, if that is what ended the arm, and otherwise 0

    # A comparison with none of these three and no `pairs` is with the other cell's recorded values.
    compares_tensors: bool
    against_mode: bool
    against_repeat: bool
    against_reference: bool
    pairs: dict[str, list[str]]  # the two outputs of each watched SAME pair
    sides: tuple[str, str]

    limits: dict[str, float]
    clipped: dict[str, float]
    digested: list[str]  # the strings of which the other cell recorded only a digest
    compares_dtypes: bool
    may_lack_tensors: bool
    widest_type: Expression

    gradient_names: dict[tuple[str, int], str]
    has_composite_outputs: bool


def work_out(results: Results, subject: Subject, case: CaseCode, watches: Sequence[Watch]) -> GivenCheck:
    check = subject.check
    evidence = subject.arm.evidence
    tensors = watching.tensor_names(watches)

    time_limit = None
    if evidence.limit.get("timeout"):
        time_limit = math.ceil(evidence.limit["timeout"])

    pairs = {}
    if check is Check.SAME:
        pairs = {watch.name: names.members(watch.name) for watch in watches}

    gradient_names = {}
    if not case.is_saved_model_folder:  # its step returns the gradients by name
        gradient_names = variables.gradient_names(subject.arm, tensors)

    # A captured script runs in a process of its own, whose failure the script is told of.
    expects_error = check is Check.ERROR and not subject.needs_worker
    expects_crash = check is Check.CRASH and not subject.needs_worker

    return GivenCheck(
        cannot_check=Code("GAVE_UP") if expects_crash else _CANNOT_CHECK,
        only_runs=check is Check.RUN,
        expects_error=expects_error,
        exception=evidence.exception,
        expects_exit=check is Check.ERROR and evidence.cause == Cause.SCRIPT_EXIT.value,
        expects_crash=expects_crash,
        time_limit=time_limit,
        memory_limit=int(evidence.limit.get("memory", 0)),
        compares_tensors=bool(watches),
        against_mode=check is Check.MODE,
        against_repeat=check is Check.REPEAT,
        against_reference=check is Check.REFERENCE,
        pairs=pairs,
        sides=_sides(results, subject),
        limits={watch.name: watch.limit for watch in watches},
        clipped={watch.name: watch.clip for watch in watches if watch.clip is not None},
        digested=[watch.name for watch in watches if _is_digest(watch)],
        compares_dtypes=any(watch.differs_in_dtype for watch in watches),
        may_lack_tensors=any(_is_absent_somewhere(name, subject) for name in tensors),
        widest_type=Code("complex" if _has_complex(evidence, tensors) else "float"),
        gradient_names=gradient_names,
        has_composite_outputs=_has_composites(evidence) or _has_composites(subject.other.evidence),
    )


def _sides(results: Results, subject: Subject) -> tuple[str, str]:
    if subject.check is Check.BASELINE:
        return "here", f"[{results.labels[subject.other_cell]}]"
    if subject.check is Check.REPEAT:
        return "first run", "second run"
    if subject.check is Check.SAME:
        return "left", "right"
    return subject.mode, subject.other_mode


def _is_digest(watch: Watch) -> bool:
    return isinstance(watch.recorded, Summary) and watch.recorded.dtype == "string"


def _is_absent_somewhere(name: str, subject: Subject) -> bool:
    """Say whether one of the runs that the script compares did not return a tensor."""
    ours = subject.arm.evidence.tensors.get(name)
    theirs = subject.other.evidence.tensors.get(name)
    if ours is None:
        return theirs is None or not theirs.start  # with a start, it is a variable that one arm left as it was
    if theirs is None and not ours.start and subject.check is not Check.REFERENCE:  # its names may be positions
        return True

    runs = ours.runs[:2]
    if theirs is not None:
        runs += theirs.runs[:2]
    return any(run.dtype == MISSING.dtype for run in runs)


def _has_complex(evidence: Evidence, tensors: Sequence[str]) -> bool:
    dtypes = [evidence.tensors[name].runs[0].dtype for name in tensors if name in evidence.tensors]
    return any(dtype.startswith("complex") for dtype in dtypes)


def _has_composites(evidence: Evidence) -> bool:
    return any(names.without_step(name).endswith(_COMPOSITE_ENDINGS) for name in evidence.tensors)
