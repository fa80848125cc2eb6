"""The last lines before the case's own code."""

from __future__ import annotations

import os

from . import given
from .settings import set_seeds

CASE_FILE = os.path.abspath(given.case.path)
if given.check.expects_error:
    EXPECTED_ERROR = given.check.exception
set_seeds()
