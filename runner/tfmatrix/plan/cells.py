"""Environments, settings and cells."""

import dataclasses
import functools
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tfmatrix import digests

LOCAL = "local"
AxisValues = dict[str, Any]


@dataclass(frozen=True)
class Environment:
    """Python plus a set of packages, for one platform."""

    tensorflow: str  # as it was asked for, or a name for the wheel or the requirements
    version: str  # as much of it as is known without an index
    keras: str
    python: str
    platform: str
    packages: tuple[str, ...] = ()
    source: str = "index"  # or "wheel", "requirements"
    content: str = ""  # the digest of that file
    path: Path | None = field(default=None, compare=False)

    @property
    def python_minor(self) -> str:
        return ".".join(self.python.split(".")[:2])

    def __str__(self) -> str:
        keras = "" if self.keras == "default" else f", Keras {self.keras}"
        packages = "".join(f", {package}" for package in self.packages)
        return f"TensorFlow {self.tensorflow}{keras}{packages}, Python {self.python}, {self.platform}"


@dataclass(frozen=True)
class Settings:
    """What changes without a rebuild."""

    onednn: bool | str = "default"
    determinism: bool = False
    threads: int | str = "default"
    inter_threads: int | str = "default"
    isa: str = "default"
    env: tuple[tuple[str, str], ...] = ()

    def variables(self) -> dict[str, str]:
        """The settings that TensorFlow reads at import. Cells that agree on these share a worker."""
        found = {}
        if self.onednn != "default":
            found["TF_ENABLE_ONEDNN_OPTS"] = "1" if self.onednn else "0"
        if self.isa != "default":
            found["ONEDNN_MAX_CPU_ISA"] = found["DNNL_MAX_CPU_ISA"] = self.isa
        return {**found, **dict(self.env)}

    def as_axes(self) -> AxisValues:
        return {**dataclasses.asdict(self), "env": dict(self.env)}


@dataclass(frozen=True)
class Cell:
    environment: Environment
    settings: Settings = Settings()
    host: str = LOCAL
    name: str = ""

    @functools.cached_property
    def axes(self) -> AxisValues:
        asked = {key: getattr(self.environment, key) for key in ("tensorflow", "keras", "python", "platform")}
        return {**asked, "packages": list(self.environment.packages), "host": self.host, **self.settings.as_axes()}

    @functools.cached_property
    def id(self) -> str:
        return digests.of_data(self.axes, self.environment.content)[:12]

    @property
    def selectable(self) -> AxisValues:
        """What `--cell`, `baseline` and `exclude` can match."""
        return {**self.axes, "name": self.name, "id": self.id}
