"""The axes: the ways in which one cell can differ from another.

A new axis needs a record here and a key in `schema.py`. If a call must apply it, that goes in `worker/tf/settings.py`.
"""

import enum
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from tfmatrix.plan import keras_backends
from tfmatrix.plan.keras_backends import JAX, TORCH, KerasBackend
from tfmatrix.plan.versions import Release

AxisValues = dict[str, Any]

DEFAULT = "default"  # the value that leaves the choice to TensorFlow
LEGACY = "legacy"  # the value of `keras` that asks for Keras 2 on a new TensorFlow
LOCAL = "local"  # the value of `host` for this machine


class Part(enum.Enum):
    """What a change of the axis changes."""

    ENVIRONMENT = enum.auto()  # the installed packages, so it needs a lock and a build
    PLACE = enum.auto()  # the machine
    SETTING = enum.auto()  # neither


def _no_variables(value: Any) -> dict[str, str]:
    return {}


def _no_call(value: Any) -> str:
    return ""


def _always_possible(value: Any, tensorflow: Release, platform: str) -> str | None:
    return None


@dataclass(frozen=True, kw_only=True)
class Axis:
    name: str
    part: Part
    # The value of a cell that does not set the axis. It is None where each cell has one of its own.
    default: Any
    # The types that a stored value may have.
    types: tuple[type, ...]
    # A value as it reads in a cell's label.
    words: Callable[[Any], str] = str
    # Whether a label leaves it out when all cells have the same value, even if that is not the default.
    in_label_only_if_varied: bool = False
    # The environment variables that give a value to a process, if they are set before TensorFlow is imported.
    variables: Callable[[Any], dict[str, str]] = _no_variables
    # The one of those variables that we tell people to set.
    main_variable: str = ""
    # The line of Python that gives a value to a process, after the import. It is empty if no line is needed.
    call: Callable[[Any], str] = _no_call
    # Why a value cannot exist with this TensorFlow on this platform, or None if it can.
    why_impossible: Callable[[Any, Release, str], str | None] = _always_possible
    # Whether its reason is the one given when several axes make a cell impossible.
    is_checked_first: bool = False
    # The axes that change along with this one, as a version of TensorFlow brings its own Keras.
    brings: tuple[str, ...] = ()
    # Whether its values are versions, so that "2.18" also picks 2.18.1.
    is_version: bool = False
    # Whether the probe reports the value in effect under the axis's name, in the form in which it is asked for.
    is_probed: bool = False
    # For a setting: the back ends of Keras that it can steer, besides TensorFlow.
    other_backends: tuple[KerasBackend, ...] = ()
    # True only for the axes of format 1. Any other axis enters a cell's id only where it is not at its default, so that
    # adding one changes no id.
    in_every_id: bool = False

    def line_of_code(self, value: Any) -> str:
        """The line that gives a user's program this value. It is empty if no line can, or none is needed."""
        if self.main_variable:
            return variable_line(self.main_variable, self.variables(value).get(self.main_variable))
        return self.call(value)


def variable_line(name: str, value: str | None) -> str:
    """The line that sets an environment variable in a user's program, or unsets it for None."""
    remark = "# before `import tensorflow`"
    if value is None:
        return f'os.environ.pop("{name}", None)  {remark}'
    return f'os.environ["{name}"] = {json.dumps(value)}  {remark}'


TENSORFLOW = Axis(
    name="tensorflow",
    part=Part.ENVIRONMENT,
    default=None,
    types=(str,),
    brings=("keras", "python"),
    is_version=True,
    in_every_id=True,
)

KERAS = Axis(
    name="keras",
    part=Part.ENVIRONMENT,
    default=DEFAULT,
    types=(str,),
    words="Keras {}".format,
    is_version=True,
    in_every_id=True,
)


def _keras_backend_words(name: str) -> str:
    return f"on {keras_backends.title_of(name)}"


def _keras_backend_variables(name: str) -> dict[str, str]:
    if name == keras_backends.TENSORFLOW.name:
        return {}
    return {keras_backends.VARIABLE: name}


KERAS_BACKEND = Axis(
    name="keras_backend",
    part=Part.ENVIRONMENT,
    default=keras_backends.TENSORFLOW.name,
    types=(str,),
    words=_keras_backend_words,
    variables=_keras_backend_variables,
    is_probed=True,
)

PYTHON = Axis(
    name="python",
    part=Part.ENVIRONMENT,
    default=None,
    types=(str,),
    words="Python {}".format,
    is_version=True,
    in_every_id=True,
)


def _packages_words(packages: list[str]) -> str:
    if not packages:
        return "no packages"
    return " ".join(f"+{package}" for package in packages)


PACKAGES = Axis(
    name="packages",
    part=Part.ENVIRONMENT,
    default=[],
    types=(list,),
    words=_packages_words,
    in_label_only_if_varied=True,
    in_every_id=True,
)

HOST = Axis(
    name="host",
    part=Part.PLACE,
    default=LOCAL,
    types=(str,),
    words="on {}".format,
    brings=("platform",),
    in_every_id=True,
)

