"""Take from the folder's matrix.toml, if there is one, what no flag of `check` can say."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tfmatrix.checking.subject import Subject
from tfmatrix.errors import Problem
from tfmatrix.plan.reading import read_config, read_toml

FILE = Path("matrix.toml")

# These keys count if the matrix lists the file that is checked.
_KEYS_OF_THE_MATRIX = (
    "timeout",
    "memory",
    "files",
    "pass_env",
    "emulate",
    "base",
    "accept",
    "max_slowdown",
    "max_memory_growth",
)
# The command line decides these keys of the file's own entry.
_KEYS_FROM_FLAGS = ("args", "modes")


@dataclass(frozen=True)
class OwnMatrix:
    hosts: dict[str, Any] = field(default_factory=dict)
    keys: dict[str, Any] = field(default_factory=dict)  # for the top of the matrix
    options: dict[str, Any] = field(default_factory=dict)  # for the file's entry, such as a model's `imports`
    note: str = ""


def read(subject: Subject) -> OwnMatrix:
    if not FILE.is_file():
        return OwnMatrix()
    try:
        config = read_config(FILE)
    except Problem as problem:
        return OwnMatrix(note=f"{FILE} was not used: {problem}")

    written = read_toml(FILE)
    hosts = written.get("hosts", {})
    kind = subject.entry.kind
    for table in config.cases:
        if table.kind is not kind or os.path.relpath(getattr(table, kind.name)) != subject.entry.place:
            continue

        keys = {key: written[key] for key in _KEYS_OF_THE_MATRIX if key in written}
        options = table.model_dump(exclude_none=True, exclude={kind.name, *_KEYS_FROM_FLAGS})
        note = ""
        if keys or options:
            note = f"These keys were taken from {FILE}: {', '.join([*options, *keys])}"
        return OwnMatrix(hosts, keys, options, note)
    return OwnMatrix(hosts)
