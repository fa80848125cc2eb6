"""Keep one hash-checked lock for each environment, in images/locks/ beside the matrix."""

import contextlib
import functools
import re
from dataclasses import dataclass
from pathlib import Path

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from tfmatrix import digests, disk, shipped
from tfmatrix.environments import own_pins, requirements, resolving
from tfmatrix.environments.context import BuildContext
from tfmatrix.environments.uv import UvFailed
from tfmatrix.errors import NotRun, Problem, Unsupported
from tfmatrix.plan.cells import Environment
from tfmatrix.plan.reading import read_text
from tfmatrix.plan.sources import TENSORFLOW_PACKAGE
from tfmatrix.store.documents import FORMAT, refuse_newer

FOLDER = Path("images/locks")
SHIPPED_FOLDER = shipped.IMAGES / "locks"

_NAME_PREFIX = "tensorflow-"
_HEADER = "# tfmatrix lock, format "
_PIN = re.compile(r"^(?P<name>[A-Za-z0-9][\w.-]*)(?:\[.*\])?===?(?P<version>[^\s;\\]+)", re.MULTILINE)
_PRIVATE_SOURCE = re.compile(r"^(?P<name>\S+) .*(://[^/\s]*@|file://)", re.MULTILINE)


class NoSuchTensorFlow(Problem):
    """The index lacks a version. `reason` says so without the matrix's key, for a version that a flag gave."""

    def __init__(self, version: str) -> None:
        self.reason = f"the index has no version {version}; use one that it has"
        super().__init__(f"tensorflow: {self.reason}")


@dataclass(frozen=True)
class Lock:
    environment: Environment
    name: str  # of its file
    text: str
    base: "Lock | None" = None  # the lock that it adds packages to, if it does

    @functools.cached_property
    def digest(self) -> str:
        return digests.of_bytes(self.text.encode())

    @functools.cached_property
    def packages(self) -> dict[str, str]:
        """Return the version of each package, by its normalised name."""
        versions: dict[str, str] = {}
        for pin in _PIN.finditer(self.text):
            versions[canonicalize_name(pin["name"])] = pin["version"]

        if self.environment.source == "wheel":  # the wheel itself is not in the lock
            versions["tensorflow"] = self.environment.tensorflow
        return versions


def lock_name(environment: Environment) -> str:
    parts = [f"{_NAME_PREFIX}{environment.version}"]
    if environment.keras != "default":
        parts.append(f"keras-{environment.keras}")
    parts.append(f"python-{environment.python_minor}")
    parts.append(environment.platform.replace("/", "-"))
    if environment.packages or environment.content:
        parts.append(digests.of_data(environment.packages, environment.content)[:10])
    if environment.addition:
        parts.append(environment.addition)
    return "_".join(parts) + ".txt"


def folder_for(context: BuildContext) -> Path:
    """Return the folder that new locks are written to."""
    return context.lock_folder or context.project / FOLDER


def shipped_lock(environment: Environment) -> Lock | None:
    path = SHIPPED_FOLDER / lock_name(environment)
    if not path.exists():
        return None
    return Lock(environment, path.name, read_text(path))


def locked_versions(context: BuildContext) -> set[str]:
    """List the versions of TensorFlow that some lock at hand is for."""
    paths = [*SHIPPED_FOLDER.glob(f"{_NAME_PREFIX}*"), *folder_for(context).glob(f"{_NAME_PREFIX}*")]
    return {path.name.removeprefix(_NAME_PREFIX).partition("_")[0] for path in paths}


def obtain(environment: Environment, context: BuildContext, upgrade: bool = False) -> Lock:
    """Return the lock beside the matrix file, else the one that ships with tfmatrix, else a new one."""
    if environment.addition:
        return with_addition(obtain(environment.base, context), environment, context, upgrade)

    name = lock_name(environment)
    for existing in (context.project / FOLDER / name, folder_for(context) / name):
        if not existing.exists() or upgrade:
            continue
        lock = Lock(environment, name, _read_checked(existing))
        if not _has_only_empty_tensorflow(lock):
            return _with_right_tensorflow(lock, f"mend or delete {FOLDER / name}")
        context.progress.say(f"{name} holds no TensorFlow, so it is made again.")

    shipped_one = shipped_lock(environment)
    if shipped_one and not upgrade:
        text = shipped_one.text
    else:
        pins = _resolve(environment, context)
        text = _header_for(environment) + pins
        _with_right_tensorflow(Lock(environment, name, text), "look for an override of uv's, or a marker")

    return _written(Lock(environment, name, text), context)


