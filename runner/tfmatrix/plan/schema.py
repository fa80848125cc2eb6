"""The tables of matrix.toml, and their keys. `values.py` has the types of the values.

The names and docstrings of these classes, and the descriptions of their fields, are printed by `tfmatrix schema`.
"""

# Some field types are made by calls, which pydantic reads and mypy cannot.
# mypy: disable-error-code="valid-type"

import re
from collections.abc import Callable
from typing import Annotated, Any, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, create_model, field_validator, model_validator

from tfmatrix.errors import nearest
from tfmatrix.plan import kinds, modes
from tfmatrix.plan.keras_backends import KERAS_BACKENDS
from tfmatrix.plan.kinds import CaseKind
from tfmatrix.plan.modes import DEFAULT_MODES
from tfmatrix.plan.values import (
    NIGHTLY,
    Arguments,
    Bytes,
    Count,
    CountOrDefault,
    Isa,
    KerasVersion,
    Modes,
    ModuleNames,
    Packages,
    PackageSets,
    PassedNames,
    Platform,
    Positive,
    PythonVersion,
    Registry,
    SlurmBytes,
    Switch,
    SwitchOrDefault,
    TensorFlowVersion,
    Text,
    Texts,
    Variables,
    many,
    one_of,
    version_or,
)

AGAINST = ("mode", "baseline", "reference", "same", "repeat")

_OWN_MODES = [kind.own_mode for kind in kinds.KINDS.values() if kind.runs_as_written]


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, value: object) -> object:
        if not isinstance(value, dict):
            return value

        for key in value:
            if key in cls.model_fields:
                continue
            if cls is not Config and key in Config.model_fields:
                raise ValueError(f"the key {key} belongs at the top of the file, before any [table]")
            if cls is Config and key in Axes.model_fields:
                raise ValueError(f"the key {key} belongs under [matrix]")
            raise ValueError(f"the key {key} is unknown; {nearest(key, cls.model_fields)}")
        return value

    def _is_set(self, key: str) -> bool:
        return getattr(self, key, None) is not None

    def _exactly_one(self, *keys: str) -> str:
        """Return the one of these keys that is set, and refuse none or several."""
        given = [key for key in keys if self._is_set(key)]
        if len(given) != 1:
            raise ValueError(f"give exactly one of: {', '.join(keys)}")
        return given[0]


class TensorFlowTable(Table):
    version: TensorFlowVersion | None = None
    wheel: Text | None = Field(None, description="A locally built TensorFlow wheel.")
    requirements: Text | None = Field(None, description="A file of pins for the whole environment.")
    keras: KerasVersion | None = None
    python: PythonVersion | None = None

    @model_validator(mode="after")
    def _one_source(self) -> "TensorFlowTable":
        self._exactly_one("version", "wheel", "requirements")
        return self


def _table_or_value(table: type[Table], *, key: str, check: Callable[[object], object] | None = None) -> Any:
    """Make the type of a table for which a bare value may stand, as "2.21.0" does for { version = "2.21.0" }."""

    def as_table(value: object) -> object:
        if isinstance(value, dict | table):
            return value
        if check:  # checked here, so that a message does not name a key that the user never wrote
            value = check(value)
        return {key: value}

    return Annotated[table, BeforeValidator(as_table, json_schema_input_type=str | table)]


TensorFlow: Any = _table_or_value(TensorFlowTable, key="version", check=version_or(NIGHTLY))


# A new axis needs one line here. [matrix], `exclude`, [[cell]], `baseline`, [[accept]] and --cell all get it from this.
class Axes(Table):
    """Values of some axes."""

    tensorflow: TensorFlow | None = Field(None, description='A version, "nightly", or a table.')
    keras: KerasVersion | None = Field(None, description='A version, or "legacy" for Keras 2 on a new TensorFlow.')
    keras_backend: one_of(KERAS_BACKENDS) | None = Field(None, description="What Keras 3 computes on.")
    python: PythonVersion | None = None
    packages: Packages | None = Field(None, description="Further requirements.")
    host: Text | None = Field(None, description="The name of a [hosts.*] table.")
    platform: Platform | None = None
    onednn: SwitchOrDefault | None = None
    determinism: Switch | None = None
    threads: CountOrDefault | None = Field(None, description="Intra-op threads.")
    inter_threads: CountOrDefault | None = Field(None, description="Inter-op threads.")
    isa: Isa | None = Field(None, description="The newest instruction set that oneDNN may use.")
    env: Variables | None = Field(None, description="Environment variables.")


