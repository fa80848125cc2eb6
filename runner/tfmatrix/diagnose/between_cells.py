"""Find the axes that matter, of those in which a row's two cells differ.

Here each variable of `env` counts as an axis of its own, with a name such as `env.OMP_NUM_THREADS`.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any

from tfmatrix.diagnose import search
from tfmatrix.diagnose.context import Sides
from tfmatrix.diagnose.experiments import Answer, Question
from tfmatrix.errors import NotRun, Unsupported
from tfmatrix.judge.pairs import OURS, THEIRS
from tfmatrix.plan import axes
from tfmatrix.plan.axes import ENV, HOST, PLATFORM, TENSORFLOW
from tfmatrix.plan.cells import Cell, Environment, Settings

_VARIABLE = f"{ENV.name}."
_LIKELIEST_SETTINGS = (axes.ONEDNN.name, axes.THREADS.name)
# The fields of an Environment, apart from the axis itself, that say which TensorFlow it has.
_TENSORFLOW_FIELDS = ("version", "source", "content", "path")


def applies(question: Question) -> bool:
    """Say whether one of the row's cells does better than the other, so that the other can be moved towards it."""
    symptom = question.symptom
    both_stopped = symptom.has_stopped and set(symptom.outcome.culprits) == {OURS, THEIRS}
    return question.sides.against == "baseline" and symptom.verdict != "unstable" and not both_stopped


def find(question: Question) -> Answer:
    """Give the side that is wrong, or else the one that is not the baseline, the other's values one by one."""
    if question.blames_theirs:
        bad = question.sides.theirs.cell
        good = question.sides.ours.cell
    else:
        bad = question.sides.ours.cell
        good = question.sides.theirs.cell

    candidates = differing(bad, good)
    untried = []

    def ends(changed: tuple[str, ...]) -> bool:
        if len(changed) == len(candidates):  # that is the other cell itself
            return True
        sides = _with_bad_side_in(moved(bad, good, changed), question)
        try:
            with question.context.executor.progress.doing(f"trying the other cell's {', '.join(changed)}"):
                return question.symptom.ended_by(question.context.judge(sides))
        except (NotRun, Unsupported) as reason:
            untried.append(f"Changing only {' and '.join(changed)} could not be tried: {reason}.")
            return False

    found = search.smallest(candidates, ends)
    if not found:
        return Answer()

    parts = [_what_matters(found, candidates, bad, good, question.symptom.noun)]
    if TENSORFLOW.name in found:
        parts.append("`tfmatrix bisect` finds the release, and tells TensorFlow from Keras.")
    data = {"settings": list(found), "workaround": _workaround(found, good)}
    return Answer(" ".join(parts + untried), data, explains=True)


def _with_bad_side_in(cell: Cell, question: Question) -> Sides:
    sides = question.sides
    if question.blames_theirs:
        return dataclasses.replace(sides, theirs=dataclasses.replace(sides.theirs, cell=cell))
    return dataclasses.replace(sides, ours=dataclasses.replace(sides.ours, cell=cell))


# ---- Moving a cell


def _value(cell: Cell, axis: str) -> Any:
    """Return a cell's value of an axis. It is None for a variable that is not set."""
    if axis.startswith(_VARIABLE):
        return cell.settings[ENV.name].get(axis.removeprefix(_VARIABLE))
    return cell.axes[axis]


def _setting_axes() -> list[str]:
    """List the settings other than `env`, the likeliest first."""
    names = list(_LIKELIEST_SETTINGS)
    for axis in axes.of_part(axes.Part.SETTING):
        if axis is not ENV and axis.name not in names:
            names.append(axis.name)
    return names


def _variable_axes(a: Cell, b: Cell) -> list[str]:
    names = a.settings[ENV.name].keys() | b.settings[ENV.name].keys()
    return [_VARIABLE + name for name in sorted(names)]


