"""tfmatrix workflow"""

import argparse
import json
import os
import sys
from pathlib import Path


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "matrix", nargs="?", type=Path, default=Path("matrix.toml"), metavar="MATRIX", help="default: matrix.toml"
    )
    parser.add_argument("--package", metavar="REQUIREMENT", help="how CI installs tfmatrix; default: as this one was")


def _installed_as() -> str | None:
    """The git address that this tfmatrix came from, without its credentials."""
    from importlib import metadata

    origin = json.loads(metadata.distribution("tfmatrix").read_text("direct_url.json") or "{}")
    if "vcs_info" in origin and origin["url"].startswith("https://"):
        return (
            f"git+https://{origin['url'].removeprefix('https://').rpartition('@')[2]}@{origin['vcs_info']['commit_id']}"
        )
    return None if origin else f"tfmatrix=={metadata.version('tfmatrix')}"


def main(args: argparse.Namespace) -> int:
    from tfmatrix.plan.matrix import load
    from tfmatrix.report import workflow

    matrix, folder = load(args.matrix, workflow.DEFAULT_PLATFORM), args.matrix.absolute().parent
    root = next((parent for parent in (folder, *folder.parents) if (parent / ".git").exists()), None)
    root = root or (Path.cwd() if folder.is_relative_to(Path.cwd()) else folder)
    package = args.package or _installed_as()
    if package is None:
        package = "." if (root / "runner/tfmatrix").is_dir() else "./tfmatrix"
        print(
            f"The workflow installs tfmatrix from {package}; name a git address or a wheel with --package.",
            file=sys.stderr,
        )
    sys.stdout.write(workflow.render(matrix, os.path.relpath(args.matrix, root), package))
    return 0
