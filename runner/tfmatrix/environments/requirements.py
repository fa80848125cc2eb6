"""Work out what to ask an index for, to get an environment."""

import re
from dataclasses import dataclass, field

from tfmatrix.environments import own_pins
from tfmatrix.plan.cells import Environment
from tfmatrix.plan.versions import release

# The packages that TensorFlow comes in.
FULL = "tensorflow"
CPU_ONLY = "tensorflow-cpu"
_NIGHTLY = "tf-nightly"

_MAJOR_AND_MINOR = re.compile(r"\d+\.\d+")
_PIN_OF_TENSORFLOW_ITSELF = re.compile(rf"{FULL}(?![\w.-])", re.IGNORECASE)


@dataclass(frozen=True)
class Request:
    lines: list[str]
    constraints: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)  # resolved, but not written to the lock
    overrides: list[str] = field(default_factory=list)  # these hold whatever other packages ask for


def distribution(version: str, platform: str) -> str:
    """Name the package that holds TensorFlow's CPU build."""
    if version == "nightly" or ".dev" in version:
        return _NIGHTLY

    number = release(version)
    if platform == "linux/amd64" and number >= (2, 1):
        return CPU_ONLY
    if platform == "linux/arm64" and number <= (2, 15):
        return "tensorflow-cpu-aws"
    if platform == "macos/arm64" and number <= (2, 12):
        return "tensorflow-macos"
    return FULL


def pin(version: str) -> str:
    """Write the specifier for a version. Two numbers mean the newest patch release."""
    if _MAJOR_AND_MINOR.fullmatch(version):
        return f"=={version}.*"
    return f"=={version}"


def uses_legacy_keras(environment: Environment) -> bool:
    """Tell whether Keras 2 comes from `tf-keras`. Before TensorFlow 2.16 it is the default, and needs no package."""
    return environment.keras == "legacy" and release(environment.version) >= (2, 16)


def names_keras_version(environment: Environment) -> bool:
    return environment.keras not in ("default", "legacy")


def takes_numpy_2(version: str) -> bool:
    return release(version) >= (2, 18)


def request_for(environment: Environment, package: str | None = None) -> Request:
    """`package` is the one to take a release from, if it is not the usual one."""
    others = [*environment.packages, *_keras_lines(environment)]
    if environment.source == "requirements":
        return _request_for_pins(environment, others)

    others += _forgotten_pins(environment.version)
    if environment.path:
        return _request_for_wheel(environment, others)
    return _request_from_index(environment, package or distribution(environment.version, environment.platform), others)


def _request_for_pins(environment: Environment, others: list[str]) -> Request:
    pins = own_pins.lines(environment)
    constraints = own_pins.constraints(environment)
    if any(_PIN_OF_TENSORFLOW_ITSELF.match(line) for line in pins):
        return Request([*pins, *others], constraints)
    return Request([*pins, *others], constraints + _same_tensorflow(environment), left_out=[FULL])


def _request_for_wheel(environment: Environment, others: list[str]) -> Request:
    assert environment.path
    # A stricter parser would raise for a badly named wheel, which uv reports in a way that costs only its own cells.
    name, _, _ = environment.path.name.partition("-")
    lines = [f"{name} @ {environment.path.resolve().as_uri()}", *others]

    if name == FULL:
        return Request(lines, left_out=[name, FULL])
    return Request(lines, constraints=_same_tensorflow(environment), left_out=[name, FULL])


def _request_from_index(environment: Environment, name: str, others: list[str]) -> Request:
    if environment.version == "nightly":
        lines = [f"{_NIGHTLY}>=2.dev0", *others]
    else:
        lines = [name + pin(environment.version), *others]

    if name == FULL:
        return Request(lines, constraints=_same_tensorflow(environment))
    return Request(lines, constraints=_same_tensorflow(environment), left_out=[FULL])


def _same_tensorflow(environment: Environment) -> list[str]:
    """Constrain the package `tensorflow`, on which other packages depend.

    They must resolve against this version. The request's `left_out` then keeps them from installing a second copy.
    """
    if distribution(environment.version, environment.platform) == _NIGHTLY:
        return []
    public_version, _, _ = environment.version.partition("+")
    return [FULL + pin(public_version)]


def _keras_lines(environment: Environment) -> list[str]:
    if names_keras_version(environment):
        return [f"keras{pin(environment.keras)}"]
    if not uses_legacy_keras(environment):
        return []
    if environment.version == "nightly":
        return ["tf-keras-nightly"]
    major, minor = release(environment.version)
    return [f"tf-keras=={major}.{minor}.*"]


def _forgotten_pins(version: str) -> list[str]:
    """List the limits that the wheels' own metadata lacks."""
    number = release(version)
    pins = ["setuptools"]
    if number < (2, 12):
        pins.append("numpy<1.24")
    elif not takes_numpy_2(version):
        pins.append("numpy<2")
    if number < (2, 9):
        pins.append("protobuf<3.21")
    return pins
