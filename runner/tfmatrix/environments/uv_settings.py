"""Translate the user's pip settings for uv, which does not read them. Its own settings win."""

import configparser
import contextlib
import os
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

# For each pip option, the variables that say the same to uv. We set the first, unless the user has set any.
_VARIABLES_OF_OPTION = {
    "index-url": ("UV_DEFAULT_INDEX", "UV_INDEX_URL"),
    "extra-index-url": ("UV_INDEX", "UV_EXTRA_INDEX_URL"),
    "trusted-host": ("UV_INSECURE_HOST",),
    "cert": ("SSL_CERT_FILE",),
    "client-cert": ("SSL_CLIENT_CERT",),
    "proxy": ("ALL_PROXY", "all_proxy", "HTTPS_PROXY", "https_proxy"),
}
_ALWAYS_SET = {
    "UV_PYTHON_DOWNLOADS": "never",
    "NO_COLOR": "1",
    "UV_NO_WRAP": "1",
    "PYC_INVALIDATION_MODE": "UNCHECKED_HASH",  # bytecode must survive the trip into an image or to a host
}
_TRUE_TO_PIP = ("1", "true", "yes", "on")
_INDEX_IN_TOML = re.compile(r"^\s*(\[\[(tool\.uv\.)?index\]\]|index-url\s*=)", re.MULTILINE)


@dataclass(frozen=True)
class UvSettings:
    variables: dict[str, str]  # all of uv's environment
    flags: list[str]


def settings(environ: Mapping[str, str], project: Path) -> UvSettings:
    """Work out how to call uv in a project's folder, given the user's environment variables."""
    options = _pip_options(environ)
    if _uv_names_an_index(environ, project):
        options.pop("index-url", None)
        options.pop("extra-index-url", None)

    variables = dict(environ)
    for option, names in _VARIABLES_OF_OPTION.items():
        is_set_for_uv = any(environ.get(name) for name in names)
        if option in options and not is_set_for_uv:
            variables[names[0]] = options[option]

    if "extra-index-url" in options:  # pip takes the best release of all indexes, and uv that of the first to have any
        variables.setdefault("UV_INDEX_STRATEGY", "unsafe-best-match")

    links = _usable_links(options.get("find-links", ""))
    if links:
        variables.setdefault("UV_FIND_LINKS", ",".join(links))

    flags = []
    if options.get("no-index", "").lower() in _TRUE_TO_PIP:
        flags.append("--no-index")
    return UvSettings(variables | _ALWAYS_SET, flags)


def _usable_links(find_links: str) -> list[str]:
    """Leave out the folders that do not exist, which pip ignores and uv refuses."""
    return [link for link in find_links.split() if "://" in link or Path(link).exists()]


def _config_home(environ: Mapping[str, str]) -> Path:
    return Path(environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")


def _pip_files(environ: Mapping[str, str]) -> list[Path]:
    """List pip's config files. A later one overrides an earlier one."""
    chosen = environ.get("PIP_CONFIG_FILE")
    if chosen == os.devnull:  # pip's way to turn all of them off
        return []

    folders = [
        Path("/etc/xdg/pip"),
        Path("/etc"),
        Path.home() / ".pip",
        Path.home() / "Library/Application Support/pip",
        _config_home(environ) / "pip",
        Path(sys.prefix),
    ]
    files = [folder / "pip.conf" for folder in folders]
    if chosen:
        files.append(Path(chosen))
    return files


def _pip_options(environ: Mapping[str, str]) -> dict[str, str]:
    """Collect the options that `pip install` would take from its files and from PIP_* variables."""
    parser = configparser.RawConfigParser(strict=False)
    with contextlib.suppress(configparser.Error):
        parser.read(_pip_files(environ))

    written: dict[str, str] = {}
    for section in ("global", "install"):
        if section in parser:
            written.update(parser[section])
    for name, value in environ.items():
        if name.startswith("PIP_"):
            written[name.removeprefix("PIP_").lower()] = value

    options = {}
    for name, value in written.items():
        if value:
            options[name.replace("_", "-")] = " ".join(value.split())
    return options


def _uv_names_an_index(environ: Mapping[str, str], project: Path) -> bool:
    files = []
    for folder in (project, *project.parents):
        files += [folder / "uv.toml", folder / "pyproject.toml"]
    files += [_config_home(environ) / "uv/uv.toml", Path("/etc/uv/uv.toml"), Path(environ.get("UV_CONFIG_FILE", ""))]
    return any(file.is_file() and _INDEX_IN_TOML.search(file.read_text(errors="replace")) for file in files)
