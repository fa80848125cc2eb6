"""The modules that nearly every job would otherwise import for itself. A worker imports them before it forks."""

import numpy.random  # noqa: F401

from .loaders import case_file  # noqa: F401
from .runners import eager, graph  # noqa: F401
from .tasks import reference  # noqa: F401
