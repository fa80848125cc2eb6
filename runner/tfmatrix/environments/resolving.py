"""Resolve an environment's requirements into pins with hashes."""

import sys
import tempfile

from tfmatrix.environments import requirements, uv
from tfmatrix.environments.context import BuildContext
from tfmatrix.environments.requirements import Request
from tfmatrix.plan.cells import Environment
from tfmatrix.plan.support import default_python

_COMMONEST_PLATFORM = "linux/amd64"


def resolve(environment: Environment, context: BuildContext) -> str:
    """Return the lines of an environment's lock, without its header, or raise UvFailed."""
    request = requirements.request_for(environment)
    if environment.source != "requirements":
        return _compile(environment, request, context)

    is_lock_already = all("--hash" in line for line in request.lines)
    if is_lock_already:  # its hashes are the user's to choose
        return "".join(f"{line}\n" for line in request.lines)

    try:
        return _compile(environment, request, context)
    except uv.UvFailed:
        # Production may run pins that their own metadata rules out. Packages that the matrix adds need resolving.
        if request.lines != requirements.own_pins(environment):
            raise
        return _compile(environment, request, context, with_dependencies=False)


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


def _compile(environment: Environment, request: Request, context: BuildContext, with_dependencies: bool = True) -> str:
    with tempfile.NamedTemporaryFile("w", suffix=".txt") as constraints:
        constraints.write("\n".join(request.constraints))
        constraints.flush()

        arguments = ["compile", "-", "--generate-hashes", "--no-header", "--no-annotate", "-c", constraints.name]
        arguments += ["--no-emit-index-url", "--no-emit-find-links", "--python", sys.executable]
        arguments += ["--python-version", environment.python_minor]
        arguments += ["--python-platform", uv.TARGETS[environment.platform]]
        if not with_dependencies:
            arguments.append("--no-deps")
        for package in request.left_out:
            arguments += ["--no-emit-package", package]

        output = uv.pip(arguments, context, stdin="\n".join(request.lines))
    return _without_comments(output)


def _without_comments(text: str) -> str:
    lines = text.splitlines(keepends=True)
    return "".join(line for line in lines if line.strip() and not line.startswith("#"))
