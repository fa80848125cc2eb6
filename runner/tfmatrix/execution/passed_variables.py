"""The variables of the user's shell that cases get. Their values may be secret, so results hold none."""

import dataclasses
import json
import os
from collections.abc import Iterable

from tfmatrix.errors import Problem
from tfmatrix.plan.values import passed_name
from tfmatrix.worker.shared.messages import Answer, Failure

_SHORTEST_SECRET = 6  # a shorter value, such as "1", is in all sorts of messages


def read(names: Iterable[str]) -> dict[str, str]:
    variables = {}
    for name in sorted(set(names)):
        try:
            passed_name(name)
        except ValueError as reason:
            raise Problem(f"--env: {reason}") from None
        if name not in os.environ:
            raise Problem(f"{name} is to be passed on, but this shell does not have it; `export {name}=…` first")
        variables[name] = os.environ[name]
    return variables


def _spellings(value: str) -> list[str]:
    """List the ways in which a message may hold a value: as it is, quoted, on one line, or line by line."""
    quoted = [repr(value)[1:-1], json.dumps(value)[1:-1], repr(os.fsencode(value))[2:-1]]
    return [value, *quoted, " ".join(value.split()), *value.splitlines()]


def _masked(text: str, variables: dict[str, str]) -> str:
    longest_first = sorted(variables, key=lambda name: -len(variables[name]))
    for name in longest_first:
        for spelling in _spellings(variables[name]):
            if len(spelling) >= _SHORTEST_SECRET:
                text = text.replace(spelling, f"${name}")
    return text


def without_values(answer: Answer, variables: dict[str, str]) -> Answer:
    """Put each variable's name in the place of its value, in all that a job says in words."""
    result = answer.result
    if isinstance(result, Failure):
        result = dataclasses.replace(
            result,
            detail=_masked(result.detail, variables),
            message=_masked(result.message, variables),
            ending=_masked(result.ending, variables),
        )
    notes = [_masked(note, variables) for note in answer.notes]
    return dataclasses.replace(answer, result=result, notes=notes, log=_masked(answer.log, variables))
