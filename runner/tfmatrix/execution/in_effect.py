"""Record what was really in effect in a cell, and flag a setting that did not take."""

import dataclasses
import re
from typing import Any, NamedTuple

from tfmatrix.execution.executor import Executor
from tfmatrix.execution.jobs import node_record
from tfmatrix.plan import axes, modes
from tfmatrix.plan.axes import AxisValues
from tfmatrix.plan.cells import Cell
from tfmatrix.plan.sources import TENSORFLOW_PACKAGE
from tfmatrix.plan.versions import release
from tfmatrix.store.documents import CellRecord, Evidence, ModeLock


class _Signs(NamedTuple):
    cpu_flag: str
    in_log: str  # a pattern for the words by which oneDNN's log names it


_INSTRUCTION_SETS = {
    "SSE41": _Signs("sse4_1", r"SSE4\.1"),
    "AVX": _Signs("avx", r"AVX$"),
    "AVX2": _Signs("avx2", r"AVX2$"),
    "AVX2_VNNI": _Signs("avx_vnni", r"AVX2 with Intel DL Boost"),
    "AVX512_CORE": _Signs("avx512bw", r"AVX-512 with AVX512BW"),
    "AVX512_CORE_VNNI": _Signs("avx512_vnni", r"AVX-512 with Intel DL Boost$"),
    "AVX512_CORE_BF16": _Signs("avx512_bf16", r"bfloat16 support$"),
    "AVX512_CORE_AMX": _Signs("amx_tile", r"AMX"),
}
_ASKS_FOR_GPU = re.compile(r"and[-_]cuda|^tensorflow[-_]gpu|^nvidia[-_]", re.IGNORECASE)


def _read_probe(probe: Evidence) -> dict[str, Any]:
    found = dict(probe.extra)
    if logged := re.search(r"cpu,isa:(.*)", probe.log):  # oneDNN tells it in no other way
        found[axes.ISA.name] = logged[1].strip()
    return found


def _isa_warning(asked: str, used: str | None, cpu_flags: list[str]) -> str | None:
    if asked == axes.DEFAULT:
        return None
    signs = _INSTRUCTION_SETS[asked]
    if used is None and signs.cpu_flag not in cpu_flags:
        return f"isa = {asked} did not take: this CPU lacks it"
    if used is None:
        return f"isa = {asked} may not have taken: with oneDNN off, nothing reports which one was used"
    if not re.search(signs.in_log, used):
        return f"isa = {asked} did not take: oneDNN used {used}"
    return None


def _keras_warning(asked: str, used: str | None) -> str | None:
    if asked == axes.DEFAULT or not used:
        return None
    major, minor = release(used)
    if asked == axes.LEGACY and major == 2:
        return None
    if asked != axes.LEGACY and (major, minor) == release(asked):
        return None
    return f"keras = {asked} did not take: it was {used}"


def _tensorflow_warning(locked: dict[str, str], used: str | None) -> str | None:
    """The lock's release has been checked. A wheel that is misnamed, or a case's `files`, can still bring another."""
    releases = [release(version) for name, version in locked.items() if TENSORFLOW_PACKAGE.fullmatch(name)]
    if not used or not releases or release(used) in releases:
        return None
    return f"its TensorFlow calls itself {used}, which is not the release in its lock"


def _device_warning(cell: Cell, in_effect: dict[str, Any]) -> str | None:
    others = [device for device in in_effect.get("devices", []) if not device.endswith("CPU")]
    if others:
        return f"TensorFlow found a device other than the CPU, and may have used it: {', '.join(others)}"
    if any(_ASKS_FOR_GPU.search(package) for package in cell.environment.packages):
        return "its `packages` ask for a GPU, but cells run on the CPU"
    return None


def did_not_take(asked: AxisValues, in_effect: dict[str, Any], cpu_flags: list[str]) -> list[str]:
    """Return a warning for each axis whose value in effect is not the one that was asked for."""
    warnings: list[str | None] = []
    for name, axis in axes.AXES.items():
        if not axis.is_probed or asked[name] == axes.DEFAULT or name not in in_effect:
            continue
        if in_effect[name] != asked[name]:
            warnings.append(f"{name} = {asked[name]} did not take: it was {in_effect[name]}".lower())

    warnings.append(_isa_warning(asked[axes.ISA.name], in_effect.get(axes.ISA.name), cpu_flags))
    warnings.append(_keras_warning(asked[axes.KERAS.name], in_effect.get(axes.KERAS.name)))
    return [warning for warning in warnings if warning]


def _mode_locks(executor: Executor, cell: Cell) -> dict[str, ModeLock]:
    found = {}
    for mode in modes.MODES.values():
        lock = executor.environments.known_lock(cell.for_mode(mode.name))
        if mode.is_converted and lock:
            versions = {name: lock.packages[name] for name in mode.packages if name in lock.packages}
            digest = executor.cache.put_blob(lock.text.encode())
            found[mode.name] = ModeLock(lock=digest, lock_name=lock.name, packages=versions)
    return found


def cell_record(executor: Executor, cell: Cell, probe: Evidence | None) -> CellRecord:
    """Write down what the executor has learnt of a cell so far. This starts no work."""
    known: dict[str, Any] = {}
    if lock := executor.environments.known_lock(cell):
        known.update(lock=executor.cache.put_blob(lock.text.encode()), lock_name=lock.name, packages=lock.packages)
    known["mode_locks"] = _mode_locks(executor, cell)
    if runtime := executor.environments.known_runtime(cell):
        known.update(backend=runtime.backend, emulated=runtime.emulated, runtime=runtime.identity)

    machine = executor.workers.known_machine(cell)
    if machine:
        known["machine"] = dataclasses.asdict(machine)
        del known["machine"]["free_memory"]  # it differs from one run to the next

    known["nodes"] = [node_record(node) for node in executor.workers.nodes_used(cell)]
    if machine and probe and probe.status == "ok":
        known["in_effect"] = _read_probe(probe)
        known["warnings"] = did_not_take(cell.axes, known["in_effect"], machine.instruction_sets)
    elif probe:
        known["warnings"] = [f"the settings in effect could not be read: {probe.detail}"]

    in_effect = known.get("in_effect", {})
    further = [
        _tensorflow_warning(known.get("packages", {}), in_effect.get(axes.TENSORFLOW.name)),
        _device_warning(cell, in_effect),
    ]
    if cell == executor.matrix.baseline:
        further.append(executor.matrix.baseline_note)
    known["warnings"] = [*known.get("warnings", []), *filter(None, further)]
    return CellRecord(id=cell.id, axes=cell.axes, name=cell.name, **known)
