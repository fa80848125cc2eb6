"""Versions, reduced to the two numbers that decide what a release has."""

import functools

from packaging.version import InvalidVersion, Version

Release = tuple[int, int]
NEWEST: Release = (99, 0)


@functools.cache
def release(version: str) -> Release:
    """Return the major and minor number of a version. A word such as "nightly" counts as newer than any number."""
    try:
        parsed = Version(version.partition("-")[0])  # the Keras inside an old TensorFlow calls itself "2.2.4-tf"
    except InvalidVersion:
        return NEWEST
    return parsed.major, parsed.minor
