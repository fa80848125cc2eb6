"""Lock and build the environments of many cells."""

import contextlib
import threading
from collections.abc import Sequence

from tfmatrix.backends.runtime import Runtime
from tfmatrix.errors import NotRun, Unsupported
from tfmatrix.execution.executor import Executor
from tfmatrix.execution.threads import in_parallel
from tfmatrix.plan import support
from tfmatrix.plan.cells import Cell

_LOCKS_AT_ONCE = 4
_BUILDS_AT_ONCE = 2


def by_host(cells: Sequence[Cell]) -> list[list[Cell]]:
    groups: dict[str, list[Cell]] = {}
    for cell in cells:
        groups.setdefault(cell.host, []).append(cell)
    return list(groups.values())


def lock_all(executor: Executor, cells: Sequence[Cell]) -> None:
    """This comes first, so that a version that does not exist stops the run before any long work."""

    def lock(cell: Cell) -> None:
        try:
            executor.environments.lock(cell)
        except Unsupported as reason:
            executor.matrix.refuse_if_named(cell, str(reason))
        except NotRun:  # the cell's own arms report it
            pass

    in_parallel(lock, cells, _LOCKS_AT_ONCE)


def build_all(executor: Executor, cells: Sequence[Cell]) -> dict[Cell, Runtime | NotRun | Unsupported]:
    """Build each environment on each of its hosts. Returns what came of it, under one cell that has both."""
    one_of_each = {(cell.environment, cell.host): cell for cell in cells if not support.why_no_cell(cell)}
    chosen = list(one_of_each.values())

    def build(cell: Cell) -> Runtime | NotRun | Unsupported:
        try:
            return executor.environments.runtime(cell)
        except (NotRun, Unsupported) as reason:
            return reason

    lock_all(executor, chosen)
    outcomes = in_parallel(build, chosen, executor.workers.jobs or _BUILDS_AT_ONCE)
    return dict(zip(chosen, outcomes, strict=True))


def build_ahead(executor: Executor, cells: Sequence[Cell]) -> None:
    """Start the first cell's worker and the other cells' builds, and return at once.

    Builds mostly wait for the network and the disk, so they go on while the first cell works. Each cell's own arms
    report what goes wrong.
    """
    first = cells[0]

    def start_first_worker() -> None:
        with contextlib.suppress(Exception):
            executor.workers.machine(first)

    def build(of_one_host: list[Cell]) -> None:
        for cell in of_one_host:
            is_built_for_first = cell.environment == first.environment and cell.host == first.host
            if is_built_for_first or executor.workers.is_closed:
                continue
            with contextlib.suppress(Exception):
                executor.environments.runtime(cell)

    threading.Thread(target=start_first_worker, daemon=True).start()
    for of_one_host in by_host(cells):
        threading.Thread(target=build, args=(of_one_host,), daemon=True).start()
