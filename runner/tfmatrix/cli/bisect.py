"""tfmatrix bisect"""

import argparse
import json
from pathlib import Path

from tfmatrix.cli import options
from tfmatrix.progress import ShownProgress

_WIDTH = 80


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("case", metavar="CASE", help="a file, a built-in case, or a case of the matrix")
    parser.add_argument("--old", required=True, metavar="VERSION", help="a release with the old behaviour")
    parser.add_argument("--new", required=True, metavar="VERSION", help="a later one, or nightly")
    parser.add_argument("--mode", metavar="MODE", help="default: the first of the case's modes that changed")
    options.add_cells(parser, "the settings to run with")
    parser.add_argument("--matrix", type=Path, metavar="PATH", help="default: matrix.toml, if there is one")
    options.add_closer(parser)
    options.add_backend(parser)
    parser.add_argument("--format", choices=("text", "json"), default="text", help="default: text")


def main(args: argparse.Namespace) -> int:
    from tfmatrix import api
    from tfmatrix.report.layout import wrapped
    from tfmatrix.store.documents import FORMAT

    if not args.matrix and options.DEFAULT_MATRIX.exists():
        args.matrix = options.DEFAULT_MATRIX
    matrix = options.matrix(args) if args.matrix else None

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
