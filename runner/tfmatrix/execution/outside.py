"""Keep track of what a job took from outside its own files, to reuse its result only while that is unchanged."""

import json
import os
from collections.abc import Sequence

from tfmatrix import digests
from tfmatrix.backends.runtime import Runtime
from tfmatrix.execution.worker_pool import variables_for
from tfmatrix.plan.cells import Cell
from tfmatrix.store.content import ContentStore
from tfmatrix.store.documents import Damaged
from tfmatrix.worker.shared import fingerprints
from tfmatrix.worker.shared.messages import OutsideUse

_RUNS_EACH_TIME = "so it is run again each time"


def _paths_of_host(use: OutsideUse, runtime: Runtime) -> list[list[str]]:
    """All that a container sees is in its image, or is tracked with a script's folder."""
    return [] if runtime.is_container else use.paths


def why_untracked(use: OutsideUse, runtime: Runtime) -> str:
    """Say why a later run could not tell whether this result still holds. It is empty if it could."""
    is_cut_off = runtime.is_container and not runtime.is_remote  # a pod has a network
    if use.uses_network and not is_cut_off:
        return f"the case uses the network, {_RUNS_EACH_TIME}"

    for path, _, fingerprint in _paths_of_host(use, runtime):
        if runtime.is_remote or fingerprint == fingerprints.UNKNOWN:
            name = os.path.basename(path)  # results are shared, so they get no path of this machine
            return f"the case reads {name} from outside `files`, where a change cannot be seen, {_RUNS_EACH_TIME}"
    return ""


def _values(names: Sequence[str], cells: Sequence[Cell]) -> str:
    """Digest the values that the cells give to some variables. The order counts, since the first cell freezes."""
    of_each_cell = [tuple(map(variables_for(cell).get, names)) for cell in cells]
    return digests.of_data(list(dict.fromkeys(of_each_cell)))


def record(store: ContentStore, use: OutsideUse, runtime: Runtime, cells: Sequence[Cell] = ()) -> str | None:
    """Store the state of what was used, if anything was. Variables count only for a fixture, which serves `cells`."""
    paths = _paths_of_host(use, runtime)
    names = use.variables if cells else []
    if not paths and not names:
        return None
    return store.put_blob(json.dumps({"paths": paths, "names": names, "values": _values(names, cells)}).encode())


def has_same_paths(store: ContentStore, digest: str | None) -> bool:
    """Say whether the files and folders that `record` stored are still so."""
    if digest is None:
        return True
    try:
        recorded = json.loads(store.blob(digest))
    except Damaged:
        return False
    return all(fingerprints.of_path(path, way) == fingerprint for path, way, fingerprint in recorded["paths"])


def is_unchanged(store: ContentStore, digest: str | None, cells: Sequence[Cell] = ()) -> bool:
    """Say whether all that `record` stored is still so."""
    if not has_same_paths(store, digest):
        return False
    if digest is None:
        return True
    recorded = json.loads(store.blob(digest))
    return not recorded["names"] or recorded["values"] == _values(recorded["names"], cells)
