"""Write a first matrix for a user's own file."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tfmatrix.errors import Problem, nearest
from tfmatrix.plan import case_files, kinds, modes, python_files
from tfmatrix.plan.kinds import CaseKind
from tfmatrix.plan.python_files import Role

_AXES_TEXT = """\
# Every combination is a cell. The first is the baseline, which the others are held against.
[matrix]
tensorflow = ["2.15.1", { version = "2.21.0", keras = "3.15.1" }, "2.22.0"]
onednn = [true, false]
"""
_BARE_KEY = re.compile(r"[A-Za-z0-9_-]+")


@dataclass(frozen=True)
class Entry:
    """An entry of `cases`."""

    kind: CaseKind
    place: str  # relative to the current folder

    def table(self) -> dict[str, Any]:
        return {self.kind.name: self.place}


def matrix_for(path: Path) -> str:
    """Return the text of a matrix whose only case is `path`."""
    entry = entry_for(path)

    written = entry.place if entry.kind is kinds.CASE else entry.table()
    cases_line = f"cases = [{toml_value(written)}]"
    if entry.kind.init_remark:
        cases_line += f"  # {entry.kind.init_remark}"

    lines = [cases_line]
    if not entry.kind.runs_as_written:
        lines.append(f"modes = {toml_value(modes.DEFAULT_MODES)}")
    return "\n".join([*lines, "", _AXES_TEXT])


def entry_for(path: Path) -> Entry:
    """Find out which kind of case a file is."""
    if not path.exists():
        raise Problem(f"{path} does not exist; {_advice_on_missing(path)}")

    place = Path(os.path.relpath(path)).as_posix()
    if case_files.is_of_kind(path, kinds.CASE):
        return Entry(_kind_of_python(path), place)

    # Of two kinds that take the same file, the later one is the more specific.
    for kind in reversed(kinds.KINDS.values()):
        if case_files.is_of_kind(path, kind):
            return Entry(kind, place)
    raise Problem(f"{path} is no {case_files.file_words(list(kinds.KINDS.values()))}")


def _advice_on_missing(path: Path) -> str:
    neighbours = [str(path.with_name(file.name)) for file in path.parent.glob("*") if file.suffix == path.suffix]
    if path.suffix and neighbours:
        return nearest(path, sorted(neighbours))
    return "name a script, a notebook, a saved model or a case"


def _kind_of_python(path: Path) -> CaseKind:
    role = python_files.role_of(path)
    if role is Role.TESTS:
        raise Problem(
            f"{path} holds tests for pytest or unittest, which have no values to compare; to run them on several "
            "versions of TensorFlow, use tox or nox. Here, name the script that trains or predicts"
        )
    if role is Role.CASE:
        return kinds.CASE
    return kinds.CAPTURE


# ---- TOML


def toml_value(value: Any) -> str:
    """Write a value on one line."""
    if isinstance(value, Mapping):
        return f"{{ {', '.join(toml_lines(value))} }}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(toml_value, value))}]"
    # JSON writes text, numbers and truth values as TOML does, but for this one control character.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")


def toml_key(key: str) -> str:
    if _BARE_KEY.fullmatch(key):
        return key
    return toml_value(key)


def toml_lines(table: Mapping[str, Any]) -> list[str]:
    return [f"{toml_key(key)} = {toml_value(value)}" for key, value in table.items()]


def toml_document(table: Mapping[str, Any]) -> str:
    """Write a whole matrix as a person would: `cases` on one line, and each other table under its heading."""
    top = {}
    sections = []
    for key, value in table.items():
        if isinstance(value, Mapping):
            sections.append([f"[{key}]", *toml_lines(value)])
        elif key != "cases" and isinstance(value, list) and any(isinstance(item, Mapping) for item in value):
            sections += [[f"[[{key}]]", *toml_lines(item)] for item in value]
        else:
            top[key] = value

    blocks = ["\n".join(lines) for lines in (toml_lines(top), *sections) if lines]
    return "\n\n".join(blocks) + "\n"
