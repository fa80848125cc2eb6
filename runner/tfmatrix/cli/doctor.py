"""tfmatrix doctor"""

import argparse
import shutil
import textwrap
from collections.abc import Iterator
from pathlib import Path

from tfmatrix import disk
from tfmatrix.cli import options
from tfmatrix.errors import NotRun

_AN_ENVIRONMENT = 3 * 10**9  # with its image


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "matrix",
        nargs="?",
        type=Path,
        metavar="MATRIX",
        help="also check its hosts; default: matrix.toml, if it exists",
    )


def _machine() -> Iterator[tuple[str, str]]:
    from tfmatrix.store import trim
    from tfmatrix.store.cache import Cache
    from tfmatrix.worker.shared.machine import describe

    here, cache = describe(), Cache()
    memory = disk.size_words(here["free_memory"])
    yield (
        "machine",
        f"{here['platform']}, {here['cpu']}, {here['cores']} cores, {memory} of memory free",
    )
    yield "Python", here["python"]
    sizes = ", ".join(f"{disk.size_words(size)} of {kind}" for kind, size in trim.sizes(cache).items())
    yield "cache", f"{cache.root.parent}: {sizes}"
    free = shutil.disk_usage(next(path for path in cache.root.parents if path.exists())).free
    yield (
        "disk",
        f"{disk.size_words(free)} free" + ("; an environment needs about 3 GB" if free < 3 * _AN_ENVIRONMENT else ""),
    )
    yield "ssh", "found" if shutil.which("ssh") else "not found; other hosts need OpenSSH's client"


def _docker() -> Iterator[tuple[str, str]]:
    from tfmatrix.backends.docker import bases, engine, images

    try:
        local = engine.Engine()
    except NotRun as reason:
        yield "Docker", f"{reason}; runs will use virtual environments"
        return
    own = images.own_images(local)
    size = disk.size_words(sum(own.values()))
    yield (
        "Docker",
        f"engine {local.version}, {local.platform}; {len(own)} images of tfmatrix, {size}",
    )
    base = bases.local_name(local.platform)
    pulled = "the official slim Python image, pulled on first use; with no registry, run `make base-image`"
    yield "base image", base if local.image(base) else pulled
    if local.platform != "linux/arm64":
        yield "emulation", "ready" if local.image(bases.local_name("linux/arm64")) else "needs `make base-image`"


def _matrix(args: argparse.Namespace) -> Iterator[tuple[str, str]]:
    from tfmatrix.backends import ssh
    from tfmatrix.backends.docker.engine import Engine
    from tfmatrix.environments.context import BuildContext
    from tfmatrix.progress import Progress
    from tfmatrix.store.cache import Cache

    matrix = options.matrix(args)
    context = BuildContext(matrix.folder, Cache(), Progress())
    yield "matrix", f"{args.matrix}: {len(matrix.cells)} cells, {len(matrix.cases)} cases"
    for name, host in matrix.config.hosts.items():
        try:
            yield "host", f"{name}: {ssh.survey(host.ssh, context)[0] if host.ssh else Engine(host.docker).platform}"
        except NotRun as reason:
            yield "host", f"{name}: {reason}"


def main(args: argparse.Namespace) -> int:
    checks = [_machine(), _docker()]
    if args.matrix or Path("matrix.toml").exists():
        args.matrix = args.matrix or Path("matrix.toml")
        checks.append(_matrix(args))
    for subject, text in (line for check in checks for line in check):
        print(
            textwrap.fill(
                text, 80, initial_indent=subject.ljust(12), subsequent_indent=" " * 12, break_on_hyphens=False
            )
        )
    return 0
