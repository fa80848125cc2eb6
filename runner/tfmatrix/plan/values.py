"""The types of the values in matrix.toml. Each takes the spellings that people use, or says what to write instead."""

# Some types are made by calls, which pydantic reads and mypy cannot.
# mypy: disable-error-code="valid-type"

import itertools
import re
import shlex
from collections.abc import Callable, Collection
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator

from tfmatrix.errors import nearest
from tfmatrix.plan import modes
from tfmatrix.plan.axes import DEFAULT, LEGACY

T = TypeVar("T")

NIGHTLY = "nightly"
PLATFORMS = ("linux/amd64", "linux/arm64", "macos/arm64", "macos/amd64")
ISAS = ("SSE41", "AVX", "AVX2", "AVX2_VNNI", "AVX512_CORE", "AVX512_CORE_VNNI", "AVX512_CORE_BF16", "AVX512_CORE_AMX")

_SWITCH_WORDS = {"on": True, "true": True, "yes": True, "off": False, "false": False, "no": False}
_BYTES_IN_UNIT = {"k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12, "ki": 2**10, "mi": 2**20, "gi": 2**30, "ti": 2**40}

_VERSION = r"\d+(\.\d+){1,2}((a|b|rc|\.post|\.dev)\d+)*"
_SIZE = r"\s*(?P<number>\d+(?:\.\d+)?)\s*(?P<unit>[kmgt]i?)b?\s*"
_ADDRESS_WITH_CREDENTIALS = r"://[^/\s]*@"
_VARIABLE_NAME = r"[A-Za-z_][A-Za-z0-9_]*"
_OUR_VARIABLES = "TFMATRIX_"
_READ_AT_START = ("TF_", "XLA_", "ONEDNN_", "DNNL_", "KERAS_", "OMP_", "MKL_", "CUDA_", "LD_", "DYLD_", "PYTHON")


def _word(value: object) -> str:
    return str(value).strip().lower()


def one_of(*groups: Collection[str]) -> Any:
    """Make the type of a word from one of these groups, in upper or lower case."""

    def check(value: object) -> str:
        choices = list(itertools.chain(*groups))
        for choice in choices:
            if isinstance(value, str) and _word(value) == choice.lower():
                return choice
        raise ValueError(f"{value!r} is unknown; {nearest(value, choices)}")

    every_choice = tuple(itertools.chain(*groups))
    return Annotated[str, PlainValidator(check, json_schema_input_type=Literal[every_choice])]


def many(item: Any, least: int = 1) -> Any:
    """Make the type of a list of `item`, where a single value needs no list."""
    as_list = BeforeValidator(_as_list, json_schema_input_type=item | list[item])
    return Annotated[list[item], Field(min_length=least), as_list]


def _as_list(value: object) -> object:
    if isinstance(value, list):
        return value
    return [value]


def _switch(value: object) -> bool:
    if isinstance(value, bool):
        return value
    if isinstance(value, str) and _word(value) in _SWITCH_WORDS:
        return _SWITCH_WORDS[_word(value)]
    raise ValueError(f"{value!r} is neither true nor false")


def _count(value: object) -> int:
    count = value
    if isinstance(value, str) and value.strip().isdigit():
        count = int(value)
    if type(count) is not int or count < 1:  # isinstance would let True pass
        raise ValueError(f"{value!r} is not a whole number of at least 1")
    return count


def _or_default(check: Callable[[object], T]) -> Callable[[object], T | str]:
    def check_unless_default(value: object) -> T | str:
        if _word(value) == DEFAULT:
            return DEFAULT
        return check(value)

    return check_unless_default


def version_or(*words: str) -> Callable[[object], str]:
    """Make a check that takes a version or one of these words."""

    def check(value: object) -> str:
        if isinstance(value, int | float):
            raise ValueError('put the version in quotes: TOML reads a bare 2.20 as the number 2.2, so write "2.20"')

        text = _word(value)
        if text in words or re.fullmatch(_VERSION, text):
            return text
        alternatives = "".join(f', or "{word}"' for word in words)
        raise ValueError(f'{value!r} is not a version; write its numbers, as in "3.11"{alternatives}')

    return check


def byte_size(value: object) -> int:
    size = re.fullmatch(_SIZE, str(value).lower())
    if not size:
        raise ValueError(f'{value!r} is not a size; give it a unit, as in "4GB" or "512MiB"')
    return int(float(size["number"]) * _BYTES_IN_UNIT[size["unit"]])


def _slurm_bytes(value: object) -> int:
    """To Slurm, the G of "8G" is 2 ** 30."""
    return byte_size(re.sub(r"(?i)(?<=\d)\s*([kmgt])b?$", r"\1iB", str(value).strip()))


def _registry(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]*(:\d+)?(/[a-z0-9][a-z0-9._-]*)*/?", text):
        raise ValueError('write it as in an image\'s name, such as "registry.example/ml", with no scheme or password')
    return text


def _requirement(text: str) -> str:
    from packaging.requirements import InvalidRequirement, Requirement  # slow to import, and seldom needed

    if re.search(_ADDRESS_WITH_CREDENTIALS, text):
        raise ValueError("a requirement may hold no credentials, since results record it; use pip's or uv's settings")
    try:
        return str(Requirement(text))
    except InvalidRequirement:
        raise ValueError(f'{text!r} is not a requirement; write one such as "pandas==2.2.3"') from None


def _package_sets(value: object) -> object:
    """Take a flat list as one set of packages, and a list of lists as several."""
    if isinstance(value, list) and value and all(isinstance(item, list) for item in value):
        return value
    return [value]


def _variables(table: object) -> dict[str, str]:
    if not isinstance(table, dict):
        raise ValueError('write the variables as a table, such as { OMP_NUM_THREADS = "1" }')

    variables = {}
    for name, value in table.items():
        if not re.fullmatch(_VARIABLE_NAME, name) or name.startswith(_OUR_VARIABLES):
            raise ValueError(f"{name!r} cannot be set as an environment variable")
        if not isinstance(value, str | int) or "\0" in str(value):
            raise ValueError(f"put the value of {name} in quotes")

        if isinstance(value, bool):
            variables[name] = str(value).lower()
        else:
            variables[name] = str(value)
    return dict(sorted(variables.items()))


# `json_schema_input_type` is what the published schema offers, and so what an editor completes.
_SwitchWord = Literal["on", "off", "true", "false"]
_DefaultWord = Literal["default"]


def _arguments(value: object) -> list[str]:
    """Read a script's arguments from a list, or from one text as a shell would split it."""
    if isinstance(value, str):
        return shlex.split(value)

    words = value if isinstance(value, list) else [value]
    for word in words:
        if type(word) not in (str, int):  # 1e-3 or true would not reach the script as it was typed
            raise ValueError('put each argument in quotes, as in ["--rate", "1e-3"]')
    return [str(word) for word in words]


def _module_name(value: object) -> str:
    """Read a module's name, also where it is written as the path of its file."""
    name = str(value).strip().removeprefix("./").removesuffix(".py").replace("\\", ".").replace("/", ".")
    if not isinstance(value, str) or not all(part.isidentifier() for part in name.split(".")):
        raise ValueError(f'{value} is no module; name one as you would import it, such as "shop.layers"')
    return name


def passed_name(value: object) -> str:
    """Check the name of a shell variable that is to be passed on."""
    name, equals, _ = str(value).partition("=")
    if equals:
        raise ValueError(f"give only the name {name}, and set its value in your shell")
    if not isinstance(value, str) or not re.fullmatch(_VARIABLE_NAME, value):
        raise ValueError(f"{value} is not the name of a variable; write it without a $")
    if value in ("HOME", "TMPDIR", "KERAS_HOME") or value.startswith(_OUR_VARIABLES):
        raise ValueError(f"{value} cannot be passed on, since each arm has its own")
    if value.startswith(_READ_AT_START) and value != "TF_CONFIG":
        raise ValueError(f"{value} is read before a case starts, so set it with the axis `env` of matrix.toml")
    return value


Text = Annotated[str, Field(min_length=1)]
PassedNames: Any = many(Annotated[str, PlainValidator(passed_name, json_schema_input_type=str)], least=0)
Texts: Any = many(Text, least=0)
Arguments = Annotated[list[str], PlainValidator(_arguments, json_schema_input_type=list[str | int] | str)]
ModuleNames: Any = many(Annotated[str, PlainValidator(_module_name, json_schema_input_type=str)], least=0)
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False, strict=True)]
Count = Annotated[int, PlainValidator(_count, json_schema_input_type=int)]
CountOrDefault = Annotated[int | str, PlainValidator(_or_default(_count), json_schema_input_type=int | _DefaultWord)]
Switch = Annotated[bool, PlainValidator(_switch, json_schema_input_type=bool | _SwitchWord)]
SwitchOrDefault = Annotated[
    bool | str, PlainValidator(_or_default(_switch), json_schema_input_type=bool | _SwitchWord | _DefaultWord)
]
Bytes = Annotated[int, PlainValidator(byte_size, json_schema_input_type=str)]
SlurmBytes = Annotated[int, PlainValidator(_slurm_bytes, json_schema_input_type=str)]
Registry = Annotated[str, AfterValidator(_registry)]

TensorFlowVersion = Annotated[str, PlainValidator(version_or(NIGHTLY), json_schema_input_type=str)]
KerasVersion = Annotated[str, PlainValidator(version_or(LEGACY, DEFAULT), json_schema_input_type=str)]
PythonVersion = Annotated[str, PlainValidator(version_or(DEFAULT), json_schema_input_type=str)]

Modes: Any = many(one_of(modes.MODES))
Platform: Any = one_of(PLATFORMS)
Isa: Any = one_of(ISAS, [DEFAULT])
Variables = Annotated[dict[str, str], PlainValidator(_variables, json_schema_input_type=dict[str, str | int])]
Packages: Any = many(Annotated[str, AfterValidator(_requirement)], least=0)
PackageSets = Annotated[
    list[Packages], BeforeValidator(_package_sets, json_schema_input_type=str | list[str | list[str]])
]
