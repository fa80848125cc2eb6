"""Name a case's variables by layer path, alike in Keras 2 and Keras 3. The names are part of the scheme."""

from __future__ import annotations

import collections
import os
import re
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from . import slots

Layer = tf.keras.layers.Layer
_RENAMED = {("DepthwiseConv1D", "depthwise_kernel"): "kernel", ("DepthwiseConv2D", "depthwise_kernel"): "kernel"}
_OWN_WEIGHTS = ("_trainable_weights", "_non_trainable_weights", "_trainable_variables", "_non_trainable_variables")


def unwrap(value: Any) -> Any:
    """The tf.Variable inside a Keras 3 variable or a Keras 2 mixed-precision one."""
    if type(value).__name__ == "AutoCastVariable":
        return value._variable
    is_keras = type(value).__module__.startswith("keras") and hasattr(value, "_value") and hasattr(value, "path")
    return value._value if is_keras else value


def is_variable(value: Any) -> bool:
    return isinstance(unwrap(value), tf.Variable)


def is_own_file(path: str | None) -> bool:
    """Whether code comes from the case or its `files`, which all lie in the job's `work` folder."""
    return bool(re.search(rf"{os.sep}job-\d+{os.sep}work{os.sep}", path or ""))


def _shape(value: Any) -> tuple[Any, ...]:
    if isinstance(value, tf.IndexedSlices):
        return (None, *_shape(value.values)[1:])
    shape = getattr(value, "shape", ())
    return tuple(shape.as_list() if isinstance(shape, tf.TensorShape) and shape.rank is not None else shape or ())


def _fits(value: Any, variable: Any) -> bool:
    if value is None:
        return True
    ours, theirs = _shape(value), _shape(unwrap(variable))
    return hasattr(value, "dtype") and len(ours) == len(theirs) and all(a in (b, None) for a, b in zip(ours, theirs))


def _sibling_names(layers: list[Any]) -> list[str]:
    """Keras numbers unnamed layers with a global counter, which versions advance differently: count anew."""
    names = [layer.name for layer in layers]
    families = collections.defaultdict(list)
    for index, layer in enumerate(layers):
        stem, number = re.findall(r"^(.*?)(?:_(\d+))?$", layer.name)[0]
        stem = "model" if stem == "functional" else stem
        kind = re.sub(r"^(forward|backward)_", "", stem).replace("_", "")
        if kind in ("model", type(layer).__name__.lower().replace("_", "")):
            families[stem].append((int(number or 0), index))
    for stem, members in families.items():
        for rank, (_, index) in enumerate(sorted(members)):
            names[index] = f"{stem}_{rank}" if rank else stem
    return names


def _sublayers(layer: Any) -> list[Any]:
    if isinstance(layer, tf.keras.Model):
        found = layer.layers
    elif hasattr(layer, "_flatten_layers"):
        found = layer._flatten_layers(include_self=False, recursive=False)
    else:
        found = tf.nest.flatten(list(layer._layers))
    return [item for item in found if isinstance(item, Layer) and not isinstance(item, tf.keras.metrics.Metric)]


def _weight_name(layer: Any, variable: Any) -> str:
    name = variable.name.split(":")[0].split("/")[-1]
    if re.fullmatch(r"[vV]ariable(_\d+)?", name):
        return next((key for key, value in vars(layer).items() if unwrap(value) is unwrap(variable)), "variable")
    kinds = [kind.__name__ for kind in type(layer).__mro__]
    return next((_RENAMED[kind, name] for kind in kinds if (kind, name) in _RENAMED), name)