def _written(lock: Lock, context: BuildContext) -> Lock:
    with contextlib.suppress(PermissionError):  # a read-only project still runs, and its results hold the lock
        disk.write(folder_for(context) / lock.name, lock.text)
    return lock


def with_addition(base: Lock, environment: Environment, context: BuildContext, upgrade: bool = False) -> Lock:
    """Return the lock for a converted mode or a back end: all of `base` as it is, and then the further packages."""
    name = lock_name(environment)
    for existing in (context.project / FOLDER / name, folder_for(context) / name):
        if existing.exists() and not upgrade:
            lock = Lock(environment, name, _read_checked(existing), base)
            if base.packages.items() <= lock.packages.items():  # or else the base has changed since
                return lock

    with context.progress.doing(f"locking {environment}"):
        try:
            pins = resolving.additions(environment, base.packages, context)
        except UvFailed as failure:
            wanted = " and ".join(environment.added_packages)
            raise NotRun(f"{wanted} could not be added to the cell's packages: {failure.shortened()}") from None
    text = _header_for(environment) + resolving.without_comments(f"{base.text}\n{pins}")
    return _written(Lock(environment, name, text, base), context)


def _has_only_empty_tensorflow(lock: Lock) -> bool:
    """Some stored locks have tensorflow-macos 2.15.1, whose wheel has nothing in it."""
    return lock.packages.get("tensorflow-macos") == "2.15.1" and requirements.FULL not in lock.packages


def _with_right_tensorflow(lock: Lock, advice: str) -> Lock:
    """A cell must not run another release than its label says."""
    asked = lock.environment.version
    if asked == "nightly" or lock.environment.source == "wheel":
        return lock

    wanted = SpecifierSet(requirements.pin(asked))
    found = [version for name, version in lock.packages.items() if TENSORFLOW_PACKAGE.fullmatch(name)]
    if any(wanted.contains(version, prereleases=True) for version in found):
        return lock
    has = f"TensorFlow {' and '.join(found)}" if found else "no TensorFlow"
    raise NotRun(f"its lock has {has}, though the cell asks for {asked}; {advice}")


def _read_checked(path: Path) -> str:
    text = read_text(path)
    header = re.match(rf"{_HEADER}(?P<format>\d+)", text)
    if not header or not _PIN.search(text):
        raise Problem(f"{path} is not a tfmatrix lock; delete it, and it is made again")
    refuse_newer(int(header["format"]), str(path))
    return text


def _header_for(environment: Environment) -> str:
    header = f"{_HEADER}{FORMAT}\n# {environment}\n"
    if environment.content:
        header += f"# {environment.source}: sha256 {environment.content}\n"
    return header


def _resolve(environment: Environment, context: BuildContext) -> str:
    """Resolve the pins, and make sure that they can be committed and shared."""
    if environment.source == "requirements":
        for note in own_pins.notes(environment):
            context.progress.say(note)

    with context.progress.doing(f"locking {environment}"):
        try:
            pins = resolving.resolve(environment, context)
        except UvFailed as failure:
            raise _error_for(failure, environment, context) from None

    private = _PRIVATE_SOURCE.search(pins)
    if private:
        raise NotRun(
            f"{private['name']} comes from a local path or an address with credentials, which a lock cannot hold"
        )
    return pins


def _error_for(failure: UvFailed, environment: Environment, context: BuildContext) -> Exception:
    """Tell a mistake in the matrix from a cell that cannot exist, and both from a failure that may pass."""
    version = environment.version
    package = requirements.distribution(version, environment.platform)
    no_wheel = f"TensorFlow {version} has no wheel for {environment.platform}"

    if environment.source == "index" and failure.lacks_version_of(package):
        if resolving.index_has_tensorflow(version, context):
            return Unsupported(no_wheel)
        return NoSuchTensorFlow(version)
    if requirements.names_keras_version(environment) and failure.lacks_version_of("keras"):
        return Problem(f"keras: the index has no version {environment.keras}; use one that it has")
    variant = own_pins.variant_line(environment, usual=package) if environment.source == "requirements" else None
    if variant and variant.requirement and failure.lacks_wheel_of(variant.requirement.name):
        name = variant.requirement.name
        return NotRun(f"{name} has no wheel for {environment.platform}; in {variant.origin}, write tensorflow instead")
    if failure.lacks_wheel_of(package):
        return Unsupported(f"{no_wheel} and Python {environment.python}")

    reason = f"the environment could not be locked: {failure.shortened()}"
    advice = own_pins.advice_on(failure.shortened(), environment) if environment.source == "requirements" else ""
    return NotRun(f"{reason.rstrip('.')}; {advice}" if advice else reason)
