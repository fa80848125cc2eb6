"""tfmatrix bug-report"""

import argparse
import sys
import tempfile
from pathlib import Path

from tfmatrix.cli import options
from tfmatrix.report import formats


def arguments(parser: argparse.ArgumentParser) -> None:
    options.add_results(parser)
    parser.add_argument("--case", metavar="NAME", help="needed if the results have several cases")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    parser.add_argument("--mode", help="report a row of this mode; default: the row that shows a fault best")
    options.add_cells(parser, "report a row of a cell that matches")
    parser.add_argument(
        "--minimal-only",
        action="store_true",
        help="write only the short script that `explain` found, and none of your code, data or names",
    )


def main(args: argparse.Namespace) -> int:
    from tfmatrix.bug_report import assembling, folder
    from tfmatrix.store.results import open_results

    folder.check(args.out, args.results)
    with open_results(args.results) as results, tempfile.TemporaryDirectory(prefix="tfmatrix-") as scratch:
        case = args.case or results.only_case()
        bundle = assembling.assemble(results, case, args.mode, args.cell, Path(scratch), args.minimal_only)
        folder.write(args.out, bundle.files, bundle.archive)

    _print(bundle.paragraphs, lists={f"Wrote to {args.out}": bundle.written, **bundle.lists})
    return 0


def _print(paragraphs: list[str], lists: dict[str, list[str]]) -> None:
    from tfmatrix.report.layout import wrapped

    width = formats.terminal()[0]
    blocks = [wrapped(paragraph, width) for paragraph in paragraphs]
    for title, items in lists.items():
        if items:
            lines = [wrapped(item, width, "  ", "    ") for item in items]
            blocks.append("\n".join([wrapped(f"{title}:", width), *lines]))
    sys.stdout.write("\n\n".join(blocks) + "\n")
