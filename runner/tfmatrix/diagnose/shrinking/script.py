"""Write minimal.py for a program that shows a fault."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from tfmatrix.bug_report.script import given_cell
from tfmatrix.bug_report.script.literals import literal
from tfmatrix.diagnose.shrinking import code
from tfmatrix.diagnose.shrinking.patterns import Array, numbers_as_code
from tfmatrix.diagnose.shrinking.program import Program
from tfmatrix.plan import kinds, modes
from tfmatrix.store.documents import CellRecord, Evidence

MOST_LINES = 25
_LONGEST_LINE = 160
_ONLY_FOR_KERAS = "TF_USE_LEGACY_KERAS"
# An uncaught exception would exit with 1, which says that the fault shows.
_OTHER_ERRORS = "sys.excepthook = lambda *error: (sys.__excepthook__(*error), os._exit(2))  # 2: could not check"
_LIMIT_OVER_GAP = 0.1
_PYTHONS_OWN_ERRORS = ("ValueError", "TypeError", "IndexError", "NotImplementedError", "OverflowError")


@dataclass(frozen=True, kw_only=True)
class Check:
    """The lines that run `f` and exit with 1 if the fault shows."""

    lines: list[str]
    opening: tuple[str, ...] = ()  # what must come before TensorFlow's import


def write(program: Program, check: Check, cell: CellRecord, other_cell: CellRecord, without: Collection[str]) -> str:
    """`cell` gives the settings, but for the variables `without`.

    A setting that was left to TensorFlow is spelt out if `other_cell` has chosen it.
    """
    variables = []
    for name, value in given_cell.variables_of(cell, settings_only=True).items():
        if name != _ONLY_FOR_KERAS and name not in without:
            variables.append(f"{name}={literal(value)}")
    settings = given_cell.work_out(cell, other_cell, kinds.CASE).setting_lines.text.splitlines()

    inputs = []
    for tensor, name in code.input_names(program).items():
        inputs.append(f"{name} = {code.tensor_code(program.given[tensor])}")

    body = [*settings, "", *code.function_lines(program), "", *inputs, *check.lines]
    lines = ["import os, sys", _OTHER_ERRORS, *check.opening, f"os.environ.update({', '.join(variables)})"]
    if any("np." in line for line in body):
        lines.append("import numpy as np")
    return "\n".join([*lines, "import tensorflow as tf", *body]) + "\n"


def can_be_written(program: Program) -> bool:
    """Say whether its values are few enough to list, or follow a pattern."""
    most_numbers = _LONGEST_LINE // len("0, ")
    return all(value.size <= most_numbers or value.pattern or value.is_uniform for value in program.given.values())


def is_short(text: str) -> bool:
    lines = text.splitlines()
    return len(lines) <= MOST_LINES and max(map(len, lines)) <= _LONGEST_LINE


def _call(program: Program, mode: modes.Mode) -> str:
    function = "f"
    if mode.without_xla:
        function = "tf.function(f, jit_compile=True)"
    elif mode.is_traced:
        function = "tf.function(f)"
    return f"{function}({', '.join(code.input_names(program).values())})"


def _before_call(mode: modes.Mode) -> list[str]:
    if mode.disables_grappler:
        return ['tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})']
    return []


def _variable(mode: modes.Mode) -> str:
    return mode.name.replace("-", "_")


def _output(program: Program, mode: modes.Mode, tensor: int) -> str:
    index = f"[{program.outputs.index(tensor)}]" if len(program.outputs) > 1 else ""
    return f"{_call(program, mode)}{index}.numpy()"


def _agreement(ours: str, theirs: str, our_values: Array, their_values: Array) -> str:
    """Write the condition that holds once the fault is gone. Its limit lies well under the difference that was seen."""
    if our_values.shape != their_values.shape:
        return f"np.shape({ours}) == np.shape({theirs})"
    if our_values.dtype.kind not in "fc":
        return f"np.array_equal({ours}, {theirs})"

    with np.errstate(invalid="ignore"):
        gaps = np.abs(our_values.astype(complex) - their_values)
    if not np.array_equal(np.isfinite(our_values), np.isfinite(their_values)) or not np.any(gaps > 0):
        return f"np.allclose({ours}, {theirs}, rtol=0.01, equal_nan=True)"

    limit = _LIMIT_OVER_GAP * float(gaps[gaps > 0].max())
    nans = ", equal_nan=True" if np.isnan(our_values).any() else ""
    tolerance = f"rtol=0, atol={limit:.1g}" if np.isfinite(limit) else "rtol=0.01"
    return f"np.allclose({ours}, {theirs}, {tolerance}{nans})"


@dataclass(frozen=True, kw_only=True)
class Difference:
    """One output of a program, as the two sides compute it."""

    tensor: int
    dtype: str
    ours: Array
    theirs: Array

    @property
    def widening(self) -> str:
        """numpy cannot compare bfloat16."""
        return ".astype(np.float32)" if self.dtype == "bfloat16" else ""

    def worst_place(self) -> int:
        with np.errstate(invalid="ignore"):
            gaps = np.abs(self.ours.astype(complex) - self.theirs)
        agrees = (self.ours == self.theirs) | (np.isnan(self.ours) & np.isnan(self.theirs))
        return int(np.argmax(np.where(agrees, -1, np.nan_to_num(gaps, nan=np.inf))))

    def to_show(self) -> tuple[str, Array, Array]:
        """Give the code that picks what is worth printing from an output, and what that is on each side."""
        if self.ours.shape != self.theirs.shape:
            return ".shape", np.array(self.ours.shape), np.array(self.theirs.shape)
        if self.ours.size <= code.MOST_LISTED:
            return self.widening, self.ours, self.theirs
        place = self.worst_place()
        return f"{self.widening}.flat[{place}]", np.asarray(self.ours.flat[place]), np.asarray(self.theirs.flat[place])


def between_modes(program: Program, difference: Difference, ours: modes.Mode, theirs: modes.Mode) -> Check:
    picking, our_values, their_values = difference.to_show()
    lines = []
    for mode in sorted([theirs, ours], key=lambda each: each.disables_grappler):  # that holds for all that follows
        lines += [*_before_call(mode), f"{_variable(mode)} = {_output(program, mode, difference.tensor)}{picking}"]
    lines += [f'print("{mode.name}:", {_variable(mode)})' for mode in (theirs, ours)]
    lines.append(_exit_unless(_agreement(_variable(ours), _variable(theirs), our_values, their_values)))
    return Check(lines=lines)


def against_other_cell(program: Program, difference: Difference, mode: modes.Mode, other: str) -> Check:
    """`other` says in a few words where the expected values come from."""
    picking, our_values, their_values = difference.to_show()
    lines = [
        *_before_call(mode),
        f"actual = {_output(program, mode, difference.tensor)}{picking}",
        f"expected = np.array({numbers_as_code(their_values)})  # {other}",
        'print("actual:  ", actual)',
        'print("expected:", expected)',
        _exit_unless(_agreement("actual", "expected", our_values, their_values)),
    ]
    return Check(lines=lines)


def _exit_unless(condition: str) -> str:
    return f"sys.exit(0 if {condition} else 1)"


def for_failure(program: Program, failure: Evidence, mode: modes.Mode, working: modes.Mode | None) -> Check:
    """`working` is another mode, in which the program runs to its end."""
    lines = []
    if working and not working.disables_grappler:
        lines.append(f'print("{working.name}:", {_call(program, working)}, flush=True)')
    lines += _before_call(mode)
    call = f'print("{mode.name}:", {_call(program, mode)})'

    if failure.status == "crash":
        opening = (
            'if "--child" not in sys.argv:  # the process dies, so it is watched from outside',
            "    import subprocess",
            '    status = subprocess.run([sys.executable, __file__, "--child"]).returncode',
            '    print("exit status:", status)',
            "    sys.exit(1 if status < 0 else status)",
        )
        return Check(lines=[*lines, call], opening=opening)

    caught = failure.exception if failure.exception in _PYTHONS_OWN_ERRORS else f"tf.errors.{failure.exception}"
    lines += ["try:", f"    {call}", f"except {caught} as error:"]
    lines += [f'    print("{mode.name} raises {failure.exception}:", error)', "    sys.exit(1)"]
    return Check(lines=lines)
