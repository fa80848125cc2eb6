"""The [[accept]] entries that would cover what fails, ready to paste into a matrix file."""

import glob
import json
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from tfmatrix.judge import known
from tfmatrix.judge.changes import Change, Changes
from tfmatrix.judge.comparison import Comparison
from tfmatrix.judge.rows import Row
from tfmatrix.judge.verdicts import Finding
from tfmatrix.report.phrases import distinct
from tfmatrix.worker.shared import names

_ASK_FOR_REASON = "say here why you can live with this"
_MOST_OUTPUTS = 8
_LONGEST_LINE = 80
# A limit leaves this much room for the difference to vary, as with another batch.
_ROOM_IN_LIMIT = 2
# A file's name may hold these, but no TOML file can.
_SURROGATE = re.compile(r"[\ud800-\udfff]")


@dataclass(frozen=True)
class _Scope:
    """What an entry is about, but for the names of its tensors."""

    case: str
    mode: str | None = None
    against: str | None = None
    known: str = ""  # the name of a known difference
    is_whole_row: bool = False  # it then names no outputs


_Need = tuple[_Scope, list[Finding]]


def for_changes(changes: Changes) -> str:
    """Writes an entry for each distinct failure of a comparison. What is unknown gets none."""
    needs: list[_Need] = []
    for row in changes.rows:
        if row.fails and row.change != "unknown":
            needs += _needs_of_change(row)
    return _entries(needs)


def for_rows(rows: Iterable[Row]) -> str:
    """Writes an entry for each distinct failure of a run. What was not compared gets none."""
    needs: list[_Need] = []
    for row in rows:
        if not row.fails or row.verdict in ("not-run", "incomparable"):
            continue
        if row.against == "baseline":
            needs += _between_cells(row.case, row.mode, row.comparison)
        else:
            needs.append(_in_one_mode(row.case, row.mode, [row.comparison]))
    return _entries(needs)


def _needs_of_change(row: Change) -> Iterator[_Need]:
    assert row.comparison
    own_failures = [failure.comparison for failure in row.new.failures if failure.fails]
    if own_failures:
        yield _in_one_mode(row.case, row.mode, [row.comparison, *own_failures])
    else:
        yield from _between_cells(row.case, row.mode, row.comparison)


def _between_cells(case: str, mode: str, comparison: Comparison) -> Iterator[_Need]:
    if not comparison.failing:
        yield _Scope(case, mode, is_whole_row=True), []
    for tensor in comparison.failing:
        yield _Scope(case, against="baseline", known=tensor.known), [tensor]


def _in_one_mode(case: str, mode: str, comparisons: Sequence[Comparison]) -> _Need:
    """The arm fails by itself, so the entry is also about its rows within its cell."""
    tensors = []
    for comparison in comparisons:
        if comparison.fails and not comparison.failing:
            return _Scope(case, mode, is_whole_row=True), []
        tensors += comparison.failing
    return _Scope(case, mode), tensors


def _entries(needs: Sequence[_Need]) -> str:
    tensors_by_scope: dict[_Scope, list[Finding]] = {}
    for scope, tensors in needs:
        tensors_by_scope.setdefault(scope, []).extend(tensors)
    return "\n".join(_entry(scope, tensors) for scope, tensors in tensors_by_scope.items())


def _entry(scope: _Scope, tensors: Sequence[Finding]) -> str:
    lines = ["[[accept]]", f"case = {_quoted(_literal(scope.case))}"]
    if scope.mode:
        lines.append(f"mode = {_quoted(scope.mode)}")
    if scope.against:
        lines.append(f"against = {_quoted(scope.against)}")

    reason = _ASK_FOR_REASON
    if scope.known:
        lines.append(_outputs_line([known.as_output(scope.known)]))
        reason = f"Keras 3 changed {known.KNOWN_DIFFERENCES[scope.known].title}"
    elif tensors:
        lines.append(_outputs_line(_globs(tensors)))
        limit = _limit(tensors)
        if limit:
            lines.append(f"limit = {limit}")

    lines.append(f"reason = {_quoted(reason)}")
    return "\n".join(lines) + "\n"


def _outputs_line(globs: Sequence[str]) -> str:
    quoted = [_quoted(each) for each in globs]
    line = f"outputs = [{', '.join(quoted)}]"
    if len(line) <= _LONGEST_LINE:
        return line
    return "outputs = [\n" + "".join(f"  {each},\n" for each in quoted) + "]"


def _quoted(text: str) -> str:
    """Writes a TOML string that a terminal shows as it is. JSON's escapes are TOML's too."""
    characters = []
    for character in json.dumps(text, ensure_ascii=False):
        if character.isprintable():
            characters.append(character)
        else:
            characters.append(f"\\U{ord(character):08x}")
    return "".join(characters)


def _literal(name: str) -> str:
    """Makes a glob that matches a name, whatever it holds."""
    return _SURROGATE.sub("?", glob.escape(name))


def _globs(tensors: Sequence[Finding]) -> list[str]:
    """Names the tensors, in any step. If they are many, it names their outermost containers."""
    outputs = distinct(names.without_step(tensor.name) or tensor.name for tensor in tensors)
    if len(outputs) <= _MOST_OUTPUTS:
        return [_literal(name) for name in outputs]

    globs = []
    for name in outputs:
        container, is_inside, _ = name.partition("/")
        if is_inside:
            globs.append(f"{_literal(container)}/*")
        else:
            globs.append(_literal(name))
    return distinct(globs)


def _limit(tensors: Sequence[Finding]) -> float | None:
    """Gives a round number above the largest difference. There is none if that would limit nothing."""
    largest = max(tensor.difference or math.inf for tensor in tensors)
    limit = _ROOM_IN_LIMIT * largest
    if not limit < 1:
        return None
    return float(f"{limit:.1g}")
