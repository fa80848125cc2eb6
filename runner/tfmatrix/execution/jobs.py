"""A job, the request that a worker gets for it, and the evidence that its answer makes."""

import dataclasses
from dataclasses import dataclass
from typing import Any

from tfmatrix import digests
from tfmatrix.plan import modes
from tfmatrix.plan.cells import Cell
from tfmatrix.store import specs
from tfmatrix.store.documents import CaseRecord, Evidence, Fixture, Node
from tfmatrix.worker.shared import messages
from tfmatrix.worker.shared.messages import Answer, CaseFacts, Failure


@dataclass(frozen=True)
class Job:
    """One task in one cell."""

    cell: Cell
    task: messages.Task
    case: CaseRecord | None = None
    fixture: str | None = None  # its digest
    mode: modes.Mode | None = None
    passes_off: tuple[str, ...] = ()  # Grappler's
    wanted_tensors: tuple[str, ...] = ()  # the digests of full tensors that even a cluster's worker has to send

    def __str__(self) -> str:
        words = [self.case.entry] if self.case else []
        words.append(self.mode.name if self.mode else self.task.module)
        return f"{' '.join(words)} on {self.cell.environment.tensorflow}"


def request_for(job: Job, facts: CaseFacts | None, fixture: Fixture | None) -> messages.Request:
    request = messages.Request(job.task, dict(job.cell.settings))
    if job.case:
        request = dataclasses.replace(request, case=specs.of_case(job.case, facts))
    if fixture:
        request = dataclasses.replace(request, fixture=specs.of_fixture(fixture))
    if job.mode and job.mode.is_converted and job.case:
        request = dataclasses.replace(request, mode=specs.of_converted_mode(job.mode, job.case))
    elif job.mode:
        request = dataclasses.replace(request, mode=specs.of_mode(job.mode, job.passes_off))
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
        "op": result.op,
    }
    if result.limit is not None:
        fields["limit"] = {result.cause.value: result.limit}  # such a cause has the name of its key in the matrix
    return fields


def node_record(machine: messages.Machine) -> Node:
    return Node(
        cpu=machine.cpu, cores=machine.cores, memory=machine.memory, kind=digests.of_data(machine.kind_of_cpu)[:12]
    )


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
    if answer.machine:
        fields["machine"] = node_record(answer.machine)
    if case:
        fields["code"] = case.digest
    if fixture:
        fields["start"] = fixture.start
    return Evidence.model_validate(fields | _result_fields(answer.result))
