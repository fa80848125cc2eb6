"""Record what was really in effect in a cell, and flag a setting that did not take."""

import re
from typing import Any

from tfmatrix.execution.executor import Executor
from tfmatrix.plan.cells import Cell
from tfmatrix.plan.versions import release
from tfmatrix.store.documents import CellRecord, Evidence

# The CPU flag that each instruction set needs, and the words by which oneDNN's log names it.
_ISAS = {
    "SSE41": ("sse4_1", r"SSE4\.1"),
    "AVX": ("avx", r"AVX$"),
    "AVX2": ("avx2", r"AVX2$"),
    "AVX2_VNNI": ("avx_vnni", r"AVX2 with Intel DL Boost"),
    "AVX512_CORE": ("avx512bw", r"AVX-512 with AVX512BW"),
    "AVX512_CORE_VNNI": ("avx512_vnni", r"AVX-512 with Intel DL Boost$"),
    "AVX512_CORE_BF16": ("avx512_bf16", r"bfloat16 support$"),
    "AVX512_CORE_AMX": ("amx_tile", r"AMX"),
}


def in_effect(probe: Evidence) -> dict[str, Any]:
    isa = re.search(r"cpu,isa:(.*)", probe.log)
    return {**probe.extra, **({"isa": isa[1].strip()} if isa else {})}


def did_not_take(axes: dict[str, Any], effect: dict[str, Any], instruction_sets: list[str]) -> list[str]:
    found = []
    for axis in ("onednn", "determinism", "threads", "inter_threads"):
        if axes[axis] != "default" and axis in effect and effect[axis] != axes[axis]:
            found.append(f"{axis} = {axes[axis]} did not take: it was {effect[axis]}".lower())
    if axes["isa"] != "default":
        flag, words = _ISAS[axes["isa"]]
        if "isa" in effect and not re.search(words, effect["isa"]):
            found.append(f"isa = {axes['isa']} did not take: oneDNN used {effect['isa']}")
        elif "isa" not in effect and flag not in instruction_sets:
            found.append(f"isa = {axes['isa']} did not take: this CPU lacks it")
        elif "isa" not in effect:
            found.append(f"isa = {axes['isa']} may not have taken: oneDNN's kernels did not run, and only they obey it")
    keras = effect.get("keras")
    if keras and axes["keras"] != "default":
        took = release(keras)[0] == 2 if axes["keras"] == "legacy" else release(keras) == release(axes["keras"])
        found += [] if took else [f"keras = {axes['keras']} did not take: it was {keras}"]
    return found


def cell_record(executor: Executor, cell: Cell, probe: Evidence | None) -> CellRecord:
    """From what the lab has learnt so far; it starts no work."""
    known: dict[str, Any] = {}
    if lock := executor.made("lock", cell.environment):
        known |= {
            "lock": executor.cache.put_blob(lock.text.encode()),
            "lock_name": lock.name,
            "packages": lock.packages,
        }
    if runtime := executor.made("runtime", cell.environment, cell.host):
        known |= {"backend": runtime.backend, "emulated": runtime.emulated, "runtime": runtime.identity}
    if machine := executor.known_machine(cell):
        known["machine"] = {key: value for key, value in machine.items() if key != "free_memory"}
    if probe and probe.status == "ok":
        known["in_effect"] = in_effect(probe)
        known["warnings"] = did_not_take(cell.axes, known["in_effect"], known["machine"]["instruction_sets"])
    elif probe:
        known["warnings"] = [f"the settings in effect could not be read: {probe.detail}"]
    return CellRecord(id=cell.id, axes=cell.axes, name=cell.name, **known)
