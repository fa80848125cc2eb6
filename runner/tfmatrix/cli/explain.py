"""tfmatrix explain"""

import argparse
import json
import os
from pathlib import Path
from typing import TYPE_CHECKING

from tfmatrix.backends import table
from tfmatrix.cli import options
from tfmatrix.progress import ShownProgress

if TYPE_CHECKING:
    from tfmatrix.api import Explained
    from tfmatrix.diagnose.row_choice import ChosenRow
    from tfmatrix.plan.matrix import Matrix

_WIDTH = 80
_SECONDS_TO_SHRINK = 300


def _seconds(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of seconds")
    return int(text)


def arguments(parser: argparse.ArgumentParser) -> None:
    options.add_results(parser)
    parser.add_argument("--case", metavar="NAME", help="the row's case, if the results have several")
    parser.add_argument("--mode", metavar="MODE", help="the row's mode; default: the most telling row's")
    options.add_cells(parser, "the row's cell; default: the most telling row's")
    parser.add_argument("--against", metavar="WHAT", help="mode, baseline, reference, same or repeat")
    parser.add_argument(
        "--matrix", type=Path, metavar="PATH", help="default: the one that made the results, or matrix.toml"
    )
    parser.add_argument(
        "--shrink-seconds",
        type=_seconds,
        default=_SECONDS_TO_SHRINK,
        metavar="N",
        help=f"how long to look for a smaller graph; 0 for not at all; default: {_SECONDS_TO_SHRINK}",
    )
    options.add_backend(parser)
    options.add_script_options(parser)
    options.add_here(parser)
    parser.add_argument("--format", choices=("text", "json"), default="text", help="default: text")


def main(args: argparse.Namespace) -> int:
    from tfmatrix import api

    with api.find_row(args.results, args.case, mode=args.mode, cells=args.cell, against=args.against) as chosen:
        _default_to_backend(args, chosen.row.cell.backend)
        matrix, source = _matrix_for(chosen, args)
        with ShownProgress() as progress:
            explained = api.explain(
                chosen,
                matrix,
                source,
                seconds_to_shrink=args.shrink_seconds,
                options=options.execution(args),
                progress=progress,
            )

    if args.format == "json":
        print(_as_json(explained), flush=True)
    else:
        print(_as_text(explained), flush=True)
    progress.say(_closing(explained))
    return 0


def _matrix_for(chosen: "ChosenRow", args: argparse.Namespace) -> tuple["Matrix", Path]:
    """Load the matrix to run, and name the file that the case comes from. A check's results name no matrix file."""
    from tfmatrix import api
    from tfmatrix.checking import memory

    if not args.matrix and not chosen.report.results.manifest.matrix:
        remembered = memory.recall(args.results)
        if remembered:
            return remembered.matrix(options.default_platform(args)), Path(remembered.file)

    args.matrix = api.matrix_file_for(chosen, given=args.matrix, default=options.DEFAULT_MATRIX)
    return options.matrix(args), args.matrix


def _default_to_backend(args: argparse.Namespace, recorded: str | None) -> None:
    """Use the backend that made the results, unless the user names one."""
    if args.backend or os.environ.get("TFMATRIX_BACKEND"):
        return
    if recorded in table.choices():
        args.backend = recorded


def _as_json(explained: "Explained") -> str:
    from tfmatrix.store.documents import FORMAT

    row = explained.chosen.row
    body = {
        "format": FORMAT,
        "case": row.case,
        "mode": row.mode,
        "against": row.against,
        "cell": row.cell.selectable,
        "summary": explained.explanation.summary,
        **explained.explanation.findings,
        "stored": not explained.why_not_stored,
    }
    return json.dumps(body, indent=2)


def _as_text(explained: "Explained") -> str:
    from tfmatrix.report.escaping import printable
    from tfmatrix.report.layout import wrapped

    findings = explained.explanation.findings
    blocks = [wrapped(paragraph, _WIDTH) for paragraph in findings["paragraphs"]]

    # The code comes again by itself, where no wrapping breaks it for pasting.
    code = findings["workaround"]
    if code and len(code) > _WIDTH:
        code = _one_option_a_line(code)
    if code:
        blocks.append(printable(code))
    return "\n\n".join(blocks)


def _one_option_a_line(code: str) -> str:
    code = code.replace("({", "({\n    ")
    code = code.replace("False, ", "False,\n    ")
    return code.replace("})", ",\n})")


def _closing(explained: "Explained") -> str:
    from tfmatrix.report.layout import wrapped
    from tfmatrix.report.phrases import counted

    parts = [f"Ran {counted(explained.arms_run, 'further arm')}."]
    if explained.why_not_stored:
        parts.append(f"The findings were not stored: {explained.why_not_stored}.")
    else:
        parts.append(f"The findings are stored in {explained.chosen.path}.")
        if "minimal" in explained.explanation.findings:
            parts.append("`tfmatrix bug-report --out report` writes minimal.py and an issue.")

    others = explained.chosen.other_failures
    if others:
        parts.append(f"Other failing rows of this case: {others}; pick one with --mode, --cell and --against.")
    return wrapped(" ".join(parts), _WIDTH)