PLATFORM = Axis(
    name="platform",
    part=Part.PLACE,
    default=None,
    types=(str,),
    in_label_only_if_varied=True,
    brings=("host",),
    in_every_id=True,
)


def _onednn_words(value: bool | str) -> str:
    if value == DEFAULT:
        return "oneDNN default"
    return "oneDNN on" if value else "oneDNN off"


def _onednn_variables(value: bool | str) -> dict[str, str]:
    if value == DEFAULT:
        return {}
    return {"TF_ENABLE_ONEDNN_OPTS": "1" if value else "0"}


def _why_no_onednn(value: bool | str, tensorflow: Release, platform: str) -> str | None:
    if value is not True:
        return None
    if tensorflow < (2, 5):
        return "the oneDNN switch came with TensorFlow 2.5"
    if platform == "macos/arm64":
        return "TensorFlow for macos/arm64 has no oneDNN"
    return None


ONEDNN = Axis(
    name="onednn",
    part=Part.SETTING,
    default=DEFAULT,
    types=(bool, str),
    words=_onednn_words,
    variables=_onednn_variables,
    main_variable="TF_ENABLE_ONEDNN_OPTS",
    why_impossible=_why_no_onednn,
    is_probed=True,
    in_every_id=True,
)


def _determinism_words(is_on: bool) -> str:
    return "determinism" if is_on else "no determinism"


def _determinism_call(is_on: bool) -> str:
    return "tf.config.experimental.enable_op_determinism()" if is_on else ""


def _why_no_determinism(is_on: bool, tensorflow: Release, platform: str) -> str | None:
    if is_on and tensorflow < (2, 8):
        return "op determinism came with TensorFlow 2.8"
    return None


DETERMINISM = Axis(
    name="determinism",
    part=Part.SETTING,
    default=False,
    types=(bool,),
    words=_determinism_words,
    call=_determinism_call,
    other_backends=(TORCH,),
    why_impossible=_why_no_determinism,
    is_checked_first=True,  # it needs the newest TensorFlow, so a version that has it has the oneDNN switch too
    is_probed=True,
    in_every_id=True,
)


def _thread_axis(name: str, noun: str, setter: str) -> Axis:
    def words(count: int | str) -> str:
        return f"1 {noun}" if count == 1 else f"{count} {noun}s"

    def call(count: int | str) -> str:
        argument = 0 if count == DEFAULT else count  # with 0, TensorFlow chooses
        return f"tf.config.threading.{setter}({argument})"

    return Axis(
        name=name,
        part=Part.SETTING,
        default=DEFAULT,
        types=(int, str),
        words=words,
        call=call,
        other_backends=(TORCH,),
        is_probed=True,
        in_every_id=True,
    )


THREADS = _thread_axis("threads", "thread", "set_intra_op_parallelism_threads")
INTER_THREADS = _thread_axis("inter_threads", "inter-op thread", "set_inter_op_parallelism_threads")


def _isa_variables(isa: str) -> dict[str, str]:
    if isa == DEFAULT:
        return {}
    return {"ONEDNN_MAX_CPU_ISA": isa, "DNNL_MAX_CPU_ISA": isa}  # older releases read the second name


def _why_no_isa(isa: str, tensorflow: Release, platform: str) -> str | None:
    if isa != DEFAULT and platform.endswith("arm64"):
        return f"{isa} is an x86 instruction set"
    return None


ISA = Axis(
    name="isa",
    part=Part.SETTING,
    default=DEFAULT,
    types=(str,),
    variables=_isa_variables,
    main_variable="ONEDNN_MAX_CPU_ISA",
    why_impossible=_why_no_isa,
    in_every_id=True,
)


def _env_words(variables: dict[str, str]) -> str:
    if not variables:
        return "no variables"
    return " ".join(f"{name}={value}" for name, value in variables.items())


ENV = Axis(
    name="env",
    part=Part.SETTING,
    default={},
    types=(dict,),
    words=_env_words,
    variables=dict,
    other_backends=(JAX, TORCH),
    in_every_id=True,
)

# In the order in which a label names them. ENV stays last, so that the user's own variables win.
AXES: dict[str, Axis] = {
    axis.name: axis
    for axis in (
        TENSORFLOW,
        KERAS,
        KERAS_BACKEND,
        PYTHON,
        PACKAGES,
        HOST,
        PLATFORM,
        ONEDNN,
        DETERMINISM,
        THREADS,
        INTER_THREADS,
        ISA,
        ENV,
    )
}


def of_part(part: Part) -> list[Axis]:
    return [axis for axis in AXES.values() if axis.part is part]


def with_defaults(values: Mapping[str, Any]) -> AxisValues:
    """These values, and the default of each axis that they lack, as in results from before that axis existed."""
    filled = dict(values)
    for axis in AXES.values():
        if not axis.in_every_id:
            filled.setdefault(axis.name, axis.default)
    return filled


def identifying(values: Mapping[str, Any]) -> AxisValues:
    """The values that go into a cell's id."""
    found = {}
    for name, value in values.items():
        axis = AXES[name]
        if axis.in_every_id or value != axis.default:
            found[name] = value
    return found
