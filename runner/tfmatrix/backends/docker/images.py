"""Build the image for a lock, and start workers in it."""

import contextlib
import json
from collections.abc import Sequence
from pathlib import Path

from tfmatrix import digests, disk, shipped
from tfmatrix.backends import table, tarballs
from tfmatrix.backends.docker import bases
from tfmatrix.backends.docker.containers import SCRATCH, ContainerChannel
from tfmatrix.backends.docker.engine import LABEL, Engine, failing_as, image_prefix
from tfmatrix.backends.runtime import PYTHON_ARGUMENTS, Runtime
from tfmatrix.environments import pythons
from tfmatrix.environments.context import BuildContext
from tfmatrix.environments.install import SITE, install
from tfmatrix.environments.locks import Lock
from tfmatrix.errors import NotRun

_ROOT = "/opt/tfmatrix"
_DOCKERFILE = shipped.IMAGES / "Dockerfile"
_WHICH = "import json, platform, sys; print(json.dumps([sys.executable, platform.python_version()]))"


def _own_python(engine: Engine, base: bases.Base, emulator: Sequence[str], context: BuildContext) -> tuple[str, str]:
    """The path and version of the base image's Python, if it has one."""
    known = context.cache.root / "bases" / base.id.partition(":")[2]
    with contextlib.suppress(OSError, ValueError, TypeError):
        path, version = json.loads(known.read_bytes())
        return path, version
    command = [*emulator, "/usr/bin/python3"] if emulator else ["python3"]
    try:
        channel = ContainerChannel(engine, base.id, [*command, "-S", "-c", _WHICH], [], context.cache)
    except NotRun as failure:
        if "executable file not found" not in str(failure):
            raise
        return "", ""
    try:
        answer = b"".join(iter(lambda: channel.read(4096), b""))
        path, version = json.loads(answer)
    except ValueError:
        raise NotRun(f"the base image's Python does not start: {channel.exit_reason()}") from None
    finally:
        channel.close()
    disk.write(known, answer)
    return path, version


def _build(engine: Engine, tag: str, base: bases.Base, contents: dict[str, Path]) -> None:
    events = engine.api.build(
        fileobj=tarballs.stream({"Dockerfile": _DOCKERFILE, **contents}),
        custom_context=True,
        tag=tag,
        buildargs={"BASE": base.id},
        network_mode="none",
        use_config_proxy=False,  # or the proxy's credentials would become build arguments
        forcerm=True,
        nocache=True,
        timeout=3600,
        decode=True,
    )
    for event in events:
        if "error" in event:
            raise OSError(event["error"])


def prepare(lock: Lock, engine: Engine, own_base: str | None, context: BuildContext) -> Runtime:
    wanted = lock.environment
    emulator = bases.EMULATOR if wanted.platform != engine.platform else ()
    with failing_as("the image could not be built"):
        base = bases.find(engine, wanted, own_base, context)
        python, version = _own_python(engine, base, emulator, context)
        identity, contents = {"base": base.id}, {}
        if emulator:
            identity["emulator"] = " ".join(emulator)
        if not pythons.fits(version, wanted.python):
            fetched = pythons.fetch(wanted.python, wanted.platform, context)
            python, identity["python"], contents["root/python"] = (
                f"{_ROOT}/python/bin/python3",
                fetched.build,
                fetched.folder,
            )
        content = digests.of_data(lock.digest, identity, _DOCKERFILE.read_text())[:24]
        tag = f"{image_prefix()}:{content}"
        with disk.locked(context.cache.root / "environments" / f"{content}.lock"):
            if engine.image(tag) is None:
                contents[f"root/{SITE}"] = install(lock, context)
                with context.progress.doing(f"building the image for {wanted}"):
                    _build(engine, tag, base, contents)

    def launch(variables: dict[str, str]) -> ContainerChannel:
        # A name with no value unsets it, so not even the base image's ENV reaches an arm.
        own = {"TFMATRIX_SITE": f"{_ROOT}/{SITE}", "TMPDIR": SCRATCH}
        own |= {"TFMATRIX_EMULATOR": identity["emulator"]} if emulator else {}
        unset = [name for name in base.variables if name not in variables]
        return ContainerChannel(
            engine,
            tag,
            [*emulator, python, *PYTHON_ARGUMENTS],
            [*unset, *(f"{k}={v}" for k, v in (variables | own).items())],
            context.cache,
        )

    return Runtime(table.DOCKER.name, identity, launch, emulated=bool(emulator))


def own_images(engine: Engine) -> dict[str, int]:
    """The tags and sizes of the images that tfmatrix built. Others' images can inherit the label, not the name."""
    listed = engine.api.images(image_prefix(), filters={"label": LABEL})
    tags = ((tag, image["Size"]) for image in listed for tag in image["RepoTags"] or ())
    return {tag: size for tag, size in tags if tag.startswith(f"{image_prefix()}:")}
