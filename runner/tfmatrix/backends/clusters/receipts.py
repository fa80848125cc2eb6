"""Note in the cache where a run has asked for workers, so that a later one can withdraw what a killed run left."""

import contextlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tfmatrix import digests, disk
from tfmatrix.store.cache import Cache

_FOLDER = "receipts"


@dataclass(frozen=True)
class Receipt:
    path: Path
    run_id: str
    address: dict[str, str]  # all that its backend needs to reach the same cluster again

    def tear_up(self) -> None:
        self.path.unlink(missing_ok=True)


def write(cache: Cache, backend: str, host: str, address: dict[str, str]) -> Receipt:
    path = cache.root / _FOLDER / backend / f"{cache.run_id}-{digests.of_data(host, address)[:8]}.json"
    disk.write(path, json.dumps(address))
    return Receipt(path, cache.run_id, address)


def backends_with_any(cache: Cache) -> set[str]:
    return {path.parent.name for path in (cache.root / _FOLDER).glob("*/*.json")}


def of_dead_runs(cache: Cache, backend: str) -> Iterator[Receipt]:
    for path in sorted((cache.root / _FOLDER / backend).glob("*.json")):
        run_id, _, _ = path.name.partition("-")
        if run_id != cache.run_id and not cache.is_running(run_id):
            with contextlib.suppress(OSError, ValueError):  # another run has just dealt with it
                yield Receipt(path, run_id, json.loads(path.read_bytes()))
