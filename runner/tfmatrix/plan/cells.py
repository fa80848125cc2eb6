"""A cell and its parts: an environment, settings and a host."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tfmatrix import digests
from tfmatrix.plan import axes, modes
from tfmatrix.plan.axes import DEFAULT, LOCAL, AxisValues
from tfmatrix.plan.keras_backends import KERAS_BACKENDS, KerasBackend

# Where an environment's TensorFlow comes from.
FROM_INDEX = "index"
FROM_WHEEL = "wheel"
FROM_REQUIREMENTS = "requirements"

# What a cell can be picked by, apart from its axes.
NAME = "name"
ID = "id"
RESOLVED = "resolved"  # in results: the exact versions that ran, by axis

_ID_LENGTH = 12


@dataclass(frozen=True)
class Environment:
    """Python plus a set of packages, for one platform."""

    tensorflow: str  # as it was asked for, or a name for the wheel or the requirements
    version: str  # as much of it as is known without an index
    keras: str
    python: str
    platform: str
    packages: tuple[str, ...] = ()
    source: str = FROM_INDEX
    content: str = ""  # the digest of the wheel or the requirements
    path: Path | None = field(default=None, compare=False)
    keras_backend: str = axes.KERAS_BACKEND.default
    converted_mode: str = ""  # the mode whose converter and runtime it has too; no cell of a matrix has one

    @property
    def backend(self) -> KerasBackend:
        return KERAS_BACKENDS[self.keras_backend]

    @property
    def base(self) -> "Environment":
        """The same without its additions. They never change one of its versions."""
        return dataclasses.replace(self, keras_backend=axes.KERAS_BACKEND.default, converted_mode="")

    @property
    def addition(self) -> str:
        """The name of the mode or the back end for which it has more packages than its base, if it has."""
        if self.backend.packages:
            return self.keras_backend
        return self.converted_mode

    @property
    def added_packages(self) -> tuple[str, ...]:
        if self.converted_mode:
            return modes.MODES[self.converted_mode].packages
        return self.backend.packages

    @property
    def python_minor(self) -> str:
        return ".".join(self.python.split(".")[:2])

    def __str__(self) -> str:
        parts = [f"TensorFlow {self.tensorflow}"]
        if self.keras != DEFAULT:
            parts.append(f"Keras {self.keras}")
        parts += [*self.packages, *self.added_packages, f"Python {self.python}", self.platform]
        return ", ".join(parts)


class Settings(Mapping[str, Any]):
    """The value of each axis that changes without a rebuild. Those that are not given have their defaults."""

    def __init__(self, **given: Any) -> None:
        self._values = {axis.name: axis.default for axis in axes.of_part(axes.Part.SETTING)}
        unknown = given.keys() - self._values.keys()
        if unknown:
            raise TypeError(f"not settings: {', '.join(sorted(unknown))}")

        self._values.update(given)
        self._hash = hash(digests.of_data(self._values))

    def __getitem__(self, name: str) -> Any:
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __hash__(self) -> int:
        return self._hash

    def __repr__(self) -> str:
        return f"Settings({self._values})"

    def changed(self, changes: Mapping[str, Any]) -> "Settings":
        return Settings(**{**self._values, **changes})

    def variables(self) -> dict[str, str]:
        """List the environment variables that TensorFlow reads at import. Cells that agree on them share a worker."""
        found = {}
        for name, value in self._values.items():
            found.update(axes.AXES[name].variables(value))
        return found


@dataclass(frozen=True)
class Cell:
    environment: Environment
    settings: Settings = field(default_factory=Settings)
    host: str = LOCAL
    name: str = ""

    def __hash__(self) -> int:
        return hash(self.id)  # which is worked out once; each job looks its cell up many times

    @functools.cached_property
    def axes(self) -> AxisValues:
        return {
            axes.TENSORFLOW.name: self.environment.tensorflow,
            axes.KERAS.name: self.environment.keras,
            axes.KERAS_BACKEND.name: self.environment.keras_backend,
            axes.PYTHON.name: self.environment.python,
            axes.PLATFORM.name: self.environment.platform,
            axes.PACKAGES.name: list(self.environment.packages),
            axes.HOST.name: self.host,
            **self.settings,
        }

    @functools.cached_property
    def id(self) -> str:
        return digests.of_data(axes.identifying(self.axes), self.environment.content)[:_ID_LENGTH]

    @property
    def selectable(self) -> AxisValues:
        """What `--cell`, `baseline` and `exclude` can match."""
        return {**self.axes, NAME: self.name, ID: self.id}

    def for_mode(self, mode: str) -> "Cell":
        """The cell in which an arm of this mode really runs. A converted mode has an environment of its own."""
        converted_mode = mode if modes.is_converted(mode) else ""
        if converted_mode == self.environment.converted_mode:
            return self
        return self._in(dataclasses.replace(self.environment, converted_mode=converted_mode))

    @property
    def without_converter(self) -> "Cell":
        return self.for_mode(modes.EAGER.name)

    @property
    def on_tensorflow(self) -> "Cell":
        """The same cell with Keras on TensorFlow."""
        return self._in(self.environment.base)

    def _in(self, environment: Environment) -> "Cell":
        return dataclasses.replace(self, environment=environment)
