"""Take from a user's requirements the lines for one environment, and name the line that stands in the way."""

import re

from packaging.utils import canonicalize_name

from tfmatrix.errors import NotRun
from tfmatrix.plan import requirement_files
from tfmatrix.plan.cells import Environment
from tfmatrix.plan.requirement_files import Line, RequirementFile
from tfmatrix.plan.sources import TENSORFLOW_PACKAGE

_PRIVATE_ADDRESS = re.compile(r"file:|://[^/\s]*@")


def _file_of(environment: Environment) -> RequirementFile:
    assert environment.path
    return requirement_files.read(environment.path)


def _texts(lines: list[Line], environment: Environment) -> list[str]:
    return [line.text for line in lines if line.applies(environment.platform, environment.python_minor)]


def lines(environment: Environment) -> list[str]:
    return _texts(_file_of(environment).lines, environment)


def constraints(environment: Environment) -> list[str]:
    return _texts(_file_of(environment).constraints, environment)


def notes(environment: Environment) -> list[str]:
    return [
        f"{line.origin} is a project of your own, and is not installed; if a case needs it, list its folder in `files`."
        for line in _file_of(environment).own_projects
    ]


def refuse_what_no_lock_can_hold(environment: Environment) -> None:
    """The messages quote no line, since one may hold a credential."""
    for line in _file_of(environment).lines:
        if line.text.startswith("--") or not line.applies(environment.platform, environment.python_minor):
            continue

        requirement = line.requirement
        if requirement is None:
            raise NotRun(
                f"{line.origin} is a path, an address or a slip; write it as name==version, "
                "or take it out and add its code to `files`"
            )
        if requirement.url and _PRIVATE_ADDRESS.search(requirement.url):
            raise NotRun(
                f"{line.origin}: {requirement.name} comes from a local path or an address with credentials, which a "
                "lock cannot hold; write its version, as `pip list --format=freeze` does, also under conda"
            )


def variant_line(environment: Environment, usual: str) -> Line | None:
    """Find a line that pins a build of TensorFlow for some platforms only, such as tensorflow-cpu."""
    for line in _file_of(environment).lines:
        name = canonicalize_name(line.requirement.name) if line.requirement else ""
        is_variant = TENSORFLOW_PACKAGE.fullmatch(name) and name not in ("tensorflow", usual)
        if is_variant and line.applies(environment.platform, environment.python_minor):
            return line
    return None


def advice_on(failure: str, environment: Environment) -> str:
    """Say which lines a failure to resolve is about. It is empty if none is."""
    file = _file_of(environment)
    mentioned = set(map(canonicalize_name, re.findall(r"[A-Za-z0-9][\w.-]*\w", failure)))

    parts = []
    for line in file.lines:
        if line.requirement and canonicalize_name(line.requirement.name) in mentioned:
            parts.append(f"see {line.origin}")
    for line in file.index_options[:1]:
        parts.append(f"the index in {line.origin} is not used, so name it in PIP_EXTRA_INDEX_URL or in pip.conf")
    return "; ".join(parts)
