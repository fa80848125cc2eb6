"""Resolve an environment's requirements into pins with hashes."""

import contextlib
import dataclasses
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from tfmatrix.environments import own_pins, requirements, uv
from tfmatrix.environments.context import BuildContext
from tfmatrix.environments.requirements import Request
from tfmatrix.plan.cells import Environment
from tfmatrix.plan.sources import TENSORFLOW_PACKAGE
from tfmatrix.plan.support import default_python

_COMMONEST_PLATFORM = "linux/amd64"


def resolve(environment: Environment, context: BuildContext) -> str:
    """Return the lines of an environment's lock, without its header, or raise UvFailed."""
    if environment.source != "requirements":
        return _from_either_package(environment, lambda request: _compile(environment, request, context))

    own_pins.refuse_what_no_lock_can_hold(environment)
    request = requirements.request_for(environment)
    is_lock_already = all("--hash" in line for line in request.lines)
    if is_lock_already:  # its hashes are the user's to choose
        return "".join(f"{line}\n" for line in request.lines)

    try:
        return _compile(environment, request, context)
    except uv.UvFailed:
        # Production may run pins that their own metadata rules out. Packages that the matrix adds need resolving.
        if request.lines != own_pins.lines(environment):
            raise
        return _compile(environment, request, context, with_dependencies=False)


def additions(environment: Environment, locked: Mapping[str, str], context: BuildContext) -> str:
    """Return the lines for an environment's added packages, and for what they need beyond the `locked` versions."""
    present = {name: version for name, version in locked.items() if not TENSORFLOW_PACKAGE.fullmatch(name)}
    request = Request(
        lines=list(environment.added_packages),
        constraints=[f"{name}=={version}" for name, version in present.items()],
        left_out=[*present, requirements.FULL],
    )
    return _compile(environment, request, context)


def held_to(environment: Environment, exact: Sequence[str], ranges: Sequence[str], context: BuildContext) -> str:
    """Return the text of a requirements file for an environment that keeps to a user's pins, or raise UvFailed.

    A pin counts only if the environment needs its package. An exact one holds even against another package's metadata,
    as it does where the user installed it.
    """

    def compile_held(request: Request) -> str:
        held = dataclasses.replace(request, constraints=[*request.constraints, *ranges], overrides=list(exact))
        return _compile(environment, held, context, with_hashes=False)

    return _from_either_package(environment, compile_held)


def _from_either_package(environment: Environment, compile_request: Callable[[Request], str]) -> str:
    """The CPU wheel of a release may come late or never. The full one computes the same on a CPU."""
    try:
        return compile_request(requirements.request_for(environment))
    except uv.UvFailed as failure:
        if failure.lacks_version_of(requirements.CPU_ONLY):
            with contextlib.suppress(uv.UvFailed):
                return compile_request(requirements.request_for(environment, requirements.FULL))
        raise


def index_has_tensorflow(version: str, context: BuildContext) -> bool:
    """Tell whether the index has this TensorFlow for the commonest platform."""
    environment = Environment(
        tensorflow=version,
        version=version,
        keras="default",
        python=default_python(version),
        platform=_COMMONEST_PLATFORM,
    )
    package = "tf-nightly" if ".dev" in version else "tensorflow"
    try:
        _compile(environment, Request([package + requirements.pin(version)]), context, with_dependencies=False)
    except uv.UvFailed as failure:
        return not failure.lacks_version_of(package)
    return True


def _compile(
    environment: Environment,
    request: Request,
    context: BuildContext,
    with_dependencies: bool = True,
    with_hashes: bool = True,
) -> str:
    """A package's newest release may have dropped a rarer platform, so there an older one that has a wheel is taken."""
    flags = []
    if with_hashes:
        flags.append("--generate-hashes")
    if not with_dependencies:
        flags.append("--no-deps")

    if environment.platform != _COMMONEST_PLATFORM:
        with contextlib.suppress(uv.UvFailed):
            return _compile_with([*flags, "--only-binary", ":all:"], environment, request, context)
    return _compile_with(flags, environment, request, context)


def _compile_with(flags: list[str], environment: Environment, request: Request, context: BuildContext) -> str:
    with tempfile.TemporaryDirectory() as folder:
        arguments = ["compile", "-", "--no-header", "--no-annotate", *flags]
        for option, lines in (("constraint", request.constraints), ("override", request.overrides)):
            if lines:
                file = Path(folder, f"{option}.txt")
                file.write_text("\n".join(lines))
                arguments += [f"--{option}", str(file)]

        arguments += ["--no-emit-index-url", "--no-emit-find-links", "--python", sys.executable]
        arguments += ["--python-version", environment.python_minor]
        arguments += ["--python-platform", uv.TARGETS[environment.platform]]
        for package in request.left_out:
            arguments += ["--no-emit-package", package]

        output = uv.pip(arguments, context, stdin="\n".join(request.lines))
    return without_comments(output)


def without_comments(text: str) -> str:
    lines = text.splitlines(keepends=True)
    return "".join(line for line in lines if line.strip() and not line.startswith("#"))