class NamedAxes(Axes):
    name: Text | None = Field(None, description="The cell's label, for the table and for --cell name=….")


def lists_of(table: type[Table]) -> Any:
    """Make a table with the same optional keys, each of which takes a list of values."""
    fields: dict[str, Any] = {}
    for key, field in table.model_fields.items():
        value_type, _ = get_args(field.annotation)  # the annotation is `value_type | None`
        fields[key] = (many(value_type) | None, None)
    return create_model(f"ListsOf{table.__name__}", __base__=Table, **fields)


_ListsOfAxes = lists_of(Axes)


class Grid(_ListsOfAxes):  # type: ignore[misc]
    """Every combination of these values is a cell."""

    tensorflow: many(TensorFlow) = Field(description='Versions, "nightly", or tables.')
    packages: PackageSets | None = None
    exclude: many(Axes, least=0) = []


class CaseTable(Table):
    case: Text | None = Field(None, description="A built-in case, a file or a glob.")
    model: Text | None = Field(None, description="A .keras file, an .h5 file or a SavedModel folder.")
    script: Text | None = Field(None, description="A flat script.")
    capture: Text | None = Field(None, description="A script or a notebook, unchanged.")
    name: Text | None = Field(None, description="By default, the stem of its file.")
    modes: Modes | None = None
    limit: Positive | None = Field(None, description="A relative difference that always fails.")
    steps: Count | None = Field(None, description="Overrides the case's STEPS.")
    inputs: Text | None = Field(None, description="For a model: a .npz, .npy or .tfrecord file.")
    signature: Text | None = Field(None, description="For a SavedModel that has several.")
    imports: ModuleNames | None = Field(None, description="For a model: the modules that have its custom classes.")
    safe_mode: Switch | None = Field(None, description="For a model that you trust: false lets its Lambdas load.")
    outputs: Texts | None = Field(None, description="For a script: the top-level variables to compare.")
    args: Arguments | None = Field(None, description="For a script: its arguments.")

    @property
    def kind(self) -> CaseKind:
        return kinds.KINDS[self._exactly_one(*kinds.KINDS)]

    @model_validator(mode="after")
    def _keys_fit_the_kind(self) -> "CaseTable":
        own = self.kind
        for other in kinds.KINDS.values():
            for key in other.options:
                if self._is_set(key) and key not in own.options:
                    owners = [f"`{kind.name} = …`" for kind in kinds.KINDS.values() if key in kind.options]
                    raise ValueError(f"{key} goes with {' or '.join(owners)} only; remove it")

        if own.runs_as_written and self.modes:
            raise ValueError(f"a {own.name} runs as written, so it has no modes; remove the key")
        return self


_TWO_ARGUMENTS = re.compile(r"\s-|^-[^=]*\s")
_SPOILING_OPTIONS = ("--label", "-l", "--pty")


class SlurmTable(Table):
    """What each job asks for."""

    partition: Text | None = None
    cpus: Count = 1
    memory: SlurmBytes | None = Field(None, description='Such as "8G"; by default, what Slurm gives.')
    options: Arguments = Field([], description='Further options of srun, such as "--constraint=avx512".')

    @field_validator("options")
    @classmethod
    def _are_usable(cls, options: list[str]) -> list[str]:
        for option in options:
            if _TWO_ARGUMENTS.search(option):
                raise ValueError(f"srun would take {option!r} as one argument; give each an item of its own")
            if option in _SPOILING_OPTIONS:
                raise ValueError(f"{option} would garble what a worker says; leave it out")
        return options


