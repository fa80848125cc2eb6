"""List TensorFlow's published releases.

uv has no command for that, but it is what knows the user's indexes and credentials. So it is asked for the newest
release below a bound, again and again.
"""

import itertools
import re
import sys
from concurrent.futures import ThreadPoolExecutor

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from tfmatrix.environments import locks, uv
from tfmatrix.environments.context import BuildContext
from tfmatrix.environments.requirements import distribution
from tfmatrix.errors import Problem
from tfmatrix.plan.support import default_python

_SERIES_AT_ONCE = 4
_PYTHONS_OF_ALL_RELEASES = ("3.13", "3.11", "3.9", "3.7")  # every release has a wheel for one of these
_FINAL_VERSION = r"\d+(?:\.\d+)+(?:\.post\d+)?(?!\S*[a-z])"  # not 2.1.0rc1, nor a part of it


def between(old: str, new: str, platform: str, context: BuildContext) -> list[str]:
    """List the final releases strictly between two versions, oldest first."""
    oldest = Version(old)
    bounds = _bounds_of_series(oldest, Version(new))

    found: list[Version] = []
    with ThreadPoolExecutor(_SERIES_AT_ONCE) as pool:

        def list_series(span: tuple[Version, Version]) -> list[Version]:
            low, high = span
            return _series(low, high, platform, context)

        for series in pool.map(list_series, itertools.pairwise(bounds)):
            found += series
    return [str(version) for version in sorted(found) if version != oldest]


def newest(package: str, wanted: SpecifierSet, platform: str, context: BuildContext) -> str | None:
    """Find the newest of the wanted final releases that has a wheel for the platform, with whichever Python."""
    arguments = ["compile", "-", "--no-deps", "--no-header", "--no-annotate", "--prerelease", "disallow", "--no-build"]
    arguments += ["--python", sys.executable, "--python-platform", uv.TARGETS[platform]]
    for python in _PYTHONS_OF_ALL_RELEASES:
        try:
            answer = uv.pip([*arguments, "--python-version", python], context, stdin=f"{package}{wanted}")
        except uv.UvFailed as failure:
            if not failure.found_no_solution():
                raise Problem(f"the releases of {package} could not be listed: {failure.shortened()}") from None
            continue
        _, _, version = answer.strip().partition("==")
        return version
    return None


def newest_locked(wanted: SpecifierSet, context: BuildContext) -> str | None:
    """Find the newest of the wanted releases that has a lock at hand, for when no index answers."""
    finals = [version for version in locks.locked_versions(context) if re.fullmatch(_FINAL_VERSION, version)]
    return max(wanted.filter(finals), key=Version, default=None)


def _bounds_of_series(low: Version, high: Version) -> list[Version]:
    """Cut a range at each minor version, since the package and the Python may change there."""
    bounds = [low]
    for minor in range(high.minor + 1):
        start = Version(f"{high.major}.{minor}")
        if low < start < high:
            bounds.append(start)
    return [*bounds, high]


def _series(low: Version, high: Version, platform: str, context: BuildContext) -> list[Version]:
    """List the releases from `low` up to, but without, `high`. They share a package and a Python."""
    package = distribution(str(low), platform)
    python = default_python(str(low))

    found: list[Version] = []
    while True:
        latest = _newest(package, f">={low},<{high}", python, context)
        if latest is None or not low <= latest < high:
            return found
        found.append(latest)
        if latest == low:
            return found
        high = latest


def _newest(package: str, specifier: str, python: str, context: BuildContext) -> Version | None:
    """Find the newest release for any platform, so that one with no wheel for this one is skipped aloud later."""
    arguments = ["compile", "-", "--universal", "--no-deps", "--no-header", "--no-annotate", "--prerelease", "disallow"]
    arguments += ["--python", sys.executable, "--python-version", python]
    try:
        answer = uv.pip(arguments, context, stdin=package + specifier)
    except uv.UvFailed as failure:
        if not failure.found_no_solution():
            raise Problem(f"the releases of {package} could not be listed: {failure.shortened()}") from None
        answer = failure.about_unfit_release()  # a release that uv turned down exists all the same

    found = re.search(rf"{package}(?:==|<=)(?P<version>{_FINAL_VERSION})", answer)
    if found is None:
        return None
    return Version(found["version"])
