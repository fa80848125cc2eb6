"""tfmatrix doctor"""

import argparse
import shutil
import textwrap
from pathlib import Path

from tfmatrix import disk
from tfmatrix.backends import table
from tfmatrix.cli import options
from tfmatrix.errors import NotRun

_ENVIRONMENT_BYTES = 3 * 10**9  # with its image
_LOW_DISK_BYTES = 3 * _ENVIRONMENT_BYTES
_LINE_WIDTH = 80
_SUBJECT_WIDTH = 12


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "matrix",
        nargs="?",
        type=Path,
        metavar="MATRIX",
        help="also check its hosts; default: matrix.toml, if it exists",
    )


def main(args: argparse.Namespace) -> int:
    _check_machine()
    _check_cache()
    _check_backends()

    if args.matrix is None and options.DEFAULT_MATRIX.exists():
        args.matrix = options.DEFAULT_MATRIX
    if args.matrix is not None:
        _check_matrix(args)
    return 0


def _show(subject: str, text: str) -> None:
    wrapped = textwrap.fill(
        text,
        width=_LINE_WIDTH,
        initial_indent=subject.ljust(_SUBJECT_WIDTH),
        subsequent_indent=" " * _SUBJECT_WIDTH,
        break_on_hyphens=False,
    )
    print(wrapped)


def _check_machine() -> None:
    from tfmatrix.worker.shared.machine import describe

    machine = describe()
    memory = disk.size_words(machine.free_memory)
    _show("machine", f"{machine.platform}, {machine.cpu}, {machine.cores} cores, {memory} of memory free")
    _show("Python", machine.python)


def _check_cache() -> None:
    from tfmatrix.store import trim
    from tfmatrix.store.cache import Cache

    cache = Cache()
    sizes = [f"{disk.size_words(size)} of {kind}" for kind, size in trim.sizes(cache).items()]
    _show("cache", f"{cache.root.parent}: {', '.join(sizes)}")

    # Before the first run, the cache's own folder does not exist.
    nearest_folder = next(folder for folder in cache.root.parents if folder.exists())
    free = shutil.disk_usage(nearest_folder).free
    if free < _LOW_DISK_BYTES:
        _show("disk", f"{disk.size_words(free)} free; an environment needs about 3 GB")
    else:
        _show("disk", f"{disk.size_words(free)} free")


def _check_backends() -> None:
    from tfmatrix.environments.context import BuildContext
    from tfmatrix.progress import Progress
    from tfmatrix.store.cache import Cache

    context = BuildContext(Path(), Cache(), Progress())
    for entry in table.BACKENDS.values():
        for finding in entry.open(context).check():
            _show(finding.subject, finding.text)


def _check_matrix(args: argparse.Namespace) -> None:
    from tfmatrix.environments.context import BuildContext
    from tfmatrix.progress import Progress
    from tfmatrix.store.cache import Cache

    matrix = options.matrix(args)
    _show("matrix", f"{args.matrix}: {len(matrix.cells)} cells, {len(matrix.cases)} cases")

    context = BuildContext(matrix.folder, Cache(), Progress())
    for name, host in matrix.config.hosts.items():
        backend = table.for_host(host).open(context)
        try:
            _show("host", f"{name}: {backend.check_host(host)}")
        except NotRun as reason:
            _show("host", f"{name}: {reason}")
