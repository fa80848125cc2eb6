"""A cell and its parts: an environment, settings and a host."""

import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tfmatrix import digests
from tfmatrix.plan import axes
from tfmatrix.plan.axes import DEFAULT, LOCAL, AxisValues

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

    @property
    def python_minor(self) -> str:
        return ".".join(self.python.split(".")[:2])

    def __str__(self) -> str:
        parts = [f"TensorFlow {self.tensorflow}"]
        if self.keras != DEFAULT:
            parts.append(f"Keras {self.keras}")
        parts += [*self.packages, f"Python {self.python}", self.platform]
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

    @functools.cached_property
    def axes(self) -> AxisValues:
        return {
            axes.TENSORFLOW.name: self.environment.tensorflow,
            axes.KERAS.name: self.environment.keras,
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
