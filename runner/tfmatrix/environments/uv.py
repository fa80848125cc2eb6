"""Call uv under the user's own uv and pip settings, and read its errors."""

import os
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path

from tfmatrix.environments import uv_settings
from tfmatrix.environments.context import BuildContext

# uv's name for each platform.
TARGETS = {
    "linux/amd64": "x86_64-manylinux_2_28",
    "linux/arm64": "aarch64-manylinux_2_28",
    "macos/arm64": "aarch64-apple-darwin",
    "macos/amd64": "x86_64-apple-darwin",
}

_ADDRESS = re.compile(r"\b(?:https?|file|git\+\w+|socks\w*)://[^\s`'\")]+")
_PROGRESS_PREFIXES = ("warning:", "Using ", "Download", "Resolved")
_TREE_DRAWING = re.compile(r"[×╰─▶├│]")
_LONGEST_MESSAGE = 600


class UvFailed(Exception):
    """uv's message, on one line and without addresses.

    uv gives its reasons only in words. The methods of this class are the only code that reads them.
    """

    def shortened(self) -> str:
        return str(self)[:_LONGEST_MESSAGE]

    def found_no_solution(self) -> bool:
        """Tell whether nothing meets the requirements, as opposed to the index being out of reach."""
        return "No solution found" in str(self)

    def lacks_version_of(self, package: str) -> bool:
        pattern = rf"there is no version of {package}==|only (the following versions of )?{package}[<> ]"
        return re.search(pattern, str(self)) is not None

    def lacks_wheel_of(self, package: str) -> bool:
        """Tell whether the version exists, but has no wheel for the Python and platform that were asked for."""
        pattern = rf"{package}\S*( \S+)? (has|have) no wheels with a matching"
        return re.search(pattern, str(self)) is not None

    def about_unfit_release(self) -> str:
        """Return the words that name a release which exists but does not fit, as for its Python. There may be none."""
        if not re.search(r"has no|have no|depends on Python", str(self)):
            return ""
        _, _, explanation = str(self).partition("Because")
        return explanation


def without_addresses(text: str) -> str:
    """Put a text on one line, and take out whole addresses, whose user, path or query can each hold a credential."""
    text = _ADDRESS.sub("<address>", text)
    text = text.replace(f"{Path.home()}{os.sep}", "~/")
    return " ".join(text.split())


def pip(arguments: Sequence[str | Path], context: BuildContext, stdin: str = "") -> str:
    """Run `uv pip …` and return its output. It runs in the project's folder, so that the project's uv.toml applies."""
    from uv import find_uv_bin

    settings = uv_settings.settings(os.environ, context.project)
    command = [find_uv_bin(), "pip", *map(str, arguments), *settings.flags, "--no-progress"]
    with context.children.running(
        command,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        cwd=context.project,
        env=settings.variables,
    ) as process:
        output, errors = process.communicate(stdin.encode())

    if process.returncode != 0:
        raise UvFailed(_message_in(errors, context.project))
    return output.decode()


def _message_in(errors: bytes, project: Path) -> str:
    lines = errors.decode(errors="replace").splitlines()
    message = " ".join(line for line in lines if not line.startswith(_PROGRESS_PREFIXES))
    message = _TREE_DRAWING.sub(" ", message)
    message = message.replace(f"{project}{os.sep}", "")
    return without_addresses(message)