class KubernetesTable(Table):
    """Where the pods run, and what each asks for."""

    registry: Registry = Field(description='Where the image is pushed, such as "registry.example/ml".')
    context: Text | None = Field(None, description="By default, the current one of your kubeconfig.")
    namespace: Text | None = Field(None, description="By default, that of the context.")
    node_selector: dict[str, Text] = {}
    tolerate: Texts = Field([], description="The keys of the taints that the pods tolerate.")
    pull_secret: Text | None = Field(None, description="The name of a secret with which nodes pull the image.")
    cpus: Count = 1
    memory: Bytes | None = Field(None, description='Such as "8Gi"; by default there is no limit.')


_KEYS_OF_ANY_HOST = ("platform", "workers")  # each other key selects a backend
_USUAL_WORKERS = 4


class Host(Table):
    ssh: Text | None = Field(None, description="A destination for ssh: cells run natively there.")
    docker: Text | None = Field(None, description="An ssh:// address or the name of a Docker context.")
    slurm: SlurmTable | None = None
    kubernetes: KubernetesTable | None = None
    workers: Count | None = Field(None, description=f"Jobs or pods at once; by default {_USUAL_WORKERS}.")
    platform: Platform | None = None

    @property
    def most_workers(self) -> int:
        return self.workers or _USUAL_WORKERS

    def platform_beside(self, local_platform: str) -> str:
        """Its platform. By default that is Linux on the processor that its pods ask for, or else on our own."""
        _, processor = local_platform.split("/")
        if self.kubernetes:
            processor = self.kubernetes.node_selector.get("kubernetes.io/arch", processor)
        return self.platform or f"linux/{processor}"

    @model_validator(mode="after")
    def _one_way(self) -> "Host":
        backends = [key for key in Host.model_fields if key not in _KEYS_OF_ANY_HOST]
        self._exactly_one(*backends)
        is_mac = self.platform is not None and self.platform.startswith("macos")
        if self.docker and is_mac:
            raise ValueError("a container on a Mac is Linux; use `ssh` to measure macOS")

        is_cluster = self.slurm or self.kubernetes
        if is_cluster and is_mac:
            raise ValueError("the nodes of a cluster are Linux; use `ssh` to measure macOS")
        if self.workers and not is_cluster:
            raise ValueError("workers goes with `slurm` or `kubernetes` only; on one machine, `--jobs` sets that")
        return self


class AcceptTable(NamedAxes):
    """A known difference: shown, but no failure."""

    case: Text = Field(description="A case's name, or a glob.")
    reason: Text
    mode: one_of(modes.MODES, _OWN_MODES) | None = None
    against: one_of(AGAINST) | None = None
    outputs: Texts = Field([], description="Globs of the outputs that may differ; the others are still judged.")
    limit: Positive | None = Field(None, description="The largest relative difference that is accepted.")


class Config(Table):
    """A tfmatrix matrix."""

    cases: many(_table_or_value(CaseTable, key=kinds.CASE.name))
    modes: Modes = Field(list(DEFAULT_MODES), description="Each is held against the first.")
    baseline: NamedAxes | None = Field(None, description="The first cell that matches; by default the first.")
    timeout: Positive = Field(600, description="Seconds an arm.")
    memory: Bytes | None = Field(None, description='Memory an arm, such as "4GB"; by default 90% of the host\'s.')
    files: Texts = Field([], description="Sent with the cases; folders go on the import path.")
    pass_env: PassedNames = Field([], description="The names of shell variables that the cases get.")
    closer: Switch = Field(False, description="Take a second look wherever a fault of 1% or more could hide.")
    cost: Switch = Field(False, description="Measure each step's time and memory.")
    max_slowdown: Positive | None = Field(None, description="Past this ratio of a step's time, `compare` fails.")
    max_memory_growth: Positive | None = Field(None, description="Past this ratio of peak memory, `compare` fails.")
    emulate: Switch = Field(False, description="Run linux/arm64 on x86 under qemu.")
    base: Text | None = Field(None, description="Your own base image.")
    matrix: Grid
    cell: many(NamedAxes, least=0) = []
    hosts: dict[str, Host] = {}
    accept: many(AcceptTable, least=0) = []

    @property
    def measures_cost(self) -> bool:
        return self.cost or self.max_slowdown is not None or self.max_memory_growth is not None