class Inventory:
    """The variables, layers and optimizers that can be reached from `roots`.

    Seed state, metrics and stored learning rates are bookkeeping, and get no name. `loose` are variables that exist
    but may be out of reach, as in a closure. `expected` holds the shapes that the fixture has under each name.
    """

    def __init__(
        self, roots: Mapping[str, Any], loose: Sequence[Any] = (), expected: Mapping[str, Any] | None = None
    ) -> None:
        self.variables: dict[str, Any] = {}
        self.layers: dict[str, Any] = {}
        self.optimizers: dict[str, Any] = {}
        self._groups: list[list[Any]] = []
        self._seen: dict[int, Any] = {}
        self._spellings: list[tuple[str, Any]] = []
        for name, root in roots.items():
            self._visit(root, name)
        for variable in loose:
            self._add("untracked", variable)
        self._match_leftovers(expected or {})
        for path, optimizer in self.optimizers.items():
            for name, variable in slots.of(optimizer, dict(self.variables), unwrap):
                self._add(f"{path}/{name}", variable)
        self._names = {id(variable): name for name, variable in self.variables.items()}
        counts = collections.Counter(spelling for spelling, _ in self._spellings)
        # A step may key its gradients by Keras's own names, which differ between versions.
        self.aliases = {key: self._names[id(v)] for key, v in self._spellings if counts[key] == 1 and "/" in key}

    def names_for(self, values: Sequence[Any]) -> list[str] | None:
        """Variables' names for a list that has the shapes of a model's variables, as gradients do."""
        for group in self._groups:
            if values and len(group) == len(values) and all(map(_fits, values, group)):
                names = [self._names.get(id(unwrap(variable)), "") for variable in group]
                if all(names) and len(set(names)) == len(names):
                    return names
        return None

    def _first_visit(self, value: Any) -> bool:
        if id(value) in self._seen:
            return False
        self._seen[id(value)] = value  # held, so that its id is not reused
        return True

    def _add(self, path: str, variable: Any) -> None:
        if is_variable(variable) and self._first_visit(unwrap(variable)):
            name, count = path, 0
            while name in self.variables:
                count += 1
                name = f"{path}_{count}"
            self.variables[name] = unwrap(variable)
            self._spellings.append((getattr(variable, "path", None) or variable.name, unwrap(variable)))

    def _visit(self, value: Any, path: str) -> None:
        prefix = f"{path}/" if path else ""
        if is_variable(value):
            self._add(path or "variable", value)
        elif isinstance(value, (type, str, bytes, tf.keras.metrics.Metric)) or not self._first_visit(value):
            return
        elif slots.is_optimizer(value):
            self.optimizers[path or "optimizer"] = value
        elif isinstance(value, Layer):
            self.layers[path] = value
            self._visit_layer(value, prefix)
        elif isinstance(value, (Mapping, list, tuple)):
            for key, item in list(value.items() if isinstance(value, Mapping) else enumerate(value)):
                self._visit(item, f"{prefix}{key}")
        elif self._is_holder(value):
            first = len(self.variables)
            for key, item in list(vars(value).items()):
                if not key.startswith(("_self_", "_tf_")):
                    self._visit(item, prefix + key)
            self._groups.append([v for v in list(self.variables.values())[first:] if v.trainable])
            if isinstance(value, tf.Module):
                self._groups.insert(-1, list(value.trainable_variables))

    @staticmethod
    def _is_holder(value: Any) -> bool:
        own_class = is_own_file(getattr(sys.modules.get(type(value).__module__), "__file__", None))
        known = isinstance(value, (tf.Module, tf.train.Checkpoint)) or type(value).__name__ == "SimpleNamespace"
        return hasattr(value, "__dict__") and (known or own_class)

    def _visit_layer(self, layer: Any, prefix: str) -> None:
        if isinstance(layer, tf.keras.Model) or not prefix:
            self._groups.append(list(layer.trainable_variables) if layer.built else [])
        for attribute in _OWN_WEIGHTS:
            for variable in filter(is_variable, vars(layer).get(attribute, ())):
                self._add(prefix + _weight_name(layer, variable), variable)
        sublayers = _sublayers(layer)
        for name, sublayer in zip(_sibling_names(sublayers), sublayers):
            self._visit(sublayer, prefix + name)
        # Keras 3 does not track a plain tf.Variable or tf.Module, and no version lists the optimizer.
        for key, item in list(vars(layer).items()):
            if is_variable(item):
                if not key.startswith("_") or (item.trainable and unwrap(item).dtype.is_floating):
                    self._add(prefix + _weight_name(layer, item), item)
            elif not key.startswith("_"):
                self._visit(item, prefix + key)

    def _match_leftovers(self, expected: Mapping[str, Any]) -> None:
        """Give a variable the fixture's name when only a name within its layer differs and no other could be meant."""
        for place in (lambda name: name.split("/")[:-1], lambda name: (name.split("/")[0], name.split("/")[-1])):
            ours, theirs = collections.defaultdict(list), collections.defaultdict(list)
            for name in self.variables.keys() - expected.keys():
                ours[str(place(name)), _shape(self.variables[name])].append(name)
            for name in expected.keys() - self.variables.keys():
                theirs[str(place(name)), tuple(expected[name])].append(name)
            sure = {names[0]: theirs[key][0] for key, names in ours.items() if len(names) == len(theirs[key]) == 1}
            self.variables = {sure.get(name, name) if "/" in name else name: v for name, v in self.variables.items()}
