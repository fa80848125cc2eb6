"""tfmatrix clean"""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from tfmatrix import disk
from tfmatrix.backends import table
from tfmatrix.errors import Problem

if TYPE_CHECKING:
    from tfmatrix.backends.backend import Backend
    from tfmatrix.store.cache import Cache


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Results, locks and base images are left alone."
    parser.add_argument(
        "--keep", metavar="SIZE", help="only trim the cache to this size, such as 10GB, and keep the images"
    )
    parser.add_argument("--dry-run", action="store_true", help="only report the sizes")


def main(args: argparse.Namespace) -> int:
    from tfmatrix.store import trim
    from tfmatrix.store.cache import Cache

    budget = _bytes_to_keep(args.keep)

    cache = Cache()
    before = trim.sizes(cache)
    sizes = [f"{disk.size_words(size)} of {kind}" for kind, size in before.items()]
    print(f"The cache holds {' and '.join(sizes)}.")

    try:
        with disk.locked(cache.root / "lock", shared=args.dry_run, wait=False):
            if not args.dry_run:
                _withdraw_leftovers(cache)
            _clean_backends(cache, remove=not args.dry_run and args.keep is None)
            if not args.dry_run:
                trim.trim(cache, budget)
                freed = sum(before.values()) - sum(trim.sizes(cache).values())
                print(f"Freed {disk.size_words(freed)} of the cache.")
    except BlockingIOError:
        raise Problem("a run is using the cache; clean when it has ended") from None
    return 0


def _bytes_to_keep(keep: str | None) -> int:
    from tfmatrix.plan.values import byte_size

    if keep is None or keep == "0":
        return 0
    try:
        return byte_size(keep)
    except ValueError as error:
        raise Problem(f"--keep: {error}") from None


def _backends(cache: "Cache") -> "list[Backend]":
    from tfmatrix.environments.context import BuildContext
    from tfmatrix.progress import Progress

    context = BuildContext(Path(), cache, Progress())
    return [entry.open(context) for entry in table.BACKENDS.values()]


def _withdraw_leftovers(cache: "Cache") -> None:
    for backend in _backends(cache):
        for line in backend.withdraw_leftovers():
            print(line)


def _clean_backends(cache: "Cache", remove: bool) -> None:
    for backend in _backends(cache):
        for line in backend.clean(remove=remove):
            print(line)
