"""An optimizer's variables, named by the variable that owns them, across three generations of Keras optimizers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, Callable

# The oldest generation's slot names, in the words of the later two.
_LEGACY = {
    "m": "momentums",
    "v": "velocities",
    "vhat": "velocity_hats",
    "momentum": "momentums",
    "rms": "velocities",
    "mg": "average_gradients",
    "accumulator": "accumulators",
    "linear": "linears",
    "accum_grad": "accumulated_grads",
    "accum_var": "accumulated_delta_vars",
}
_SCALARS = {"iterations": "iterations", "u_product": "u_product", "m_cache": "u_product"}


def is_optimizer(value: Any) -> bool:
    return any(
        "keras" in kind.__module__ and kind.__name__.endswith(("Optimizer", "OptimizerV2", "OptimizerV3"))
        for kind in type(value).__mro__
    )


def innermost(optimizer: Any) -> Any:
    """The optimizer inside a loss-scaling wrapper."""
    while hasattr(optimizer, "inner_optimizer"):
        optimizer = optimizer.inner_optimizer
    return optimizer


def of(optimizer: Any, owners: Mapping[str, Any], unwrap: Callable[[Any], Any]) -> Iterator[tuple[str, Any]]:
    optimizer = innermost(optimizer)
    state, kind = vars(optimizer), type(optimizer).__name__
    for key, value in state.items():
        if key.lstrip("_") in _SCALARS:
            yield _SCALARS[key.lstrip("_")], value
    by_key = {}
    for name, variable in owners.items():
        by_key[variable._shared_name if getattr(variable, "_in_graph_mode", False) else variable._unique_id] = name
    if "_slots" in state:
        names = {"m": "m", "v": "u"} if kind == "Adamax" else _LEGACY
        for key, slots in state["_slots"].items():
            if key in by_key:
                yield from ((f"{by_key[key]}/{names.get(slot, slot)}", value) for slot, value in slots.items())
        return
    if "_index_dict" in state:
        order = [by_key.get(key) for key in sorted(state["_index_dict"], key=state["_index_dict"].get)]
    else:
        by_identity = {id(variable): name for name, variable in owners.items()}
        order = [by_identity.get(id(unwrap(variable))) for variable in state.get("_trainable_variables", ())]
    if kind == "SGD" and not optimizer.momentum:  # Keras 2 makes momentums that it never uses
        return
    for key, values in state.items():
        listed = key in ("_variables", "_trainable_variables", "_self_tracked_trackables")
        if isinstance(values, list) and len(values) == len(order) and not listed:
            yield from ((f"{owner}/{key.lstrip('_')}", value) for owner, value in zip(order, values) if owner)
