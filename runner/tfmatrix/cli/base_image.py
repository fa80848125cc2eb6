"""tfmatrix base-image"""

import argparse
import subprocess

from tfmatrix import shipped
from tfmatrix.cli.main import CANNOT


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "architectures", nargs="*", metavar="ARCH", help="amd64 or arm64; default: the engine's, and arm64"
    )


def main(args: argparse.Namespace) -> int:
    status = subprocess.call(["sh", shipped.IMAGES / "base-image.sh", *args.architectures])
    if status != 0:
        return CANNOT
    return 0
