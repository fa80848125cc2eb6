"""The lines that give a script the settings of its cell. They come from the table of axes."""

import re
from dataclasses import dataclass
from typing import Any

from tfmatrix.bug_report.privacy import REMOVED, is_setting
from tfmatrix.bug_report.reported_row import tensorflow_version
from tfmatrix.bug_report.script.literals import Code, literal
from tfmatrix.errors import Problem
from tfmatrix.plan import axes
from tfmatrix.plan.axes import Axis
from tfmatrix.plan.kinds import CaseKind
from tfmatrix.plan.versions import Release, release
from tfmatrix.store.documents import CellRecord

_FIRST_WITH_KERAS_3 = (2, 16)

# A case that runs as written imports TensorFlow itself, so no call can come before it. These variables stand in.
_VARIABLES_FOR_CALLS = {
    axes.DETERMINISM.name: "TF_DETERMINISTIC_OPS",
    axes.THREADS.name: "TF_NUM_INTRAOP_THREADS",
    axes.INTER_THREADS.name: "TF_NUM_INTEROP_THREADS",
}

# An axis writes its value into its call, and this much can do nothing there, with quotes around it or without.
_HARMLESS_WORD = re.compile(r"[\w.-]*")


@dataclass(frozen=True, kw_only=True)
class GivenCell:
    variable_lines: Code  # these go before the import of TensorFlow
    setting_lines: Code  # these go after it
    # The releases of TensorFlow in which something that a script calls got its name.
    is_before_2_3: bool
    is_before_2_4: bool
    is_before_2_7: bool


def work_out(cell: CellRecord, other_cell: CellRecord, kind: CaseKind) -> GivenCell:
    unknown = sorted(cell.axes.keys() - axes.AXES.keys())
    if unknown:
        raise Problem(f"a script cannot set {unknown[0]!r}, an axis that this tfmatrix lacks; upgrade tfmatrix")

    variables = variables_of(cell)
    calls = []
    for axis in axes.of_part(axes.Part.SETTING):
        value = _value_to_set(axis, cell, other_cell)
        if value == axis.default:
            continue
        call = _call(axis, value)
        if not call:
            continue
        if not kind.runs_as_written:
            calls.append(call)
        elif axis.name in _VARIABLES_FOR_CALLS and isinstance(value, int):
            variables[_VARIABLES_FOR_CALLS[axis.name]] = str(int(value))
        else:
            raise _cannot_set(axis, value)

    variable_lines = [f"os.environ[{literal(name)}] = {literal(value)}" for name, value in variables.items()]
    tensorflow = release_of(cell)
    return GivenCell(
        variable_lines=Code("\n".join(variable_lines)),
        setting_lines=Code("\n".join(calls)),
        is_before_2_3=tensorflow < (2, 3),
        is_before_2_4=tensorflow < (2, 4),
        is_before_2_7=tensorflow < (2, 7),
    )


def release_of(cell: CellRecord) -> Release:
    return release(tensorflow_version(cell))


def variables_of(cell: CellRecord, settings_only: bool = False) -> dict[str, str]:
    """Give the environment variables of a cell, or only those that steer TensorFlow and the libraries below it."""
    values = axes.with_defaults(cell.axes)
    if values[axes.ONEDNN.name] == axes.DEFAULT:  # whether it is then on depends on the CPU, so it is spelt out
        values[axes.ONEDNN.name] = cell.in_effect.get(axes.ONEDNN.name, axes.DEFAULT)
    own = values[axes.ENV.name]
    values[axes.ENV.name] = {str(name): str(value) for name, value in own.items() if value != REMOVED}

    variables = {"CUDA_VISIBLE_DEVICES": "-1"}
    if values[axes.KERAS.name] == axes.LEGACY and release_of(cell) >= _FIRST_WITH_KERAS_3:
        variables["TF_USE_LEGACY_KERAS"] = "1"
    for axis in axes.AXES.values():
        variables.update(axis.variables(values[axis.name]))
    if settings_only:
        return {name: value for name, value in variables.items() if is_setting(name) and "/" not in value}
    return variables


def _value_to_set(axis: Axis, cell: CellRecord, other_cell: CellRecord) -> Any:
    """Give a cell's value. A count that was left to TensorFlow is spelt out where it sets the two cells apart."""
    value = cell.axes.get(axis.name, axis.default)
    other_value = other_cell.axes.get(axis.name, axis.default)
    in_effect = cell.in_effect.get(axis.name)
    if value == axes.DEFAULT and other_value != axes.DEFAULT and isinstance(in_effect, int):
        return in_effect
    return value


def _call(axis: Axis, value: Any) -> str:
    """Give the call that sets a value, or nothing if variables set it."""
    call = axis.call(value)
    if not call and not axis.variables(value):
        raise _cannot_set(axis, value)
    if call and not _HARMLESS_WORD.fullmatch(str(value)):
        raise _cannot_set(axis, value)
    return call


def _cannot_set(axis: Axis, value: Any) -> Problem:
    return Problem(f"a script cannot set {axis.name} to {value!r}; pick another cell with --cell")
