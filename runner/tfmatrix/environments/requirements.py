"""What to ask an index for, to get an environment."""

import re
from dataclasses import dataclass, field

from tfmatrix.plan.cells import Environment
from tfmatrix.plan.reading import read_text
from tfmatrix.plan.versions import release


@dataclass(frozen=True)
class Request:
    lines: list[str]
    constraints: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)  # resolved, but not written to the lock


def distribution(version: str, platform: str) -> str:
    """The package that holds TensorFlow's CPU build."""
    number = release(version)
    if version == "nightly" or ".dev" in version:
        return "tf-nightly"
    if platform == "linux/amd64" and number >= (2, 1):
        return "tensorflow-cpu"
    if platform == "linux/arm64" and number <= (2, 15):
        return "tensorflow-cpu-aws"
    return "tensorflow-macos" if platform == "macos/arm64" and number <= (2, 15) else "tensorflow"


def pin(version: str) -> str:
    """Two numbers mean the newest patch release."""
    return f"=={version}.*" if re.fullmatch(r"\d+\.\d+", version) else f"=={version}"


def uses_legacy_keras(environment: Environment) -> bool:
    return environment.keras == "legacy" and release(environment.version) >= (2, 16)


def _forgotten_pins(version: str) -> list[str]:
    """Limits that the wheels' own metadata lacks."""
    number, pins = release(version), ["setuptools"]
    if number < (2, 18):
        pins.append("numpy<1.24" if number < (2, 12) else "numpy<2")
    if number < (2, 9):
        pins.append("protobuf<3.21")
    return pins


def own_pins(environment: Environment) -> list[str]:
    """The requirement lines of a user's file. Its index options stay out, since they may hold credentials."""
    assert environment.path
    text = re.sub(r"(?m)(^|\s)#.*$", "", read_text(environment.path)).replace("\\\n", " ")
    lines = [" ".join(line.split()) for line in text.splitlines()]
    skipped = ("-i", "--index", "--extra-index", "-f", "--find-links", "--trusted-host", "--no-index", "--pre")
    return [line for line in lines if line and not line.startswith(skipped)]


def request_for(environment: Environment) -> Request:
    version, lines = environment.version, list(environment.packages)
    if uses_legacy_keras(environment):
        lines.append("tf-keras-nightly" if version == "nightly" else "tf-keras=={}.{}.*".format(*release(version)))
    elif environment.keras not in ("default", "legacy"):
        lines.append(f"keras{pin(environment.keras)}")
    if environment.source == "requirements":
        return Request([*own_pins(environment), *lines])
    lines += _forgotten_pins(version)
    name = distribution(version, environment.platform)
    # Other packages depend on `tensorflow`. They must resolve against this version, and not install a second copy.
    same_version = [] if name == "tf-nightly" else [f"tensorflow{pin(version.partition('+')[0])}"]
    if environment.path:
        name = environment.path.name.split("-")[0]
        constraints = [] if name == "tensorflow" else same_version
        return Request([f"{name} @ {environment.path.resolve().as_uri()}", *lines], constraints, [name, "tensorflow"])
    wanted = "tf-nightly>=2.dev0" if version == "nightly" else name + pin(version)
    return Request([wanted, *lines], same_version, [] if name == "tensorflow" else ["tensorflow"])
