"""The keys of matrix.toml, and the values that each takes."""

# Some field types are made by calls, which pydantic reads and mypy cannot.
# mypy: disable-error-code="valid-type"

import re
from collections.abc import Callable, Sequence
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, PlainValidator, model_validator

from tfmatrix.errors import nearest

T = TypeVar("T")

MODES = ("eager", "graph", "graph-no-grappler", "xla", "session")
PLATFORMS = ("linux/amd64", "linux/arm64", "macos/arm64", "macos/amd64")
ISAS = ("SSE41", "AVX", "AVX2", "AVX2_VNNI", "AVX512_CORE", "AVX512_CORE_VNNI", "AVX512_CORE_BF16", "AVX512_CORE_AMX")
AGAINST = ("mode", "baseline", "reference", "same", "repeat")
_SWITCH = {"on": True, "true": True, "yes": True, "off": False, "false": False, "no": False}
_UNITS = {"k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12, "ki": 2**10, "mi": 2**20, "gi": 2**30, "ti": 2**40}


def _one_of(choices: Sequence[str]) -> PlainValidator:
    def check(value: object) -> str:
        for choice in choices:
            if isinstance(value, str) and value.strip().lower() == choice.lower():
                return choice
        raise ValueError(f"{value!r} is unknown; {nearest(value, choices)}")

    return PlainValidator(check, json_schema_input_type=Literal[tuple(choices)])


def _switch(value: object) -> bool:
    if isinstance(value, bool):
        return value
    if isinstance(value, str) and value.strip().lower() in _SWITCH:
        return _SWITCH[value.strip().lower()]
    raise ValueError(f"{value!r} is neither true nor false")


def _count(value: object) -> int:
    count = int(value) if isinstance(value, str) and value.strip().isdigit() else value
    if type(count) is not int or count < 1:
        raise ValueError(f"{value!r} is not a whole number of at least 1")
    return count


def _or_default(check: Callable[[object], T]) -> Callable[[object], T | str]:
    return lambda value: "default" if str(value).strip().lower() == "default" else check(value)


def _version(*words: str) -> Callable[[object], str]:
    def check(value: object) -> str:
        if isinstance(value, int | float):
            raise ValueError('put the version in quotes: TOML reads a bare 2.20 as the number 2.2, so write "2.20"')
        text = str(value).strip().lower()
        if text not in words and not re.fullmatch(r"\d+(\.\d+){1,2}((a|b|rc|\.post|\.dev)\d+)*", text):
            raise ValueError(
                f'{value!r} is not a version; write its numbers, as in "3.11"' + "".join(f', or "{w}"' for w in words)
            )
        return text

    return check


def byte_size(value: object) -> int:
    found = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*([kmgt]i?)b?\s*", str(value).lower())
    if not found:
        raise ValueError(f'{value!r} is not a size; give it a unit, as in "4GB" or "512MiB"')
    return int(float(found[1]) * _UNITS[found[2]])


def _requirement(text: str) -> str:
    from packaging.requirements import InvalidRequirement, Requirement

    if re.search(r"://[^/\s]*@", text):
        raise ValueError("a requirement may hold no credentials, since results record it; use pip's or uv's settings")
    try:
        return str(Requirement(text))
    except InvalidRequirement:
        raise ValueError(f'{text!r} is not a requirement; write one such as "pandas==2.2.3"') from None


def _variables(value: object) -> dict[str, str]:
    if not isinstance(value, dict):
        raise ValueError('write the variables as a table, such as { OMP_NUM_THREADS = "1" }')
    for name, text in value.items():
        if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) or name.startswith("TFMATRIX_"):
            raise ValueError(f"{name!r} cannot be set as an environment variable")
        if not isinstance(text, str | int) or "\0" in str(text):
            raise ValueError(f"put the value of {name} in quotes")
    return {name: str(text).lower() if isinstance(text, bool) else str(text) for name, text in sorted(value.items())}


def _listed(value: object) -> object:
    return value if isinstance(value, list) else [value]


