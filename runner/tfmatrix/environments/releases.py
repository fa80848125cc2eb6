"""List TensorFlow's published releases.

uv has no command for that, but it is what knows the user's indexes and credentials. So it is asked for the newest
release below a bound, again and again.
"""

import itertools
import re
import sys
from concurrent.futures import ThreadPoolExecutor

from packaging.version import Version

from tfmatrix.environments import uv
from tfmatrix.environments.context import BuildContext
from tfmatrix.environments.requirements import distribution
from tfmatrix.errors import Problem
from tfmatrix.plan.support import default_python

_AT_ONCE = 4


def _newest(name: str, bounds: str, python: str, context: BuildContext) -> Version | None:
    """For any platform, so that a release with no wheel for this one is listed, and is then skipped aloud."""
    arguments = ["compile", "-", "--universal", "--no-deps", "--no-header", "--no-annotate", "--prerelease", "disallow"]
    try:
        text = uv.pip([*arguments, "--python", sys.executable, "--python-version", python], context, name + bounds)
    except uv.UvFailed as error:
        if "No solution found" not in str(error):
            raise Problem(f"the releases of {name} could not be listed: {str(error)[:600]}") from None
        # The release that uv turned down, as for its Python, exists all the same.
        text = str(error) if re.search(r"has no|have no|depends on Python", str(error)) else ""
        text = text.partition("Because")[2]
    found = re.search(rf"{name}(?:==|<=)(\d+(?:\.\d+)+(?:\.post\d+)?)(?!\S*[a-z])", text)
    return Version(found[1]) if found else None


def _series(low: Version, high: Version, platform: str, context: BuildContext) -> list[Version]:
    """From `low` up to, but without, `high`. They share a package and a Python."""
    name, python, found = distribution(str(low), platform), default_python(str(low)), []
    while (newest := _newest(name, f">={low},<{high}", python, context)) and low <= newest < high:
        found.append(high := newest)
        if newest == low:
            break
    return found


def between(old: str, new: str, platform: str, context: BuildContext) -> list[str]:
    """The final releases strictly between two versions, oldest first."""
    low, high = Version(old), Version(new)
    minors = (Version(f"{high.major}.{minor}") for minor in range(high.minor + 1))
    bounds = [low, *(minor for minor in minors if low < minor < high), high]
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        series = pool.map(lambda span: _series(span[0], span[1], platform, context), itertools.pairwise(bounds))
        return [str(version) for version in sorted(itertools.chain(*series)) if version != low]
