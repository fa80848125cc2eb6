"""How many arms a host runs at once."""

import contextlib
import threading
from collections.abc import Iterator


class HostLimiter:
    """Lets in as many arms as there are slots and as fit in memory, and always one."""

    def __init__(self, slots: int, memory: int) -> None:
        self.slots = slots
        self._memory = memory
        self._inside: list[int] = []  # the memory of each arm that runs
        self._changed = threading.Condition()

    def _has_room_for(self, memory: int) -> bool:
        if not self._inside:
            return True
        return len(self._inside) < self.slots and sum(self._inside) + memory <= self._memory

    @contextlib.contextmanager
    def entered(self, memory: int) -> Iterator[None]:
        """Wait for room for an arm that is expected to take `memory` bytes, and hold it during the block."""
        with self._changed:
            while not self._has_room_for(memory):
                self._changed.wait()
            self._inside.append(memory)
        try:
            yield
        finally:
            with self._changed:
                self._inside.remove(memory)
                self._changed.notify_all()