def _environment_axes(a: Cell, b: Cell) -> list[str]:
    """List the axes that need a build. Between two versions, those that follow from the version are left out."""
    has_two_versions = a.environment.tensorflow != b.environment.tensorflow
    names = []
    for axis in axes.of_part(axes.Part.ENVIRONMENT):
        follows = has_two_versions and axis.name in TENSORFLOW.brings
        if axis is not TENSORFLOW and not follows:
            names.append(axis.name)
    return [*names, TENSORFLOW.name]


def differing(a: Cell, b: Cell) -> list[str]:
    """List the axes in which two cells differ and that can be changed one at a time, the cheapest first."""
    place = PLATFORM.name if a.host == b.host else HOST.name
    candidates = [*_setting_axes(), *_variable_axes(a, b), place, *_environment_axes(a, b)]
    return [axis for axis in candidates if _value(a, axis) != _value(b, axis)]


def moved(cell: Cell, towards: Cell, changed: Sequence[str]) -> Cell:
    """Return `cell` with the other's values of the `changed` axes, and of those that they bring."""
    host = towards.host if HOST.name in changed else cell.host
    return Cell(_moved_environment(cell, towards, changed), _moved_settings(cell, towards, changed), host)


def _moved_settings(cell: Cell, towards: Cell, changed: Sequence[str]) -> Settings:
    variables = {}
    for axis in _variable_axes(cell, towards):
        source = towards if axis in changed else cell
        value = _value(source, axis)
        if value is not None:
            variables[axis.removeprefix(_VARIABLE)] = value

    changes = {axis: towards.settings[axis] for axis in _setting_axes() if axis in changed}
    return cell.settings.changed({**changes, ENV.name: variables})


def _moved_environment(cell: Cell, towards: Cell, changed: Sequence[str]) -> Environment:
    fields: set[str] = set()
    for axis in axes.AXES.values():
        if axis.name in changed and axis.part is not axes.Part.SETTING:
            fields.update([axis.name, *axis.brings])
    if TENSORFLOW.name in changed:
        fields.update(_TENSORFLOW_FIELDS)
    fields.discard(HOST.name)  # the cell has that, and not its environment

    changes = {field: getattr(towards.environment, field) for field in fields}
    return dataclasses.replace(cell.environment, **changes)


# ---- Words and code


def code_for(axis: str, value: Any) -> str:
    """Write the line that gives a program this setting. It is empty for an axis that no line can change."""
    if axis.startswith(_VARIABLE):
        return axes.variable_line(axis.removeprefix(_VARIABLE), value)
    return axes.AXES[axis].line_of_code(value)


def _workaround(found: Sequence[str], good: Cell) -> str | None:
    lines = [code_for(axis, _value(good, axis)) for axis in found]
    if not all(lines):
        return None
    return "\n".join(lines)


def _value_in_words(axis: str, value: Any) -> str:
    if axis == TENSORFLOW.name:
        return f"TensorFlow {value}"
    if not axis.startswith(_VARIABLE):
        return axes.AXES[axis].words(value)

    name = axis.removeprefix(_VARIABLE)
    if value is None:
        return f"{name} unset"
    return f"{name}={value}"


def _values_in_words(cell: Cell, found: Sequence[str]) -> str:
    return " and ".join(_value_in_words(axis, _value(cell, axis)) for axis in found)


def _what_matters(found: Sequence[str], candidates: Sequence[str], bad: Cell, good: Cell, noun: str) -> str:
    old = _values_in_words(bad, found)
    new = _values_in_words(good, found)
    if len(candidates) == 1:
        return f"The two cells differ only in {candidates[0]}: {old} against {new}."

    if len(found) == 1:
        matters = f"{found[0]} is the one that matters"
    else:
        matters = f"it takes {' and '.join(found)}"
    return f"The cells differ in {', '.join(candidates)}, and {matters}: {new} in place of {old} ends the {noun}."
