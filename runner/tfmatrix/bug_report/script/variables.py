"""Where a script finds each recorded variable. It knows them by their order, since their names are the worker's."""

from collections.abc import Sequence
from dataclasses import dataclass

from tfmatrix.store.results import LoadedArm
from tfmatrix.worker.shared import names

_STEP_COUNT = "iterations"
_OPTIMIZER_SCALARS = (_STEP_COUNT, "u_product")


@dataclass(frozen=True)
class Place:
    code: str  # the script's expression for the variable
    is_in_optimizer: bool


def _paths(arm: LoadedArm) -> list[str]:
    loaded = [names.variable_path(name) for name in arm.evidence.tensors if names.is_loaded(name)]
    if loaded:
        return loaded
    if arm.fixture:
        return list(arm.fixture.variables)
    return []


def _is_optimizer(prefix: str, paths: Sequence[str]) -> bool:
    """Say whether all that lies under a prefix is a count, or a slot that is named after another variable."""
    for path in paths:
        if path.startswith(prefix):
            rest = path.removeprefix(prefix)
            owner = rest.rpartition("/")[0]
            if rest not in _OPTIMIZER_SCALARS and owner not in paths:
                return False
    return True


def _optimizer_prefixes(paths: Sequence[str]) -> list[str]:
    prefixes = [path.removesuffix(_STEP_COUNT) for path in paths if path.endswith(f"/{_STEP_COUNT}")]
    return [prefix for prefix in prefixes if _is_optimizer(prefix, paths)]


def weight_paths(arm: LoadedArm) -> list[str]:
    """List the variables but for the optimizers' own, in the order in which a walk through the model meets them."""
    paths = _paths(arm)
    in_optimizers = tuple(_optimizer_prefixes(paths))
    return [path for path in paths if not path.startswith(in_optimizers)]


def is_variable(arm: LoadedArm, tensor: str) -> bool:
    """Say whether a tensor is a variable. A step that has none may return an output with such a name."""
    is_named_so = names.is_variable(tensor) or names.is_loaded(tensor)
    return is_named_so and bool(_paths(arm))


def place_of(arm: LoadedArm, tensor: str) -> Place | None:
    """Find the variable behind a tensor. It gives None for an output, and for a variable that a script cannot find."""
    if not is_variable(arm, tensor):
        return None

    path = names.variable_path(tensor)
    weights = weight_paths(arm)
    if path in weights:
        return Place(f"variables[{weights.index(path)}]", is_in_optimizer=False)

    paths = _paths(arm)
    slot = path.rpartition("/")[2]
    if path not in paths or not slot.isidentifier():
        return None
    for number, prefix in enumerate(_optimizer_prefixes(paths)):
        if path.startswith(prefix):
            code = f"OPTIMIZERS[{number}]._{slot}"
            if slot not in _OPTIMIZER_SCALARS:
                alike = [other for other in paths if other.startswith(prefix) and other.endswith(f"/{slot}")]
                code += f"[{alike.index(path)}]"
            return Place(code, is_in_optimizer=True)
    return None


def gradient_names(arm: LoadedArm, tensors: Sequence[str]) -> dict[tuple[str, int], str]:
    """Give the name for each list and position in use. A list of gradients is recorded under its variables' names."""
    weights = set(weight_paths(arm))
    of_first_step = [name for name in arm.evidence.tensors if not names.is_of_later_step(name)]

    found = {}
    for tensor in tensors:
        if is_variable(arm, tensor):
            continue
        pieces = names.without_step(tensor).split("/")
        for cut in range(1, len(pieces)):
            container = "/".join(pieces[:cut])
            item = "/".join(pieces[cut:])
            items = [name.removeprefix(f"{container}/") for name in of_first_step if name.startswith(f"{container}/")]
            if item in items and weights.issuperset(items):
                found[container, items.index(item)] = item
                break
    return found
