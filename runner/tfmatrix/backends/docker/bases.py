"""Choose the base image, and pin it by digest."""

import contextlib
import dataclasses
import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from docker.utils import parse_repository_tag

from tfmatrix import disk
from tfmatrix.backends.docker import names
from tfmatrix.backends.docker.engine import Engine, failing_as, image_prefix, wait_for_success
from tfmatrix.environments import locks
from tfmatrix.environments.context import BuildContext
from tfmatrix.errors import NotRun, Problem
from tfmatrix.plan.cells import Environment
from tfmatrix.store.documents import FORMAT, refuse_newer

EMULATED_PLATFORM = "linux/arm64"
QEMU = "/usr/bin/qemu-aarch64-static"
EMULATOR = (QEMU, "-cpu", "cortex-a72")  # the CPU changes bits, so it is pinned
_OFFICIAL_BY_PROCESSOR = {"amd64": "amd64/python", "arm64": "arm64v8/python"}


@dataclass(frozen=True)
class Base:
    id: str
    variables: tuple[str, ...]  # the names that its ENV sets
    emulator: tuple[str, ...] = ()  # the command before each of its programs, if the engine cannot run them itself
    other_platform: str = ""  # if it is a true image of another platform than the engine's


def local_name(platform: str) -> str:
    """Name the image that `make base-image` builds."""
    _, architecture = platform.split("/")
    return f"{image_prefix()}-base:{architecture}"


def find(engine: Engine, environment: Environment, own_base: str | None, context: BuildContext) -> Base:
    """Choose the matrix's own base, else the one built on this engine, else the official Python image."""
    local = engine.image(local_name(environment.platform))
    if environment.platform != engine.platform:
        if local is None:
            raise NotRun("emulation needs a base image with qemu; run `make base-image` or `tfmatrix base-image`")
        return dataclasses.replace(_as_base(local), emulator=EMULATOR)

    if own_base:
        return _as_base(_pinned_image(engine, name=own_base, key=own_base, context=context))
    if local:
        return _as_base(local)
    return _as_base(_official_image(engine, environment.python, context))


def for_other_processor(engine: Engine, environment: Environment, own_base: str | None, context: BuildContext) -> Base:
    """Choose the base of an image that another machine is to run natively.

    An engine keeps one image for each digest. So the official image comes from the repository of that one processor.
    """
    _, architecture = environment.platform.split("/")
    name = own_base or f"{_OFFICIAL_BY_PROCESSOR[architecture]}:{environment.python}-slim-bookworm"
    image = _pinned_image(engine, name=name, key=name, context=context, platform=environment.platform)
    if image["Architecture"] != architecture:
        raise NotRun(f"the base image {name} is for {image['Architecture']}; set `base` to one for {architecture}")
    return dataclasses.replace(_as_base(image), other_platform=environment.platform)


def _as_base(image: dict[str, Any]) -> Base:
    config = image.get("Config") or {}
    assignments = config.get("Env") or ()
    names = tuple(assignment.partition("=")[0] for assignment in assignments)
    return Base(id=image["Id"], variables=names)


def _official_image(engine: Engine, python: str, context: BuildContext) -> dict[str, Any]:
    repository = os.environ.get("TFMATRIX_BASE_REPOSITORY", "python")
    tag = f"{python}-slim-bookworm"
    try:
        # The key leaves a mirror's address out, since the pins are committed.
        return _pinned_image(engine, name=f"{repository}:{tag}", key=f"python:{tag}", context=context)
    except NotRun as failure:
        raise NotRun(f"{failure}; `make base-image` builds one without a registry") from None


def _pinned_image(
    engine: Engine, name: str, key: str, context: BuildContext, platform: str | None = None
) -> dict[str, Any]:
    """Return the image `name` at the digest that was recorded under `key` on first use."""
    pins_file = locks.folder_for(context) / "bases.json"
    repository, tag = parse_repository_tag(name)

    with disk.locked(context.cache.root / "bases.lock"):
        pins = _read_pins(pins_file)
        reference = pins.get(key) or tag or "latest"
        full_name = _full_name(repository, reference)

        image = engine.image(full_name)
        may_be_built_here = image is not None and name == key
        if image is None:
            with context.progress.doing(f"pulling {key}"), failing_as(f"the base image {key} could not be pulled"):
                wait_for_success(engine.api.pull(repository, reference, platform=platform, stream=True, decode=True))
                image = engine.api.inspect_image(full_name)

        digest = _digest_in(repository, image)
        # containerd's store gives a digest, which is also its id, even to an image that no registry has.
        is_in_doubt = may_be_built_here and digest == image["Id"] and not key.startswith("python:")
        if key not in pins and digest is not None and not is_in_doubt:
            _write_pins(pins_file, pins | {key: digest})
        return image


def _full_name(repository: str, reference: str) -> str:
    if reference.startswith("sha256:"):
        return f"{repository}@{reference}"
    return f"{repository}:{reference}"


def _digest_in(repository: str, image: dict[str, Any]) -> str | None:
    """Return the image's digest in a repository, if it has one."""
    for name in image["RepoDigests"] or ():
        its_repository, _, digest = name.partition("@")
        if names.as_written(its_repository) == names.as_written(repository):
            return digest
    return None


def _read_pins(path: Path) -> dict[str, str]:
    if not path.exists():
        return {}
    try:
        stored = json.loads(path.read_bytes())
        refuse_newer(stored["format"], str(path))
        return dict(stored["digests"])
    except (ValueError, KeyError, TypeError):
        raise Problem(f"{path} is damaged; restore it, or delete it to pin the base images anew") from None


def _write_pins(path: Path, pins: dict[str, str]) -> None:
    text = json.dumps({"format": FORMAT, "digests": pins}, indent=2, sort_keys=True)
    with contextlib.suppress(PermissionError):  # a read-only project still runs
        disk.write(path, text + "\n")
