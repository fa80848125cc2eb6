"""Run a case in one release, for `bisect`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tfmatrix.diagnose.context import ExperimentContext, Setup
from tfmatrix.environments.requirements import distribution
from tfmatrix.errors import NotRun, Problem, Unsupported
from tfmatrix.execution.executor import Executor
from tfmatrix.plan.cells import Cell
from tfmatrix.store.results import LoadedArm

Arms = Mapping[str, LoadedArm]  # one release's, by mode

# A cell with the legacy Keras has `keras` too, so `tf-keras` comes first.
_KERAS_DISTRIBUTIONS = ("tf-keras", "keras", "keras-nightly")


class Unclear(Exception):
    """A release shows neither the old behaviour nor a new one, so it is skipped."""


# The ways in which a try can end without an answer.
NO_ANSWER = (NotRun, Unsupported, Unclear, Problem)


@dataclass(frozen=True)
class Tried:
    cell: Cell
    version: str
    keras: str  # empty where it is a part of TensorFlow
    arms: Arms


def exact_version(executor: Executor, cell: Cell) -> str:
    """Return the version of TensorFlow that a cell's "2.18" or "nightly" came to."""
    wanted = cell.environment
    packages = executor.environments.lock(cell).packages
    return packages.get(distribution(wanted.version, wanted.platform), wanted.version)


def try_release(context: ExperimentContext, cell: Cell, modes: Sequence[str]) -> Tried:
    """Run the case in these modes, and then stop the cell's worker."""
    executor = context.executor
    version = exact_version(executor, cell)
    keras = _keras_version(executor, cell)

    try:
        with executor.progress.doing(f"trying {cell.environment}"):
            setups = [Setup(cell, mode) for mode in modes]
            arms = [_with_look(context, arm, setup) for arm, setup in zip(context.run_all(setups), setups, strict=True)]
    finally:
        executor.workers.release(cell)
    return Tried(cell=cell, version=version, keras=keras, arms=dict(zip(modes, arms, strict=True)))


def _with_look(context: ExperimentContext, arm: LoadedArm, setup: Setup) -> LoadedArm:
    if context.decisions is None or arm.evidence.status != "ok" or setup.known_mode is None:
        return arm
    return context.with_look(arm, setup, context.decisions)


def _keras_version(executor: Executor, cell: Cell) -> str:
    packages = executor.environments.lock(cell).packages
    for name in _KERAS_DISTRIBUTIONS:
        if name in packages:
            return packages[name]
    return ""