def _package_sets(value: object) -> object:
    """A flat list is one set of packages; a list of lists is an axis."""
    return value if isinstance(value, list) and value and all(isinstance(v, list) for v in value) else [value]


def many(item: Any, least: int = 1) -> Any:
    """A list of `item`, where a single value needs no list."""
    return Annotated[
        list[item], Field(min_length=least), BeforeValidator(_listed, json_schema_input_type=item | list[item])
    ]


_Words = Literal["on", "off", "true", "false"]
Switch = Annotated[bool, PlainValidator(_switch, json_schema_input_type=bool | _Words)]
OneDnn = Annotated[
    bool | str, PlainValidator(_or_default(_switch), json_schema_input_type=bool | _Words | Literal["default"])
]
Count = Annotated[int, PlainValidator(_count, json_schema_input_type=int)]
Threads = Annotated[int | str, PlainValidator(_or_default(_count), json_schema_input_type=int | Literal["default"])]
Keras = Annotated[str, PlainValidator(_version("legacy", "default"), json_schema_input_type=str)]
Python = Annotated[str, PlainValidator(_version("default"), json_schema_input_type=str)]
Version = Annotated[str, PlainValidator(_version("nightly"), json_schema_input_type=str)]
Mode = Annotated[str, _one_of(MODES)]
Platform = Annotated[str, _one_of(PLATFORMS)]
Isa = Annotated[str, _one_of((*ISAS, "default"))]
Variables = Annotated[dict[str, str], PlainValidator(_variables, json_schema_input_type=dict[str, str | int])]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False, strict=True)]
Text = Annotated[str, Field(min_length=1)]
Packages: Any = many(Annotated[str, AfterValidator(_requirement)], least=0)
Modes: Any = many(Mode)
Texts: Any = many(Text, least=0)


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, value: object) -> object:
        for key in value if isinstance(value, dict) else ():
            if key not in cls.model_fields:
                if cls is not Config and key in Config.model_fields:
                    raise ValueError(f"the key {key} belongs at the top of the file, before any [table]")
                if cls is Config and key in Axes.model_fields:
                    raise ValueError(f"the key {key} belongs under [matrix]")
                raise ValueError(f"the key {key} is unknown; {nearest(key, cls.model_fields)}")
        return value

    def _exactly_one(self, *keys: str) -> None:
        if sum(getattr(self, key) is not None for key in keys) != 1:
            raise ValueError(f"give exactly one of: {', '.join(keys)}")


class TensorFlowTable(Table):
    version: Version | None = None
    wheel: Text | None = Field(None, description="A locally built TensorFlow wheel.")
    requirements: Text | None = Field(None, description="A file of pins for the whole environment.")
    keras: Keras | None = None
    python: Python | None = None

    @model_validator(mode="after")
    def _one_source(self) -> "TensorFlowTable":
        self._exactly_one("version", "wheel", "requirements")
        return self


def _short_for(key: str, table: type[Table], check: Callable[[object], object] = lambda value: value) -> Any:
    def expand(value: object) -> object:
        return value if isinstance(value, dict | table) else {key: check(value)}

    return Annotated[table, BeforeValidator(expand, json_schema_input_type=str | table)]


TensorFlow: Any = _short_for("version", TensorFlowTable, _version("nightly"))


class Axes(Table):
    """Values of some axes."""

    tensorflow: TensorFlow | None = Field(None, description='A version, "nightly", or a table.')
    keras: Keras | None = Field(None, description='A version, or "legacy" for Keras 2 on a new TensorFlow.')
    python: Python | None = None
    packages: Packages | None = Field(None, description="Further requirements.")
    host: Text | None = Field(None, description="The name of a [hosts.*] table.")
    platform: Platform | None = None
    onednn: OneDnn | None = None
    determinism: Switch | None = None
    threads: Threads | None = Field(None, description="Intra-op threads.")
    inter_threads: Threads | None = Field(None, description="Inter-op threads.")
    isa: Isa | None = Field(None, description="The newest instruction set that oneDNN may use.")
    env: Variables | None = Field(None, description="Environment variables.")


