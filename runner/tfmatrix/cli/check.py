"""tfmatrix check"""

import argparse
import sys
from pathlib import Path

from tfmatrix.cli import options
from tfmatrix.cli.main import FAILED, INTERRUPTED
from tfmatrix.progress import ShownProgress


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.allow_abbrev = False  # or else a flag of the script's, such as --o, could be refused as ambiguous
    parser.usage = "%(prog)s [OPTION ...] FILE [ARG ...]"
    parser.epilog = "ENV is a version of TensorFlow, nightly, a requirements file, uv.lock or a virtual environment."

    parser.add_argument("file", type=Path, metavar="FILE", help="a script, a notebook, a saved model or a case")
    words = parser.add_argument("words", nargs=argparse.REMAINDER, metavar="ARG", help="these go to the script")
    words.required = False
    parser.add_argument("--old", metavar="ENV", help="default: the active environment, or else the project's pins")
    _add_repeatable(parser, "--new", "ENV", "or AXIS=VALUE, such as onednn=false; default: the newest release")
    _add_repeatable(parser, "--with", "REQUIREMENT", "a further package", dest="packages")
    _add_repeatable(parser, "--mode", "MODE", "a mode besides eager and graph, such as xla")
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: results")
    parser.add_argument("--format", choices=("table", "markdown", "json"), default="table", help="default: table")
    options.add_backend(parser)
    options.add_script_options(parser)
    options.add_verbose(parser)
    parser.add_argument("--fresh", action="store_true", help="run it again, even if nothing has changed")


def _add_repeatable(parser: argparse.ArgumentParser, flag: str, metavar: str, text: str, dest: str = "") -> None:
    parser.add_argument(flag, action="append", default=[], dest=dest or None, metavar=metavar, help=text)


def main(args: argparse.Namespace) -> int:
    from tfmatrix import api
    from tfmatrix.checking import output
    from tfmatrix.checking.checked import Checked
    from tfmatrix.checking.request import Request

    request = Request(
        file=args.file,
        args=args.words,
        old=args.old,
        new=args.new,
        packages=args.packages,
        modes=args.mode,
        out=args.out,
        platform=options.default_platform(args),
    )
    with ShownProgress() as progress:

        def show(checked: Checked) -> None:
            text = output.render(checked, args.format, args.verbose)
            progress.close()
            sys.stdout.write(text)
            sys.stdout.flush()

        checked = api.check(request, options=options.execution(args), progress=progress, on_answer=show)

    if checked.results.manifest.interrupted:
        return INTERRUPTED
    return FAILED if checked.fails else 0
