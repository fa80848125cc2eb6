"""Run a job on a fleet's worker, and see it through when the scheduler takes that worker away."""

import dataclasses
from collections.abc import Callable

from tfmatrix import disk
from tfmatrix.backends.runtime import Ending
from tfmatrix.errors import NotRun
from tfmatrix.execution.connection import Connection
from tfmatrix.execution.fleet import Fleet, Need
from tfmatrix.progress import Progress
from tfmatrix.worker.shared.messages import Answer, Cause, Failure, Machine

Deed = Callable[[Connection, Machine], Answer]

_MOST_TRIES = 4
_NEARLY_ALL = 0.89  # of a worker's memory, which is the limit of an arm where the matrix sets none


def perform(fleet: Fleet, need: Need, case: str, deed: Deed, progress: Progress) -> Answer:
    """Return the answer, with the machine that gave it."""
    for tries_left in reversed(range(_MOST_TRIES)):
        with fleet.worker_for(need, case) as worker:
            assert worker.connection and worker.machine
            try:
                answer = _answer_of(worker.connection, worker.machine, deed, fleet)
            except NotRun as failure:
                if worker.connection.ending is not Ending.LOST or not tries_left:
                    raise
                why = str(failure)
            else:
                # A scheduler signals every process of a job, so the arm's may die a moment before the worker's.
                if not answer.was_killed_from_outside or _is_out_of_memory(answer) or not tries_left:
                    return dataclasses.replace(answer, machine=worker.machine)
                why = "the arm was killed from outside"
                worker.connection.retire(why)
        progress.say(f"On {fleet.host}, {why}. Its arm is tried again.")
    raise AssertionError("the last try returns or raises")


def _is_out_of_memory(answer: Answer) -> bool:
    return isinstance(answer.result, Failure) and answer.result.cause is Cause.MEMORY


def _answer_of(connection: Connection, machine: Machine, deed: Deed, fleet: Fleet) -> Answer:
    try:
        answer = deed(connection, machine)
    except NotRun:
        if connection.ending is not Ending.OUT_OF_MEMORY:
            raise
        answer = Answer(job=0, result=Failure(Cause.MEMORY, ""), was_killed_from_outside=True)

    result = answer.result
    if not isinstance(result, Failure) or result.cause is not Cause.MEMORY:
        return answer
    if answer.was_killed_from_outside:  # the scheduler remembers that, and would blame memory for any later end too
        connection.retire("it ran out of memory")
    if result.limit is not None and result.limit < _NEARLY_ALL * machine.memory:  # the matrix's own limit
        return answer

    detail = (
        f"ran out of memory: its {fleet.cluster.noun} has {disk.size_words(machine.memory)}; "
        f"raise `memory` in [hosts.{fleet.host}]"
    )
    return dataclasses.replace(answer, result=dataclasses.replace(result, detail=detail))
