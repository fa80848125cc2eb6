"""tfmatrix clean"""

import argparse

from tfmatrix import disk
from tfmatrix.errors import NotRun, Problem


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Results, locks and base images are left alone."
    parser.add_argument(
        "--keep", metavar="SIZE", help="only trim the cache to this size, such as 10GB, and keep the images"
    )
    parser.add_argument("--dry-run", action="store_true", help="only report the sizes")


def _images(remove: bool) -> None:
    from tfmatrix.backends.docker import containers, engine, images
    from tfmatrix.store.cache import Cache

    try:
        local = engine.Engine()
    except NotRun:
        return
    own = images.own_images(local)
    print(f"Docker holds {len(own)} images of tfmatrix, {disk.size_words(sum(own.values()))}.")
    if remove:
        containers.remove_leftovers(local, Cache())
        for tag in own:
            try:
                with engine.failing_as(f"Kept {tag}"):
                    local.api.remove_image(tag)
                print(f"Removed {tag}.")
            except NotRun as reason:
                print(reason)


def main(args: argparse.Namespace) -> int:
    from tfmatrix.plan.schema import byte_size
    from tfmatrix.store import trim
    from tfmatrix.store.cache import Cache

    try:
        budget = byte_size(args.keep) if args.keep not in (None, "0") else 0
    except ValueError as error:
        raise Problem(f"--keep: {error}") from None
    cache = Cache()
    before = trim.sizes(cache)
    print(f"The cache holds {' and '.join(f'{disk.size_words(size)} of {kind}' for kind, size in before.items())}.")
    try:
        with disk.locked(cache.root / "lock", shared=args.dry_run, wait=False):
            _images(remove=not args.dry_run and args.keep is None)
            if not args.dry_run:
                trim.trim(cache, budget)
                print(f"Freed {disk.size_words(sum(before.values()) - sum(trim.sizes(cache).values()))} of the cache.")
    except BlockingIOError:
        raise Problem("a run is using the cache; clean when it has ended") from None
    return 0