class NamedAxes(Axes):
    name: Text | None = Field(None, description="The cell's label, for the table and for --cell name=….")


class Grid(Table):
    """Every combination of these values is a cell."""

    tensorflow: many(TensorFlow) = Field(description='Versions, "nightly", or tables.')
    keras: many(Keras) | None = None
    python: many(Python) | None = None
    packages: (
        Annotated[list[Packages], BeforeValidator(_package_sets, json_schema_input_type=str | list[str | list[str]])]
        | None
    ) = None
    host: many(Text) | None = None
    platform: many(Platform) | None = None
    onednn: many(OneDnn) | None = None
    determinism: many(Switch) | None = None
    threads: many(Threads) | None = None
    inter_threads: many(Threads) | None = None
    isa: many(Isa) | None = None
    env: many(Variables) | None = None
    exclude: many(Axes, least=0) = []


class CaseTable(Table):
    case: Text | None = Field(None, description="A built-in case, a file or a glob.")
    model: Text | None = Field(None, description="A .keras file, an .h5 file or a SavedModel folder.")
    script: Text | None = Field(None, description="A flat script.")
    modes: Modes | None = None
    limit: Positive | None = Field(None, description="A relative difference that always fails.")
    steps: Count | None = Field(None, description="Overrides the case's STEPS.")
    inputs: Text | None = Field(None, description="For a model: a .npz, .npy or .tfrecord file.")
    signature: Text | None = Field(None, description="For a SavedModel that has several.")
    outputs: Texts | None = Field(None, description="For a script: the top-level variables to compare.")

    @model_validator(mode="after")
    def _one_kind(self) -> "CaseTable":
        self._exactly_one("case", "model", "script")
        for key, kind in (("steps", "case"), ("inputs", "model"), ("signature", "model"), ("outputs", "script")):
            if getattr(self, key) is not None and getattr(self, kind) is None:
                raise ValueError(f"{key} goes with `{kind} = …` only; remove it")
        if self.script and self.modes:
            raise ValueError("a script runs as written, so it has no modes; remove the key")
        return self


class Host(Table):
    ssh: Text | None = Field(None, description="A destination for ssh: cells run natively there.")
    docker: Text | None = Field(None, description="An ssh:// address or the name of a Docker context.")
    platform: Platform | None = None

    @model_validator(mode="after")
    def _one_way(self) -> "Host":
        self._exactly_one("ssh", "docker")
        if self.docker and (self.platform or "").startswith("macos"):
            raise ValueError("a container on a Mac is Linux; use `ssh` to measure macOS")
        return self


class AcceptTable(NamedAxes):
    """A known difference: shown, but no failure."""

    case: Text = Field(description="A case's name, or a glob.")
    reason: Text
    mode: Annotated[str, _one_of((*MODES, "script"))] | None = None
    against: Annotated[str, _one_of(AGAINST)] | None = None
    outputs: Texts = Field([], description="Globs of the outputs that may differ; the others are still judged.")
    limit: Positive | None = Field(None, description="The largest relative difference that is accepted.")


class Config(Table):
    """A tfmatrix matrix."""

    cases: many(_short_for("case", CaseTable))
    modes: Modes = Field(["eager", "graph"], description="Each is held against the first.")
    baseline: NamedAxes | None = Field(None, description="The first cell that matches; by default the first.")
    timeout: Positive = Field(600, description="Seconds an arm.")
    memory: Annotated[int, PlainValidator(byte_size, json_schema_input_type=str)] | None = Field(
        None, description='Memory an arm, such as "4GB"; by default 90% of the host\'s.'
    )
    files: Texts = Field([], description="Sent with the cases; folders go on the import path.")
    emulate: Switch = Field(False, description="Run linux/arm64 on x86 under qemu.")
    base: Text | None = Field(None, description="Your own base image.")
    matrix: Grid
    cell: many(NamedAxes, least=0) = []
    hosts: dict[str, Host] = {}
    accept: many(AcceptTable, least=0) = []
