"""Build the image for a lock, and start workers in it."""

import contextlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tfmatrix import digests, disk, shipped
from tfmatrix.backends import tarballs
from tfmatrix.backends.docker import bases, containers, names
from tfmatrix.backends.docker.bases import Base
from tfmatrix.backends.docker.containers import SCRATCH, ContainerChannel
from tfmatrix.backends.docker.engine import LABEL, DockerFailed, Engine, failing_as, image_prefix, wait_for_success
from tfmatrix.backends.runtime import PYTHON_ARGUMENTS, Runtime
from tfmatrix.environments import pythons
from tfmatrix.environments.context import BuildContext
from tfmatrix.environments.install import SITE, install
from tfmatrix.environments.locks import Lock
from tfmatrix.errors import NotRun
from tfmatrix.store.cache import Cache

_DOCKERFILE = shipped.IMAGES / "Dockerfile"
_ROOT = "/opt/tfmatrix"  # where the Dockerfile puts the folder `root` of the build
_BUILD_TIMEOUT_SECONDS = 3600
_DESCRIBE_PYTHON = (
    "import json, os, platform, sys; "
    "print(json.dumps([sys.executable, platform.python_version(), os.path.exists(json.__cached__)]))"
)
_COMPILE_STANDARD_LIBRARY = "import compileall, os; compileall.compile_dir(os.path.dirname(os.__file__), quiet=2)"


@dataclass(frozen=True)
class _BasePython:
    path: str
    version: str
    has_bytecode: bool


@dataclass(frozen=True)
class Image:
    tag: str
    python: str  # its path in the image
    identity: dict[str, str]  # as for a `Runtime`
    variables: dict[str, str]  # those that a worker in it needs


def _obtain(lock: Lock, engine: Engine, base: Base, base_python: _BasePython | None, context: BuildContext) -> Image:
    """Build the lock's image, unless the engine has it."""
    wanted = lock.environment
    identity = {"base": base.id}
    if base.emulator:
        identity["emulator"] = " ".join(base.emulator)

    dockerfile = _DOCKERFILE.read_text()
    if base_python and pythons.fits(base_python.version, wanted.python):
        python = base_python.path
        added_folders = {}
        if not base_python.has_bytecode and not base.emulator:  # each container would compile it again
            dockerfile += f"RUN {json.dumps([python, '-S', '-c', _COMPILE_STANDARD_LIBRARY])}\n"
    else:
        fetched = pythons.fetch(wanted.python, wanted.platform, context)
        identity["python"] = fetched.build
        python = f"{_ROOT}/python/bin/python3"
        added_folders = {"root/python": fetched.folder}

    digest = digests.of_data(lock.digest, identity, dockerfile)[:24]
    tag = f"{image_prefix()}:{digest}"
    with disk.locked(context.cache.root / "environments" / f"{digest}.lock"):
        if engine.image(tag) is None:
            added_folders[f"root/{SITE}"] = install(lock, context)
            recipe = context.cache.scratch / f"Dockerfile-{digest}"
            recipe.write_text(dockerfile)
            with context.progress.doing(f"building the image for {wanted}"):
                _build(engine, tag, base, {"Dockerfile": recipe, **added_folders}, context.cache)
    return Image(tag, python, identity, variables={"TFMATRIX_SITE": f"{_ROOT}/{SITE}", "TMPDIR": SCRATCH})


def for_cluster(lock: Lock, engine: Engine, own_base: str | None, context: BuildContext) -> Image:
    """Give the image that this engine would run, or the like of it for another processor. That build only copies."""
    with failing_as("the image could not be built"):
        if lock.environment.platform != engine.platform:
            base = bases.for_other_processor(engine, lock.environment, own_base, context)
            return _obtain(lock, engine, base, None, context)

        base = bases.find(engine, lock.environment, own_base, context)
        return _obtain(lock, engine, base, _find_python(engine, base, context), context)


def prepare(lock: Lock, engine: Engine, own_base: str | None, context: BuildContext) -> Runtime:
    with failing_as("the image could not be built"):
        base = bases.find(engine, lock.environment, own_base, context)
        image = _obtain(lock, engine, base, _find_python(engine, base, context), context)

    own_variables = dict(image.variables)
    if base.emulator:
        own_variables["TFMATRIX_EMULATOR"] = " ".join(base.emulator)

    def launch(variables: dict[str, str], data: Sequence[str] = ()) -> ContainerChannel:
        # A name with no value unsets it, so not even the base image's ENV reaches an arm.
        unset = [name for name in base.variables if name not in variables]
        assignments = [f"{name}={value}" for name, value in (variables | own_variables).items()]
        command = [*base.emulator, image.python, *PYTHON_ARGUMENTS]
        if data:
            with contextlib.suppress(DockerFailed):  # the engine may not see them; a job that needs one says so
                return ContainerChannel(engine, image.tag, command, unset + assignments, context.cache, data)
        return ContainerChannel(engine, image.tag, command, env=unset + assignments, cache=context.cache)

    return Runtime(
        identity=image.identity, launch=launch, emulated=bool(base.emulator), is_container=True, launch_with_data=launch
    )


def own_images(engine: Engine) -> dict[str, int]:
    """Return the size of each image that tfmatrix built, by tag. Other images can inherit the label, not the name."""
    sizes = {}
    for image in engine.api.images(filters={"label": LABEL}):
        for tag in image["RepoTags"] or ():
            if names.as_written(tag).startswith(f"{image_prefix()}:"):
                sizes[tag] = image["Size"]
    return sizes


def _find_python(engine: Engine, base: Base, context: BuildContext) -> _BasePython | None:
    """Find the base image's Python, if it has one. The answer is cached, since asking takes a container."""
    _, _, image_digest = base.id.partition(":")
    cached = context.cache.root / "bases" / image_digest
    with contextlib.suppress(OSError, ValueError, TypeError):
        return _parse_python(cached.read_bytes())

    program = ["python3"]
    if base.emulator:
        program = [*base.emulator, "/usr/bin/python3"]  # qemu does not search PATH
    command = [*program, "-S", "-B", "-c", _DESCRIBE_PYTHON]
    try:
        channel = ContainerChannel(engine, base.id, command, env=[], cache=context.cache)
    except DockerFailed as failure:
        if failure.is_missing_program():
            return None
        raise

    try:
        answer = _read_to_end(channel)
        python = _parse_python(answer)
    except ValueError:
        raise NotRun(f"the base image's Python does not start: {channel.exit_reason()}") from None
    finally:
        channel.close()

    disk.write(cached, answer)
    return python


def _parse_python(answer: bytes) -> _BasePython:
    path, version, has_bytecode = json.loads(answer)
    return _BasePython(path, version, has_bytecode)


def _read_to_end(channel: ContainerChannel) -> bytes:
    data = b""
    while block := channel.read(4096):
        data += block
    return data


def _build(engine: Engine, tag: str, base: Base, files: dict[str, Path], cache: Cache) -> None:
    events = engine.build(
        fileobj=tarballs.stream(files),
        custom_context=True,
        tag=tag,
        buildargs={"BASE": base.id, "CACHE": containers.owner_label(cache), "RUN": cache.run_id},
        platform=base.other_platform or None,
        network_mode="none",
        use_config_proxy=False,  # or the proxy's credentials would become build arguments
        forcerm=True,
        nocache=True,
        timeout=_BUILD_TIMEOUT_SECONDS,
        decode=True,
    )
    wait_for_success(events)
