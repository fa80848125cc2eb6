"""tfmatrix init"""

import argparse
import os
from pathlib import Path

from tfmatrix import shipped
from tfmatrix.errors import Problem

_WHAT_NEXT = "See its cells with `tfmatrix plan`, and run them with `tfmatrix run`."


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "path",
        nargs="?",
        type=Path,
        metavar="PATH",
        help="a script, a notebook, a saved model or a case; default: this folder's last check, or else resnet50",
    )


def main(args: argparse.Namespace) -> int:
    from tfmatrix.checking import keeping, memory
    from tfmatrix.plan.starter import matrix_for

    remembered = memory.recall(Path.cwd())
    if not remembered or not os.path.exists(remembered.file) or not remembered.is_about(args.path or remembered.file):
        _write(matrix_for(args.path) if args.path else shipped.MATRIX.read_text())
        print(f"Wrote matrix.toml. {_WHAT_NEXT}")
        return 0

    companions = keeping.companions(remembered)
    _write(keeping.matrix_text(remembered))
    keeping.copy_in(companions)
    print(f"Wrote matrix.toml, from your check of {remembered.file}.\nThese files pin its versions:")
    for place in companions:
        print(f"  {place}")
    print(_WHAT_NEXT)
    return 0


def _write(text: str) -> None:
    try:
        with open("matrix.toml", "x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise Problem("matrix.toml exists already; edit it, or move it away first") from None
