"""Call uv, under the user's own uv and pip settings."""

import configparser
import contextlib
import os
import re
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from tfmatrix.environments.context import BuildContext

TARGETS = {
    "linux/amd64": "x86_64-manylinux_2_28",
    "linux/arm64": "aarch64-manylinux_2_28",
    "macos/arm64": "aarch64-apple-darwin",
    "macos/amd64": "x86_64-apple-darwin",
}
# A pip option, then the variables that say the same to uv. We set the first, unless the user has set any.
_FROM_PIP = {
    "index-url": ("UV_DEFAULT_INDEX", "UV_INDEX_URL"),
    "extra-index-url": ("UV_INDEX", "UV_EXTRA_INDEX_URL"),
    "trusted-host": ("UV_INSECURE_HOST",),
    "cert": ("SSL_CERT_FILE",),
    "client-cert": ("SSL_CLIENT_CERT",),
    "proxy": ("ALL_PROXY", "all_proxy", "HTTPS_PROXY", "https_proxy"),
}


class UvFailed(Exception):
    """uv's message, on one line and without addresses."""


def without_addresses(text: str) -> str:
    """An address can hold a credential anywhere: user, path or query."""
    text = re.sub(r"\b(?:https?|file|git\+\w+|socks\w*)://[^\s`'\")]+", "<address>", text)
    return " ".join(text.replace(str(Path.home()) + os.sep, "~/").split())


def _config_home(environ: Mapping[str, str]) -> Path:
    return Path(environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")


def _pip_options(environ: Mapping[str, str]) -> dict[str, str]:
    files = [Path("/etc/xdg/pip"), Path("/etc"), Path.home() / ".pip", Path.home() / "Library/Application Support/pip"]
    paths = [folder / "pip.conf" for folder in (*files, _config_home(environ) / "pip", Path(sys.prefix))]
    chosen = environ.get("PIP_CONFIG_FILE")
    parser = configparser.RawConfigParser(strict=False)
    with contextlib.suppress(configparser.Error):
        parser.read([] if chosen == os.devnull else [*paths, *([Path(chosen)] if chosen else [])])
    options = {key: value for name in ("global", "install") if name in parser for key, value in parser[name].items()}
    options |= {name[4:].lower(): value for name, value in environ.items() if name.startswith("PIP_")}
    return {key.replace("_", "-"): " ".join(value.split()) for key, value in options.items() if value}


def _uv_names_an_index(environ: Mapping[str, str], folder: Path) -> bool:
    paths = [parent / name for parent in (folder, *folder.parents) for name in ("uv.toml", "pyproject.toml")]
    paths += [_config_home(environ) / "uv/uv.toml", Path("/etc/uv/uv.toml"), Path(environ.get("UV_CONFIG_FILE", ""))]
    pattern = r"(?m)^\s*(\[\[(tool\.uv\.)?index\]\]|index-url\s*=)"
    return any(path.is_file() and re.search(pattern, path.read_text(errors="replace")) for path in paths)


def settings(environ: Mapping[str, str], folder: Path) -> tuple[dict[str, str], list[str]]:
    """Variables and flags for uv. It does not read pip's settings, so those are translated; its own win."""
    variables, pip = dict(environ), _pip_options(environ)
    if _uv_names_an_index(environ, folder):
        pip = {key: value for key, value in pip.items() if not key.endswith("index-url")}
    for option, names in _FROM_PIP.items():
        if option in pip and not any(environ.get(name) for name in names):
            variables[names[0]] = pip[option]
    links = [link for link in pip.get("find-links", "").split() if "://" in link or Path(link).exists()]
    if links:
        variables.setdefault("UV_FIND_LINKS", ",".join(links))
    variables |= {"UV_PYTHON_DOWNLOADS": "never", "NO_COLOR": "1", "UV_NO_WRAP": "1"}
    variables["PYC_INVALIDATION_MODE"] = "UNCHECKED_HASH"  # bytecode must survive the trip into an image or to a host
    return variables, ["--no-index"] if pip.get("no-index", "").lower() in ("1", "true", "yes", "on") else []


def pip(arguments: Sequence[str | Path], context: BuildContext, text: str = "") -> str:
    """Run `uv pip …` in the project's folder, so that its own uv.toml applies."""
    from uv import find_uv_bin

    folder = context.project
    variables, flags = settings(os.environ, folder)
    command = [find_uv_bin(), "pip", *map(str, arguments), *flags, "--no-progress"]
    pipe = subprocess.PIPE
    with context.children.running(command, stdin=pipe, stdout=pipe, stderr=pipe, cwd=folder, env=variables) as process:
        out, errors = process.communicate(text.encode())
    if process.returncode:
        lines = errors.decode(errors="replace").splitlines()
        said = " ".join(line for line in lines if not line.startswith(("warning:", "Using ", "Download", "Resolved")))
        raise UvFailed(without_addresses(re.sub(r"[×╰─▶├│]", " ", said).replace(f"{folder}{os.sep}", "")))
    return out.decode()
