"""Find a switch, other than Grappler's, that ends a failure within one cell."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from tfmatrix.diagnose import between_cells
from tfmatrix.diagnose.context import Setup
from tfmatrix.diagnose.experiments import Answer, Question
from tfmatrix.errors import Unsupported
from tfmatrix.judge.verdicts import FAILING
from tfmatrix.plan.axes import AXES, DETERMINISM, ENV, INTER_THREADS, ONEDNN, PLATFORM, THREADS, variable_line

_ONEDNN_MULTIPLIES = "TENSORFLOW_USE_CUSTOM_CONTRACTION_KERNEL"


@dataclass(frozen=True, kw_only=True)
class _Remedy:
    words: str
    axes: list[str]  # those that it sets
    code: str  # the lines that apply it to a user's program
    apply: Callable[[Setup], Setup]


def applies(question: Question) -> bool:
    if question.so_far.explains or between_cells.applies(question):
        return False
    return question.symptom.verdict in FAILING


def find(question: Question) -> Answer:
    context = question.context
    symptom = question.symptom

    tried = []
    for remedy in _remedies(question):
        try:
            with context.executor.progress.doing(f"trying {remedy.words}"):
                outcome = context.judge(question.sides.each(remedy.apply))
        except Unsupported:
            continue

        if symptom.ended_by(outcome):
            text = f"With {remedy.words}, the {symptom.noun} ends ({symptom.left_in(outcome)})."
            return Answer(text, {"settings": remedy.axes, "workaround": remedy.code}, explains=True)
        tried.append(remedy.words)

    if not tried:
        return Answer()
    return Answer(f"None of these ends the {symptom.noun}: {'; '.join(tried)}.")


def _remedies(question: Question) -> list[_Remedy]:
    """List the switches to try, in order. Those that would change nothing are left out."""
    remedies = []
    if question.sides.each(_without_xla) != question.sides:
        code = "tf.function(step, jit_compile=False)"
        remedies.append(_Remedy(words="XLA off", axes=[], code=code, apply=_without_xla))

    in_effect = question.row.cell.in_effect
    for settings in _settings_to_try(in_effect, is_unstable=question.symptom.verdict == "unstable"):
        if any(in_effect.get(axis) != value for axis, value in settings.items()):
            remedies.append(_remedy_of(settings))

    if question.row.cell.axes[PLATFORM.name].endswith("amd64"):
        remedies.append(_without_any_onednn(question.row.cell.axes[ENV.name]))
    return remedies


def _without_any_onednn(own_variables: Mapping[str, str]) -> _Remedy:
    """On x86, TensorFlow multiplies matrices with oneDNN even when that is off, unless a second variable is set."""
    settings = {ONEDNN.name: False, ENV.name: {**own_variables, _ONEDNN_MULTIPLIES: "false"}}
    return _Remedy(
        words="oneDNN off, and its matrix multiply too",
        axes=[ONEDNN.name, f"{ENV.name}.{_ONEDNN_MULTIPLIES}"],
        code=f"{ONEDNN.line_of_code(False)}\n{variable_line(_ONEDNN_MULTIPLIES, 'false')}",
        apply=functools.partial(_with_settings, settings),
    )


def _settings_to_try(in_effect: Mapping[str, Any], *, is_unstable: bool) -> list[dict[str, Any]]:
    found: list[dict[str, Any]] = []

    has_onednn = in_effect.get(ONEDNN.name)
    if isinstance(has_onednn, bool):
        found.append({ONEDNN.name: not has_onednn})

    if is_unstable:  # the race may also be between two ops
        found.append({THREADS.name: 1, INTER_THREADS.name: 1})
    else:
        found.append({THREADS.name: 1})

    found.append({DETERMINISM.name: True})
    return found


def _remedy_of(settings: Mapping[str, Any]) -> _Remedy:
    words = []
    lines = []
    for name, value in settings.items():
        words.append(AXES[name].words(value))
        lines.append(AXES[name].line_of_code(value))

    apply = functools.partial(_with_settings, settings)
    return _Remedy(words=" and ".join(words), axes=list(settings), code="\n".join(lines), apply=apply)


def _with_settings(settings: Mapping[str, Any], setup: Setup) -> Setup:
    cell = dataclasses.replace(setup.cell, settings=setup.cell.settings.changed(settings))
    return dataclasses.replace(setup, cell=cell)


def _without_xla(setup: Setup) -> Setup:
    mode = setup.known_mode
    if mode and mode.without_xla:
        return dataclasses.replace(setup, mode=mode.without_xla.name)
    return setup
