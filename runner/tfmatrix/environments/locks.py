"""One hash-checked lock for each environment, kept in images/locks/ beside the matrix."""

import contextlib
import re
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from tfmatrix import digests, disk, shipped
from tfmatrix.environments import requirements, uv
from tfmatrix.environments.context import BuildContext
from tfmatrix.errors import NotRun, Problem, Unsupported
from tfmatrix.plan.cells import Environment
from tfmatrix.plan.reading import read_text
from tfmatrix.plan.support import default_python
from tfmatrix.store.documents import FORMAT, refuse_newer

FOLDER = Path("images/locks")
_PINNED = re.compile(r"(?m)^([A-Za-z0-9][\w.-]*)(?:\[.*\])?===?([^\s;\\]+)")


@dataclass(frozen=True)
class Lock:
    environment: Environment
    name: str
    text: str

    @property
    def digest(self) -> str:
        return digests.of_bytes(self.text.encode())

    @property
    def packages(self) -> dict[str, str]:
        pins = {re.sub(r"[_.]", "-", name.lower()): version for name, version in _PINNED.findall(self.text)}
        return pins | ({"tensorflow": self.environment.tensorflow} if self.environment.source == "wheel" else {})


def lock_name(environment: Environment) -> str:
    parts = [f"tensorflow-{environment.version}"]
    parts += [] if environment.keras == "default" else [f"keras-{environment.keras}"]
    parts += [f"python-{environment.python_minor}", environment.platform.replace("/", "-")]
    if environment.packages or environment.content:
        parts.append(digests.of_data(environment.packages, environment.content)[:10])
    return "_".join(parts) + ".txt"


def _compile(environment: Environment, request: requirements.Request, context: BuildContext, *flags: str) -> str:
    with tempfile.NamedTemporaryFile("w", suffix=".txt") as constraints:
        constraints.write("\n".join(request.constraints))
        constraints.flush()
        arguments = ["compile", "-", "--generate-hashes", "--no-header", "--no-annotate", "-c", constraints.name]
        arguments += ["--no-emit-index-url", "--no-emit-find-links", "--python", sys.executable]
        arguments += ["--python-version", environment.python_minor]
        arguments += ["--python-platform", uv.TARGETS[environment.platform], *flags]
        arguments += [word for name in request.left_out for word in ("--no-emit-package", name)]
        text = uv.pip(arguments, context, "\n".join(request.lines))
    return "".join(line for line in text.splitlines(keepends=True) if line.strip() and not line.startswith("#"))


def _resolve(environment: Environment, context: BuildContext) -> str:
    request = requirements.request_for(environment)
    if environment.source != "requirements":
        return _compile(environment, request, context)
    if all("--hash" in line for line in request.lines):  # already a lock, and its hashes are the user's to choose
        return "".join(f"{line}\n" for line in request.lines)
    try:
        return _compile(environment, request, context)
    except uv.UvFailed:  # production may run pins that their own metadata rules out
        if request.lines != requirements.own_pins(environment):
            raise
        return _compile(environment, request, context, "--no-deps")


def _exists(version: str, context: BuildContext) -> bool:
    """Whether the index has this TensorFlow for the commonest platform."""
    common = Environment(version, version, "default", default_python(version), "linux/amd64")
    name = "tf-nightly" if ".dev" in version else "tensorflow"
    try:
        _compile(common, requirements.Request([name + requirements.pin(version)]), context, "--no-deps")
    except uv.UvFailed as error:
        return not _lacks(str(error), name)
    return True


def _lacks(said: str, name: str) -> bool:
    return bool(re.search(rf"there is no version of {name}==|only (the following versions of )?{name}[<> ]", said))


def _refusal(environment: Environment, said: str, context: BuildContext) -> Exception:
    name, version = requirements.distribution(environment.version, environment.platform), environment.version
    if environment.source == "index" and _lacks(said, name):
        if not _exists(version, context):
            return Problem(f"tensorflow: the index has no version {version}; use one that it has")
        return Unsupported(f"TensorFlow {version} has no wheel for {environment.platform}")
    if environment.keras not in ("default", "legacy") and _lacks(said, "keras"):
        return Problem(f"keras: the index has no version {environment.keras}; use one that it has")
    if re.search(rf"{name}\S*( \S+)? (has|have) no wheels with a matching", said):
        return Unsupported(
            f"TensorFlow {version} has no wheel for {environment.platform} and Python {environment.python}"
        )
    return NotRun(f"the environment could not be locked: {said[:600]}")


def _checked(text: str, path: Path) -> str:
    header = re.match(r"# tfmatrix lock, format (\d+)", text)
    if not header or not _PINNED.search(text):
        raise Problem(f"{path} is not a tfmatrix lock; delete it, and it is made again")
    refuse_newer(int(header[1]), str(path))
    return text


def obtain(environment: Environment, context: BuildContext, upgrade: bool = False) -> Lock:
    """The lock beside the matrix file; else the one that ships with tfmatrix; else a new one."""
    name = lock_name(environment)
    path, packaged = context.project / FOLDER / name, shipped.IMAGES / "locks" / name
    if path.exists() and not upgrade:
        return Lock(environment, name, _checked(read_text(path), path))
    if packaged.exists() and not upgrade:
        text = read_text(packaged)
    else:
        with context.progress.doing(f"locking {environment}"):
            try:
                pins = _resolve(environment, context)
            except uv.UvFailed as error:
                raise _refusal(environment, str(error), context) from None
        if address := re.search(r"(?m)^(\S+) .*(://[^/\s]*@|file://)", pins):
            raise NotRun(
                f"{address[1]} comes from a local path or an address with credentials, which a lock cannot hold"
            )
        content = f"# {environment.source}: sha256 {environment.content}\n" if environment.content else ""
        text = f"# tfmatrix lock, format {FORMAT}\n# {environment}\n{content}{pins}"
    with contextlib.suppress(PermissionError):  # a read-only project still runs, and its results hold the lock
        disk.write(path, text)
    return Lock(environment, name, text)
