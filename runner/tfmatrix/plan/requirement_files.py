"""Read a user's requirements as pip does, with the files that they include. Each line remembers where it stood."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from tfmatrix.errors import Problem
from tfmatrix.plan.reading import read_text, read_toml

_COMMENT = re.compile(r"(^|\s)#.*$")
_INCLUDE = re.compile(r"(?P<option>-r|-c|--requirement|--constraint)[ =]*(?P<file>.+)")
_INDEX_OPTIONS = ("-i", "--index", "--extra-index", "-f", "--find-links", "--trusted-host", "--no-index", "--pre")
_OWN_PROJECT = re.compile(r"(-e|--editable)[ =].*|\.{1,2}(\[.*\])?( *;.*)?")
_PYLOCK = re.compile(r"pylock(\..+)?\.toml")
# The files from which a tool has to write the requirements, each with the command that does.
_EXPORTS = {
    "uv.lock": "uv export --no-emit-project -o requirements.txt",
    "poetry.lock": "poetry export -o requirements.txt",
    "pdm.lock": "pdm export -o requirements.txt",
    "Pipfile.lock": "pipenv requirements > requirements.txt",
    "pyproject.toml": "uv pip compile pyproject.toml -o requirements.txt",
    "environment.yml": "pip list --format=freeze > requirements.txt",
    "environment.yaml": "pip list --format=freeze > requirements.txt",
}
_SYSTEMS = {"linux": ("linux", "Linux"), "macos": ("darwin", "Darwin")}
_MACHINES = {"linux/amd64": "x86_64", "linux/arm64": "aarch64", "macos/amd64": "x86_64", "macos/arm64": "arm64"}


@dataclass(frozen=True)
class Line:
    text: str
    origin: str  # such as "prod.txt, line 3"

    @property
    def requirement(self) -> Requirement | None:
        """It is None for an option or a path."""
        without_hashes, _, _ = self.text.partition(" --")
        try:
            return Requirement(without_hashes)
        except InvalidRequirement:
            return None

    def applies(self, platform: str, python: str) -> bool:
        """Say whether its marker, if it has one, holds for a platform and a Python such as "3.11"."""
        requirement = self.requirement
        if requirement is None or requirement.marker is None:
            return True

        sys_platform, platform_system = _SYSTEMS[platform.partition("/")[0]]
        values = {
            "sys_platform": sys_platform,
            "platform_system": platform_system,
            "platform_machine": _MACHINES[platform],
            "python_version": python,
            "python_full_version": f"{python}.99",
            "extra": "",
        }
        return requirement.marker.evaluate(values)


@dataclass
class RequirementFile:
    lines: list[Line] = field(default_factory=list)
    constraints: list[Line] = field(default_factory=list)
    index_options: list[Line] = field(default_factory=list)  # they may hold credentials, and are not used
    own_projects: list[Line] = field(default_factory=list)  # such as `-e .`; that code reaches a cell through `files`
    text: str = ""  # of the file, followed by that of each file that it includes


def read(path: Path) -> RequirementFile:
    if path.name in _EXPORTS:
        raise Problem(f"{path.name} is no file of requirements; write one with `{_EXPORTS[path.name]}`, and name that")
    if _PYLOCK.fullmatch(path.name):
        return _of_pylock(path)

    found = RequirementFile()
    _add_file(found, path, found.lines, seen=set())
    return found


def _logical_lines(path: Path, text: str) -> list[Line]:
    """Drop comments, and join continued lines."""
    lines = []
    words: list[str] = []
    first_number = 0
    for number, written in enumerate([*text.splitlines(), ""], start=1):
        if not words:
            first_number = number
        code = _COMMENT.sub("", written)
        words += code.removesuffix("\\").split()
        if words and not code.endswith("\\"):
            lines.append(Line(" ".join(words), f"{path.name}, line {first_number}"))
            words = []
    return lines


def _add_file(found: RequirementFile, path: Path, into: list[Line], seen: set[Path]) -> None:
    if path.resolve() in seen:
        return
    seen.add(path.resolve())
    text = read_text(path)
    found.text += text

    for line in _logical_lines(path, text):
        include = _INCLUDE.fullmatch(line.text)
        if include:
            is_constraint = include["option"] in ("-c", "--constraint")
            included = _included_file(path, include["file"], line)
            _add_file(found, included, found.constraints if is_constraint else into, seen)
        elif line.text.startswith(_INDEX_OPTIONS):
            found.index_options.append(line)
        elif _OWN_PROJECT.fullmatch(line.text):
            found.own_projects.append(line)
        else:
            into.append(line)


def _included_file(including: Path, written: str, line: Line) -> Path:
    if "://" in written:
        raise Problem(f"{line.origin} includes an address; download that file, and include it by its path")
    path = including.parent / written.strip("\"'").replace("\\", "/")
    if not path.is_file():
        raise Problem(f"{line.origin} includes {written}, which does not exist; that path is relative to the file")
    return path


def _of_pylock(path: Path) -> RequirementFile:
    found = RequirementFile(text=read_text(path))
    for package in read_toml(path).get("packages", []):
        name = package.get("name", "")
        origin = f"{path.name}, the package {name}"
        if "directory" in package:
            found.own_projects.append(Line(name, origin))
        elif "vcs" in package or "archive" in package or "version" not in package:
            raise Problem(f"{origin} comes from no index; take it out, and add its code to `files`")
        else:
            marker = f" ; {package['marker']}" if "marker" in package else ""
            found.lines.append(Line(f"{name}=={package['version']}{marker}", origin))
    return found
