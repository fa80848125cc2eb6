"""The environments of one run, each locked and built once."""

import functools

from tfmatrix.backends.placement import Placement
from tfmatrix.backends.runtime import Runtime
from tfmatrix.environments import locks
from tfmatrix.environments.context import BuildContext
from tfmatrix.errors import Unsupported
from tfmatrix.execution.threads import MadeOnce
from tfmatrix.plan import support
from tfmatrix.plan.cells import Cell, Environment
from tfmatrix.plan.schema import Config


class EnvironmentPool:
    """Safe to call from many threads. `lock` and `runtime` raise NotRun or Unsupported for a cell that cannot work."""

    def __init__(self, config: Config, backend: str, context: BuildContext) -> None:
        self.context = context
        self.placement = Placement(config, backend, context)
        self._locks: MadeOnce[locks.Lock] = MadeOnce()
        self._runtimes: MadeOnce[Runtime] = MadeOnce()
        self._why_no_cell = functools.cache(support.why_no_cell)  # each job asks several times

    def lock(self, cell: Cell) -> locks.Lock:
        if reason := self._why_no_cell(cell):
            raise Unsupported(reason)
        return self._lock_of(cell.environment)

    def _lock_of(self, environment: Environment) -> locks.Lock:
        def obtain() -> locks.Lock:
            if environment.addition:
                return locks.with_addition(self._lock_of(environment.base), environment, self.context)
            return locks.obtain(environment, self.context)

        return self._locks.get(environment, obtain)

    def runtime(self, cell: Cell) -> Runtime:
        """Build the cell's environment on its host."""
        lock = self.lock(cell)
        return self._runtimes.get((cell.environment, cell.host), lambda: self.placement.prepare(lock, cell.host))

    def known_lock(self, cell: Cell) -> locks.Lock | None:
        return self._locks.if_made(cell.environment)

    def known_runtime(self, cell: Cell) -> Runtime | None:
        return self._runtimes.if_made((cell.environment, cell.host))

    def close(self) -> None:
        """Stop the builds that are still going on."""
        self.context.children.stop_all()
