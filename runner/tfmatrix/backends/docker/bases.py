"""Choose the base image, and pin it by digest."""

import contextlib
import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tfmatrix import disk
from tfmatrix.backends.docker.engine import Engine, failing_as, image_prefix
from tfmatrix.environments.context import BuildContext
from tfmatrix.environments.locks import FOLDER
from tfmatrix.errors import NotRun, Problem
from tfmatrix.plan.cells import Environment
from tfmatrix.store.documents import FORMAT, refuse_newer

EMULATED_PLATFORM = "linux/arm64"
QEMU = "/usr/bin/qemu-aarch64-static"
EMULATOR = (QEMU, "-cpu", "cortex-a72")  # the CPU changes bits, so it is pinned


@dataclass(frozen=True)
class Base:
    id: str
    variables: tuple[str, ...]  # the names that its ENV sets


def _base(image: dict[str, Any]) -> Base:
    return Base(image["Id"], tuple(line.partition("=")[0] for line in (image.get("Config") or {}).get("Env") or ()))


def local_name(platform: str) -> str:
    """The image that `make base-image` builds."""
    return f"{image_prefix()}-base:{platform.split('/')[1]}"


def _pins(path: Path) -> dict[str, str]:
    if not path.exists():
        return {}
    try:
        stored = json.loads(path.read_bytes())
        refuse_newer(stored["format"], str(path))
        return dict(stored["digests"])
    except (ValueError, KeyError, TypeError):
        raise Problem(f"{path} is damaged; restore it, or delete it to pin the base images anew") from None


def _pinned(engine: Engine, name: str, key: str, context: BuildContext) -> dict[str, Any]:
    """The image `name` at the digest that was recorded under `key` on first use."""
    from docker.utils import parse_repository_tag

    path, (repository, tag) = context.project / FOLDER / "bases.json", parse_repository_tag(name)
    with disk.locked(context.cache.root / "bases.lock"):
        pins = _pins(path)
        reference = pins.get(key) or tag or "latest"
        full = f"{repository}{'@' if reference.startswith('sha256:') else ':'}{reference}"
        image = engine.image(full)
        if image is None:
            with context.progress.doing(f"pulling {key}"), failing_as(f"the base image {key} could not be pulled"):
                for event in engine.api.pull(repository, reference, stream=True, decode=True):
                    if "error" in event:
                        raise OSError(event["error"])
                image = engine.api.inspect_image(full)
        own = [digest for digest in image["RepoDigests"] or () if digest.startswith(f"{repository}@")]
        if key not in pins and own:
            pins[key] = own[0].partition("@")[2]
            with contextlib.suppress(PermissionError):
                disk.write(path, json.dumps({"format": FORMAT, "digests": pins}, indent=2, sort_keys=True) + "\n")
        return image


def find(engine: Engine, environment: Environment, own: str | None, context: BuildContext) -> Base:
    local = engine.image(local_name(environment.platform))
    if environment.platform != engine.platform:
        if local is None:
            raise NotRun("emulation needs a base image with qemu; run `make base-image` or `tfmatrix base-image`")
        return _base(local)
    if own:
        return _base(_pinned(engine, own, own, context))
    if local:
        return _base(local)
    tag = f"{environment.python}-slim-bookworm"
    try:
        return _base(
            _pinned(engine, f"{os.environ.get('TFMATRIX_BASE_REPOSITORY', 'python')}:{tag}", f"python:{tag}", context)
        )
    except NotRun as failure:
        raise NotRun(f"{failure}; `make base-image` builds one without a registry") from None
