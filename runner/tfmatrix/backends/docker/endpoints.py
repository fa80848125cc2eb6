"""Find a Docker engine's address and keys, as the `docker` command would."""

import json
import os
from pathlib import Path
from typing import Any

from docker.context.config import get_current_context_name
from docker.tls import TLSConfig
from docker.utils import kwargs_from_env

from tfmatrix import digests
from tfmatrix.errors import NotRun

_DEFAULT_ADDRESS = "unix:///var/run/docker.sock"


def client_arguments(name: str | None) -> dict[str, Any]:
    """Return the SDK client's arguments for an address, a context's name, or the engine that `docker` would use."""
    if name and "://" in name:
        return {"base_url": name}
    if not name and os.environ.get("DOCKER_HOST"):
        return dict(kwargs_from_env())

    context_name = name or os.environ.get("DOCKER_CONTEXT") or get_current_context_name()
    if context_name == "default":
        return {"base_url": _DEFAULT_ADDRESS}
    return _read_context(context_name)


def _read_context(name: str) -> dict[str, Any]:
    """Read a context's files. The SDK finds none unless a config.json exists too, and then uses the wrong machine."""
    contexts = Path(os.environ.get("DOCKER_CONFIG") or Path.home() / ".docker") / "contexts"
    folder_name = digests.of_bytes(name.encode())
    try:
        description = json.loads((contexts / "meta" / folder_name / "meta.json").read_bytes())
        endpoint = description["Endpoints"]["docker"]
    except (OSError, ValueError, KeyError):
        raise NotRun(f"there is no Docker context named {name}; `docker context ls` lists them") from None

    tls = _read_tls(contexts / "tls" / folder_name / "docker", verify=not endpoint.get("SkipTLSVerify"))
    return {"base_url": endpoint["Host"], "tls": tls or False}


def _read_tls(folder: Path, verify: bool) -> TLSConfig | None:
    files = {path.stem: str(path) for path in folder.glob("*.pem")}
    if not files:
        return None

    client_cert = None
    if "cert" in files and "key" in files:
        client_cert = (files["cert"], files["key"])
    return TLSConfig(client_cert=client_cert, ca_cert=files.get("ca"), verify=verify)
