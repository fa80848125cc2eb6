"""A GitHub Actions workflow for a matrix. It freezes once, runs a job for each platform, and then merges."""

import json
import shlex

from tfmatrix.plan import axes, kinds
from tfmatrix.plan.matrix import Matrix
from tfmatrix.report.phrases import distinct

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
{secrets}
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
_UNLESS_CANCELLED = "if: ${{ !cancelled() }}"

# The folders that the jobs write to.
_OUT = "tfmatrix-out"
_FIXTURES = f"{_OUT}/fixtures"
_PARTS = f"{_OUT}/parts"
_RESULTS = f"{_OUT}/results"


def render(matrix: Matrix, path: str, package: str) -> str:
    """Writes the workflow for the matrix file at `path`. `package` is what pip installs to get tfmatrix."""
    arguments = shlex.quote(path)
    if any(kinds.KINDS[case.kind].is_captured for case in matrix.cases):
        arguments += " --unprotected"  # a runner is thrown away after its job
    jobs = {"freeze": _freeze_job(arguments, matrix.baseline.environment.platform)}

    # A platform's cells share one job, since two jobs on one label can get different CPUs.
    platforms = distinct(cell.environment.platform for cell in matrix.cells)
    for platform in platforms:
        jobs[_job_name(platform)] = _run_job(arguments, platform)

    jobs["merge"] = _merge_job(platforms)

    blocks = [f"  {name}:\n{body}" for name, body in jobs.items()]
    secrets = "".join(f"  {name}: ${{{{ secrets.{name} }}}}\n" for name in matrix.config.pass_env)
    return _HEAD.format(package=_as_text(package), secrets=secrets) + "\n".join(blocks)


def _as_text(value: str) -> str:
    """Quotes a value for YAML. GitHub would evaluate a `${{` in it, so that becomes an expression for itself."""
    return json.dumps(value.replace("${{", "${{ '${{' }}"), ensure_ascii=False)


def _job_name(platform: str) -> str:
    return platform.replace("/", "-")


def _cells_of(arguments: str, platform: str) -> str:
    """Adds the arguments that pick one platform's cells, to be run on the job's own machine."""
    selection = f"{axes.PLATFORM.name}={platform}"
    return f"{arguments} --here --default-platform {DEFAULT_PLATFORM} --cell {selection}"


def _freeze_job(arguments: str, platform: str) -> str:
    parts = [
        _SETUP.format(runner=RUNNERS[platform]),
        _command("Freeze the fixtures", f"tfmatrix freeze {_cells_of(arguments, platform)} --out {_FIXTURES}"),
        _upload("fixtures"),
    ]
    return "".join(parts)


def _run_job(arguments: str, platform: str) -> str:
    artifact = f"part-{_job_name(platform)}"
    out = f"{_OUT}/{artifact}"
    run = f"tfmatrix run {_cells_of(arguments, platform)} --fixtures {_FIXTURES} --out {out}"

    parts = [
        "    needs: freeze\n",
        _SETUP.format(runner=RUNNERS[platform]),
        _download(name="fixtures", path=_FIXTURES),
        _command("Run this platform's cells; the merged table decides", f"{run} || test -e {out}/manifest.json"),
        _upload(artifact),
    ]
    return "".join(parts)


def _merge_job(platforms: list[str]) -> str:
    needs = ", ".join(map(_job_name, platforms))
    list_parts = f"find {_PARTS} -name manifest.json -exec dirname {{}} \\; | sort"

    parts = [
        f"    needs: [{needs}]\n",
        f"    {_UNLESS_CANCELLED}\n",
        _SETUP.format(runner=RUNNERS[DEFAULT_PLATFORM]),
        _download(pattern="part-*", path=_PARTS),
        _command("Merge", f"{list_parts} | xargs tfmatrix merge --out {_RESULTS}"),
        _command("Post the table", f'tfmatrix report {_RESULTS} --format markdown >> "$GITHUB_STEP_SUMMARY"'),
        _command("Fail if a verdict fails", f"tfmatrix report {_RESULTS} --check"),
        _upload("results"),
    ]
    return "".join(parts)


def _command(name: str, line: str) -> str:
    # The expression syntax has no escape of its own, so a path that holds it is split in the shell.
    line = line.replace("${{", "$''{{")
    return _step([f"- name: {name}", "  run: |", f"    {line}"])


def _download(**options: str) -> str:
    lines = ["- uses: actions/download-artifact@v7", "  with:"]
    for key, value in options.items():
        lines.append(f"    {key}: {value}")
    return _step(lines)


def _upload(name: str) -> str:
    return _step(
        [
            "- uses: actions/upload-artifact@v6",
            f"  {_UNLESS_CANCELLED}",
            "  with:",
            f"    name: {name}",
            f"    path: {_OUT}/{name}",
        ]
    )


def _step(lines: list[str]) -> str:
    """Indents the lines of a step to their place in a job."""
    return "".join(f"      {line}\n" for line in lines)
