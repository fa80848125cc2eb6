"""tfmatrix bisect"""

import argparse
import json
from pathlib import Path
from typing import TYPE_CHECKING

from tfmatrix.cli import options
from tfmatrix.errors import Problem
from tfmatrix.progress import ShownProgress

if TYPE_CHECKING:
    from tfmatrix.plan.matrix import Matrix

_WIDTH = 80


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "After `tfmatrix check`, CASE, --old and --new default to those of the check."
    parser.add_argument("case", nargs="?", metavar="CASE", help="a file, a built-in case, or a case of the matrix")
    parser.add_argument("--old", metavar="VERSION", help="a release with the old behaviour")
    parser.add_argument("--new", metavar="VERSION", help="a later one, or nightly")
    parser.add_argument("--mode", metavar="MODE", help="default: the first of the case's modes that changed")
    options.add_cells(parser, "the settings to run with")
    parser.add_argument("--matrix", type=Path, metavar="PATH", help="default: matrix.toml, if there is one")
    options.add_closer(parser)
    options.add_backend(parser)
    options.add_script_options(parser)
    parser.add_argument("--format", choices=("text", "json"), default="text", help="default: text")


def main(args: argparse.Namespace) -> int:
    from tfmatrix import api
    from tfmatrix.report.layout import wrapped
    from tfmatrix.store.documents import FORMAT

    matrix = _matrix_of_last_check(args) or _matrix_from_file(args)
    if not (args.case and args.old and args.new):
        raise Problem("name a case and two releases, as in `tfmatrix bisect train.py --old 2.15.1 --new 2.21.0`")

    with ShownProgress() as progress:
        found = api.bisect(
            args.case,
            old=args.old,
            new=args.new,
            mode=args.mode,
            cells=args.cell,
            matrix=matrix,
            closer=args.closer,
            platform=options.default_platform(args),
            options=options.execution(args),
            progress=progress,
        )

    if args.format == "json":
        body = {"format": FORMAT, "case": found.case, "summary": found.summary, **found.findings}
        print(json.dumps(body, indent=2))
    else:
        print(wrapped(found.summary, _WIDTH))
    return 0


def _matrix_of_last_check(args: argparse.Namespace) -> "Matrix | None":
    """Take the matrix of this folder's last check, if it is about the same file, and fill in what was left out."""
    from tfmatrix.checking import memory
    from tfmatrix.plan.axes import KERAS, LEGACY

    remembered = memory.recall(Path.cwd())
    if args.matrix or remembered is None or (args.case and not remembered.is_about(args.case)):
        return None
    if args.case and args.old and args.new and options.DEFAULT_MATRIX.exists():
        return None

    matrix = remembered.matrix_to_bisect(options.default_platform(args))
    args.case = matrix.cases[0].name
    if len(set(remembered.versions)) > 1:
        args.old = args.old or remembered.versions[0]
    args.new = args.new or remembered.versions[-1]

    # Each release otherwise gets its own Keras.
    names_keras = any(pair.startswith(f"{KERAS.name}=") for pair in args.cell)
    if matrix.baseline.environment.keras == LEGACY and not names_keras:
        args.cell.append(f"{KERAS.name}={LEGACY}")
    return matrix


def _matrix_from_file(args: argparse.Namespace) -> "Matrix | None":
    if not args.matrix and options.DEFAULT_MATRIX.exists():
        args.matrix = options.DEFAULT_MATRIX
    return options.matrix(args) if args.matrix else None
