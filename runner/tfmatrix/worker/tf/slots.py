"""Name an optimizer's variables by the variable that owns them. The names are part of the scheme.

A slot is what an optimizer keeps for each variable, such as its momentum. There are three generations of optimizers:

    legacy     has `_slots`, a dict from each variable's key to its slots by name
    Keras 2    has a list for each kind of slot, and `_index_dict`, from each variable's key to its place in the lists
    Keras 3    has the same lists, in the order of `_trainable_variables`
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .wrappers import unwrap

_BASE_CLASS_ENDINGS = ("Optimizer", "OptimizerV2", "OptimizerV3")

# The legacy generation's slot names, in the words of the later two.
_LEGACY_SLOTS = {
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
_LEGACY_ADAMAX_SLOTS = {"m": "m", "v": "u"}

# The names of the variables that belong to the optimizer as a whole, by their attributes in any generation.
_SCALARS = {"iterations": "iterations", "u_product": "u_product", "m_cache": "u_product"}

# These lists may happen to have one item for each variable, but hold no slots.
_OTHER_LISTS = ("_variables", "_trainable_variables", "_self_tracked_trackables")


def is_optimizer(value: Any) -> bool:
    """Say whether a value is a Keras optimizer. It goes by names, since the generations share no base class."""
    for base in type(value).__mro__:
        if "keras" in base.__module__ and base.__name__.endswith(_BASE_CLASS_ENDINGS):
            return True
    return False


def innermost(optimizer: Any) -> Any:
    """Return the optimizer inside a loss-scaling wrapper."""
    while hasattr(optimizer, "inner_optimizer"):
        optimizer = optimizer.inner_optimizer
    return optimizer


def of(optimizer: Any, owners: Mapping[str, Any]) -> list[tuple[str, Any]]:
    """List an optimizer's state under names such as `iterations` and `dense/kernel/momentums`.

    `owners` are the case's variables by name. The list may include values that are not variables.
    """
    optimizer = innermost(optimizer)
    if "_slots" in vars(optimizer):
        return _scalars(optimizer) + _legacy_slots(optimizer, owners)
    return _scalars(optimizer) + _listed_slots(optimizer, owners)


def _scalars(optimizer: Any) -> list[tuple[str, Any]]:
    found = []
    for attribute, value in vars(optimizer).items():
        name = _SCALARS.get(attribute.lstrip("_"))
        if name:
            found.append((name, value))
    return found


def _names_by_key(owners: Mapping[str, Any]) -> dict[str, str]:
    """Index variables' names by the key under which the optimizers before Keras 3 know a variable."""
    names = {}
    for name, variable in owners.items():
        if getattr(variable, "_in_graph_mode", False):
            names[variable._shared_name] = name
        else:
            names[variable._unique_id] = name
    return names


def _legacy_slots(optimizer: Any, owners: Mapping[str, Any]) -> list[tuple[str, Any]]:
    later_names = _LEGACY_SLOTS
    if type(optimizer).__name__ == "Adamax":
        later_names = _LEGACY_ADAMAX_SLOTS

    owner_names = _names_by_key(owners)
    found = []
    for key, slots in vars(optimizer)["_slots"].items():
        if key not in owner_names:
            continue
        for slot, value in slots.items():
            found.append((f"{owner_names[key]}/{later_names.get(slot, slot)}", value))
    return found


def _listed_slots(optimizer: Any, owners: Mapping[str, Any]) -> list[tuple[str, Any]]:
    """Find the slots of the later generations: any list with one item for each variable is taken for a kind of slot."""
    if type(optimizer).__name__ == "SGD" and not optimizer.momentum:  # Keras 2 makes momentums that it never uses
        return []

    owner_names = _owners_in_order(optimizer, owners)
    found = []
    for attribute, values in vars(optimizer).items():
        if attribute in _OTHER_LISTS or not isinstance(values, list) or len(values) != len(owner_names):
            continue
        for owner_name, value in zip(owner_names, values):
            if owner_name:
                found.append((f"{owner_name}/{attribute.lstrip('_')}", value))
    return found


def _owners_in_order(optimizer: Any, owners: Mapping[str, Any]) -> list[str | None]:
    """Name the variable that each place in a list of slots belongs to. A variable without a name gives None."""
    attributes = vars(optimizer)
    if "_index_dict" in attributes:
        places = attributes["_index_dict"]
        names_by_key = _names_by_key(owners)
        return [names_by_key.get(key) for key in sorted(places, key=places.get)]

    names_by_id = {id(variable): name for name, variable in owners.items()}
    return [names_by_id.get(id(unwrap(variable))) for variable in attributes.get("_trainable_variables", ())]
