"""Which switch? The setting that matters between two cells, or one that ends a failure within a cell."""

import dataclasses
import functools
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from tfmatrix.diagnose import search
from tfmatrix.diagnose.experiments import Answer, ExperimentContext, Setup, Sides
from tfmatrix.diagnose.symptom import Symptom
from tfmatrix.errors import NotRun, Unsupported
from tfmatrix.plan.cells import Cell, Settings
from tfmatrix.plan.labels import words

_SETTINGS = ("onednn", "threads", "determinism", "inter_threads", "isa")
_BEFORE_IMPORT = "  # before `import tensorflow`"


def _values(cell: Cell) -> dict[str, Any]:
    """The axes, with each variable as one of its own."""
    variables = {f"env.{name}": value for name, value in cell.settings["env"].items()}
    return {axis: value for axis, value in cell.axes.items() if axis != "env"} | variables


def differing(a: Cell, b: Cell) -> list[str]:
    """The axes that can be changed one at a time, the cheapest first."""
    ours, theirs = _values(a), _values(b)
    variables = sorted(axis for axis in ours | theirs if axis.startswith("env."))
    same_version = ours["tensorflow"] == theirs["tensorflow"]  # Keras and Python follow from it
    built = ["keras", "python", "packages"] if same_version else ["packages", "tensorflow"]
    place = "platform" if a.host == b.host else "host"
    return [axis for axis in (*_SETTINGS, *variables, place, *built) if ours.get(axis) != theirs.get(axis)]


def moved(cell: Cell, towards: Cell, axes: Sequence[str]) -> Cell:
    """`cell`, with the other's values of these axes."""
    variables = {name: value for name, value in cell.settings["env"].items() if f"env.{name}" not in axes}
    variables |= {name: value for name, value in towards.settings["env"].items() if f"env.{name}" in axes}
    changed = {axis: towards.settings[axis] for axis in _SETTINGS if axis in axes}
    settings = cell.settings.changed({**changed, "env": dict(sorted(variables.items()))})
    follows = {
        "host": ("platform",),
        "tensorflow": ("tensorflow", "version", "keras", "python", "source", "content", "path"),
    }
    fields = [field for axis in axes for field in follows.get(axis, (axis,)) if hasattr(cell.environment, field)]
    environment = dataclasses.replace(cell.environment, **{key: getattr(towards.environment, key) for key in fields})
    return Cell(environment, settings, towards.host if "host" in axes else cell.host)


def code_for(axis: str, value: Any) -> str:
    """The line that gives a program this setting; empty for an axis that no line can change."""
    if axis in ("threads", "inter_threads"):
        kind = "intra" if axis == "threads" else "inter"
        return f"tf.config.threading.set_{kind}_op_parallelism_threads({0 if value == 'default' else value})"
    if axis == "determinism":
        return "tf.config.experimental.enable_op_determinism()" if value else ""
    if axis in ("onednn", "isa"):
        name = "TF_ENABLE_ONEDNN_OPTS" if axis == "onednn" else "ONEDNN_MAX_CPU_ISA"
        value = Settings(**{axis: value}).variables().get(name)
    elif axis.startswith("env."):
        name = axis.removeprefix("env.")
    else:
        return ""
    line = f'os.environ.pop("{name}", None)' if value is None else f'os.environ["{name}"] = {json.dumps(value)}'
    return line + _BEFORE_IMPORT


def _in_words(axis: str, value: Any) -> str:
    if axis.startswith("env."):
        return f"{axis[4:]} unset" if value is None else f"{axis[4:]}={value}"
    return f"TensorFlow {value}" if axis == "tensorflow" else words(axis, value)


def between_cells(context: ExperimentContext, sides: Sides, symptom: Symptom, baseline_is_wrong: bool) -> Answer:
    """The side that is wrong, or else the one that is not the baseline, takes the other's values one by one."""
    role, bad, good = ("theirs", sides.theirs, sides.ours) if baseline_is_wrong else ("ours", sides.ours, sides.theirs)
    axes, untried = differing(bad.cell, good.cell), []

    def ends(changed: tuple[str, ...]) -> bool:
        if len(changed) == len(axes):  # that is the other cell itself
            return True
        setup = dataclasses.replace(bad, cell=moved(bad.cell, good.cell, changed))
        try:
            with context.executor.progress.doing(f"trying the other cell's {', '.join(changed)}"):
                return symptom.ended_by(context.judge(dataclasses.replace(sides, **{role: setup})))  # type: ignore[arg-type]
        except (NotRun, Unsupported) as reason:
            untried.append(f" Changing only {' and '.join(changed)} could not be tried: {reason}.")
            return False

    found, have, want = search.smallest(axes, ends), _values(bad.cell), _values(good.cell)
    if not found:
        return Answer()
    old, new = (" and ".join(_in_words(axis, values.get(axis)) for axis in found) for values in (have, want))
    if len(axes) == 1:
        text = f"The two cells differ only in {axes[0]}: {old} against {new}."
    else:
        matters = f"{found[0]} is the one that matters" if len(found) == 1 else f"it takes {' and '.join(found)}"
        text = f"The cells differ in {', '.join(axes)}, and {matters}: {new} in place of {old} ends the {symptom.noun}."
    if "tensorflow" in found:
        text += " `tfmatrix bisect` finds the release, and tells TensorFlow from Keras."
    lines = [code_for(axis, want.get(axis)) for axis in found]
    data = {"settings": list(found), "workaround": "\n".join(lines) if all(lines) else None}
    return Answer(text + "".join(untried), data, explains=True)


def _with(changes: Mapping[str, Any], setup: Setup) -> Setup:
    settings = setup.cell.settings.changed(changes)
    return dataclasses.replace(setup, cell=dataclasses.replace(setup.cell, settings=settings))


def _not_compiled(setup: Setup) -> Setup:
    return dataclasses.replace(setup, mode="graph") if setup.mode == "xla" else setup


def _remedies(
    sides: Sides, in_effect: Mapping[str, Any], races: bool
) -> Iterator[tuple[str, list[str], str, Callable[[Setup], Setup]]]:
    """Each in words, as axes, as code, and as a change to an arm."""
    if "xla" in (sides.ours.mode, sides.theirs.mode):
        yield "XLA off", [], "tf.function(step, jit_compile=False)", _not_compiled
    onednn = {"onednn": not in_effect["onednn"]} if isinstance(in_effect.get("onednn"), bool) else {}
    serial = {"threads": 1, "inter_threads": 1} if races else {"threads": 1}
    for changes in (onednn, serial, {"determinism": True}):
        if any(in_effect.get(axis) != value for axis, value in changes.items()):
            text = " and ".join(words(*change) for change in changes.items())
            code = "\n".join(code_for(*change) for change in changes.items())
            yield text, list(changes), code, functools.partial(_with, changes)


def within_cell(context: ExperimentContext, sides: Sides, symptom: Symptom, in_effect: Mapping[str, Any]) -> Answer:
    tried = []
    for text, axes, code, change in _remedies(sides, in_effect, symptom.verdict == "unstable"):
        try:
            with context.executor.progress.doing(f"trying {text}"):
                outcome = context.judge(sides.each(change))
        except Unsupported:
            continue
        if symptom.ended_by(outcome):
            data = {"settings": axes, "workaround": code}
            return Answer(f"With {text}, the {symptom.noun} ends ({symptom.left_in(outcome)}).", data, explains=True)
        tried.append(text)
    return Answer(f"None of these ends the {symptom.noun}: {'; '.join(tried)}." if tried else "")
