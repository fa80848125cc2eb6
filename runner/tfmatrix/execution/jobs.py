"""A job, the request that a worker gets for it, and the evidence that its answer makes."""

import dataclasses
from dataclasses import dataclass
from typing import Any

from tfmatrix.plan import kinds, modes
from tfmatrix.plan.cells import Cell
from tfmatrix.store.documents import CaseRecord, Evidence, Fixture, StoredArray
from tfmatrix.worker.shared import messages
from tfmatrix.worker.shared.messages import Answer, ArraySpec, CaseFacts, CaseSpec, Failure, FixtureSpec, ModeSpec


@dataclass(frozen=True)
class Job:
    """One task in one cell."""

    cell: Cell
    task: messages.Task
    case: CaseRecord | None = None
    fixture: str | None = None  # its digest
    mode: modes.Mode | None = None
    passes_off: tuple[str, ...] = ()  # Grappler's

    def __str__(self) -> str:
        words = [self.case.entry] if self.case else []
        words.append(self.mode.name if self.mode else self.task.module)
        return f"{' '.join(words)} on {self.cell.environment.tensorflow}"


def mode_spec(mode: modes.Mode, passes_off: tuple[str, ...] = ()) -> ModeSpec:
    return ModeSpec(mode.runner, mode.disables_grappler, list(passes_off))


def _case_spec(case: CaseRecord, facts: CaseFacts | None) -> CaseSpec:
    return CaseSpec(kinds.KINDS[case.kind].loader, case.entry, case.files, case.import_path, case.options, facts)


def _array_specs(arrays: dict[str, StoredArray]) -> dict[str, ArraySpec]:
    return {name: ArraySpec(array.dtype, array.shape, array.blob) for name, array in arrays.items()}


def _fixture_spec(fixture: Fixture) -> FixtureSpec:
    return FixtureSpec(
        scheme=fixture.scheme,
        inputs=_array_specs(fixture.inputs),
        variables=_array_specs(fixture.variables),
        nudge=fixture.nudge,
        movable=fixture.movable,
        still=fixture.still,
        keras=fixture.keras,
        changed=fixture.changed,
        sixteen_bit=fixture.sixteen_bit,
        pushed=fixture.pushed,
        traits=fixture.traits,
        longest_sum=fixture.longest_sum,
        cross_entropy=fixture.cross_entropy,
        bfloat16_products=fixture.bfloat16_products,
    )


def request_for(job: Job, facts: CaseFacts | None, fixture: Fixture | None) -> messages.Request:
    request = messages.Request(job.task, dict(job.cell.settings))
    if job.case:
        request = dataclasses.replace(request, case=_case_spec(job.case, facts))
    if fixture:
        request = dataclasses.replace(request, fixture=_fixture_spec(fixture))
    if job.mode:
        request = dataclasses.replace(request, mode=mode_spec(job.mode, job.passes_off))
    return request


def _result_fields(result: messages.Result) -> dict[str, Any]:
    """The fields of the evidence that come from a job's result."""
    if isinstance(result, CaseFacts):
        return {"facts": result}
    if not isinstance(result, Failure):
        return vars(result)

    fields: dict[str, Any] = {
        "status": result.status,
        "cause": result.cause.value,
        "detail": result.detail,
        "exception": result.exception,
        "message": result.message,
        "ending": result.ending,
        "place": result.place,
        "source_line": result.source_line,
    }
    if result.limit is not None:
        fields["limit"] = {result.cause.value: result.limit}  # such a cause has the name of its key in the matrix
    return fields


def evidence_from(
    answer: Answer, case: CaseRecord | None, facts: CaseFacts | None, fixture: Fixture | None
) -> Evidence:
    fields: dict[str, Any] = {
        "status": "ok",
        "notes": answer.notes,
        "log": answer.log,
        "seconds": answer.seconds,
        "peak": answer.peak,
        "facts": facts,
    }
    if case:
        fields["code"] = case.digest
    if fixture:
        fields["start"] = fixture.start
    return Evidence.model_validate(fields | _result_fields(answer.result))
