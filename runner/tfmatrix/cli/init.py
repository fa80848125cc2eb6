"""tfmatrix init"""

import argparse
from pathlib import Path

from tfmatrix import shipped
from tfmatrix.errors import Problem


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "path", nargs="?", type=Path, metavar="PATH", help="a saved model, a script or a case; default: resnet50"
    )


def main(args: argparse.Namespace) -> int:
    from tfmatrix.plan.starter import matrix_for

    text = matrix_for(args.path) if args.path else shipped.MATRIX.read_text()
    try:
        with open("matrix.toml", "x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise Problem("matrix.toml exists already; edit it, or move it away first") from None

    print("Wrote matrix.toml. See its cells with `tfmatrix plan`, and run them with `tfmatrix run`.")
    return 0
