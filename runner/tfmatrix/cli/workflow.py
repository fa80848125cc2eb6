"""tfmatrix workflow"""

import argparse
import json
import os
import sys
from pathlib import Path

from tfmatrix.cli import options


def arguments(parser: argparse.ArgumentParser) -> None:
    options.add_matrix_file(parser)
    parser.add_argument("--package", metavar="REQUIREMENT", help="how CI installs tfmatrix; default: as this one was")


def main(args: argparse.Namespace) -> int:
    from tfmatrix.plan.matrix import load
    from tfmatrix.report import workflow

    matrix = load(args.matrix, workflow.DEFAULT_PLATFORM)
    root = _repository_root(args.matrix.absolute().parent)

    package = args.package or _installed_as()
    if package is None:
        package = _checkout_in(root)
        print(
            f"The workflow installs tfmatrix from {package}; name a git address or a wheel with --package.",
            file=sys.stderr,
        )

    sys.stdout.write(workflow.render(matrix, os.path.relpath(args.matrix, root), package))
    return 0


def _repository_root(matrix_folder: Path) -> Path:
    """Find the folder that CI will check out. Outside a git repository, that is a guess."""
    for folder in (matrix_folder, *matrix_folder.parents):
        if (folder / ".git").exists():
            return folder
    if matrix_folder.is_relative_to(Path.cwd()):
        return Path.cwd()
    return matrix_folder


def _installed_as() -> str | None:
    """Return the requirement that installs this tfmatrix, or None if it came from where CI cannot follow."""
    from importlib import metadata

    installed = metadata.distribution("tfmatrix")
    origin = json.loads(installed.read_text("direct_url.json") or "{}")
    if not origin:  # it came from an index
        return f"tfmatrix=={installed.version}"

    if "vcs_info" in origin and origin["url"].startswith("https://"):
        _credentials, _, address = origin["url"].removeprefix("https://").rpartition("@")
        return f"git+https://{address}@{origin['vcs_info']['commit_id']}"
    return None


def _checkout_in(root: Path) -> str:
    """Guess where a repository keeps tfmatrix's source."""
    if (root / "runner/tfmatrix").is_dir():
        return "."
    return "./tfmatrix"
