"""A GitHub Actions workflow for a matrix: freeze once, one job for each platform, then merge."""

import json
import shlex

from tfmatrix.plan.matrix import Matrix

DEFAULT_PLATFORM = "linux/amd64"
RUNNERS = {
    "linux/amd64": "ubuntu-24.04",
    "linux/arm64": "ubuntu-24.04-arm",
    "macos/arm64": "macos-15",
    "macos/amd64": "macos-15-intel",
}
_HEAD = """\
# Written by `tfmatrix workflow`. Commit it with the matrix, its cases and images/locks/.
name: tfmatrix

on:
  workflow_dispatch:
  pull_request:

permissions:
  contents: read

env:
  # What pip installs: a pinned version, a wheel in the repository, or git+https://…
  TFMATRIX_PACKAGE: {package}
  # Runners have 14 GB of disk, too little to hold each environment and an image of it.
  TFMATRIX_BACKEND: venv

jobs:
"""
_SETUP = """\
    runs-on: {runner}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Install tfmatrix
        run: python -m pip install "$TFMATRIX_PACKAGE"
"""


def _command(name: str, line: str) -> str:
    # The expression syntax has no escape of its own, so a path that holds it is split in the shell.
    line = line.replace("${{", "$''{{")
    return f"      - name: {name}\n        run: |\n          {line}\n"


def _download(**options: str) -> str:
    lines = "".join(f"          {key}: {value}\n" for key, value in options.items())
    return f"      - uses: actions/download-artifact@v5\n        with:\n{lines}"


def _upload(name: str) -> str:
    head = "      - uses: actions/upload-artifact@v4\n        if: ${{ !cancelled() }}\n        with:\n"
    return f"{head}          name: {name}\n          path: tfmatrix-out/{name}\n"


def render(matrix: Matrix, path: str, package: str) -> str:
    """A platform's cells share one job, since two jobs on one label can get different CPUs."""
    common = f"{shlex.quote(path)} --here --default-platform {DEFAULT_PLATFORM}"
    platforms = list(dict.fromkeys(cell.environment.platform for cell in matrix.cells))
    home = matrix.baseline.environment.platform
    jobs = {
        "freeze": _SETUP.format(runner=RUNNERS[home])
        + _command(
            "Freeze the fixtures", f"tfmatrix freeze {common} --cell platform={home} --out tfmatrix-out/fixtures"
        )
        + _upload("fixtures")
    }
    for platform in platforms:
        job = platform.replace("/", "-")
        run = f"tfmatrix run {common} --cell platform={platform} --fixtures tfmatrix-out/fixtures"
        run += f" --out tfmatrix-out/part-{job}"
        jobs[job] = (
            "    needs: freeze\n"
            + _SETUP.format(runner=RUNNERS[platform])
            + _download(name="fixtures", path="tfmatrix-out/fixtures")
            + _command(
                "Run this platform's cells; the merged table decides",
                f"{run} || test -e tfmatrix-out/part-{job}/manifest.json",
            )
            + _upload(f"part-{job}")
        )
    needs = ", ".join(name for name in jobs if name != "freeze")
    jobs["merge"] = (
        f"    needs: [{needs}]\n    if: ${{{{ !cancelled() }}}}\n"
        + _SETUP.format(runner=RUNNERS[DEFAULT_PLATFORM])
        + _download(pattern="part-*", path="tfmatrix-out/parts")
        + _command(
            "Merge",
            "find tfmatrix-out/parts -name manifest.json -exec dirname {} \\; | sort |"
            " xargs tfmatrix merge --out tfmatrix-out/results",
        )
        + _command("Post the table", 'tfmatrix report tfmatrix-out/results --format markdown >> "$GITHUB_STEP_SUMMARY"')
        + _command("Fail if a verdict fails", "tfmatrix report tfmatrix-out/results --check")
        + _upload("results")
    )
    return _HEAD.format(package=json.dumps(package)) + "\n".join(f"  {name}:\n{body}" for name, body in jobs.items())
