"""Find a case's variables and name them by path, alike in Keras 2 and Keras 3. The names are part of the scheme.

A path is made of the keys, attributes and layers that lead to the variable, as in `encoder/dense_1/kernel`. Where
several paths lead to it, the first one names it, so the order of the search is part of the scheme too.
"""

from __future__ import annotations

import collections
from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from . import by_shape, layer_names, slots
from .own_code import has_own_class
from .wrappers import is_variable, unwrap

_Layer = tf.keras.layers.Layer
_Metric = tf.keras.metrics.Metric

# TensorFlow's own records in a tf.Module, which lead to the same variables by paths that differ between versions.
_INTERNAL_ATTRIBUTES = ("_self_", "_tf_")


def _join(path: str, name: Any) -> str:
    if path:
        return f"{path}/{name}"
    return f"{name}"


def _is_holder(value: Any) -> bool:
    """Say whether an object's attributes are worth searching. Those of any object would lead through every library."""
    if not hasattr(value, "__dict__"):
        return False
    if isinstance(value, (tf.Module, tf.train.Checkpoint)) or type(value).__name__ == "SimpleNamespace":
        return True
    return has_own_class(value)


class Inventory:
    """The variables, layers and optimizers that can be reached from `roots`, by path.

    Seed state, metrics and stored learning rates are bookkeeping, and get no name. `loose` are variables that exist
    but may be out of reach, as in a closure. `expected` holds the shapes that the fixture has under each name.
    """

    def __init__(
        self, roots: Mapping[str, Any], loose: Sequence[Any] = (), expected: Mapping[str, Any] | None = None
    ) -> None:
        self.variables: dict[str, Any] = {}
        self.layers: dict[str, Any] = {}
        self.optimizers: dict[str, Any] = {}
        # The trainable variables of each model, in each order in which a step is likely to list their gradients.
        self._trainable_lists: list[list[Any]] = []
        # Everything that was visited, by id. The objects are held, so that their ids are not reused.
        self._visited: dict[int, Any] = {}
        # The variables by the names that Keras or TensorFlow gave them, which need not be unique.
        self._by_keras_name: dict[str, list[Any]] = collections.defaultdict(list)

        for name, root in roots.items():
            self._visit(root, name)
        for variable in loose:
            self._add(variable, "untracked")

        # Slots are named after the variables that own them, so those need their final names first.
        self.variables = by_shape.with_fixture_names(self.variables, expected or {})
        for path, optimizer in self.optimizers.items():
            for name, variable in slots.of(optimizer, self.variables):
                self._add(variable, f"{path}/{name}")

        self._names_by_id = {id(variable): name for name, variable in self.variables.items()}
        # A step may key its gradients by Keras's own names, which differ between versions. These lead to ours.
        self.aliases = self._find_aliases()

    def names_for(self, values: Sequence[Any]) -> list[str] | None:
        """Return the variables' names for a list that has the shapes of a model's variables, as gradients do."""
        for variables in self._trainable_lists:
            if not by_shape.could_be_gradients(values, variables):
                continue
            names = [self._names_by_id.get(id(unwrap(variable)), "") for variable in variables]
            are_distinct = len(set(names)) == len(names)
            if all(names) and are_distinct:
                return names
        return None

    def _find_aliases(self) -> dict[str, str]:
        aliases = {}
        for keras_name, variables in self._by_keras_name.items():
            # A name without a path, such as `bias`, could as well be the step's own word for some other output.
            if len(variables) == 1 and "/" in keras_name:
                aliases[keras_name] = self._names_by_id[id(variables[0])]
        return aliases

    def _first_visit(self, value: Any) -> bool:
        """Mark a value as visited, and say whether it was new."""
        if id(value) in self._visited:
            return False
        self._visited[id(value)] = value
        return True

    def _add(self, variable: Any, path: str) -> None:
        """Name a variable, unless it has a name already. A path that is taken gets a number."""
        if not is_variable(variable):
            return
        plain = unwrap(variable)
        if not self._first_visit(plain):
            return

        name = path
        number = 0
        while name in self.variables:
            number += 1
            name = f"{path}_{number}"
        self.variables[name] = plain

        keras_name = getattr(variable, "path", None) or variable.name  # only Keras 3 has `path`
        self._by_keras_name[keras_name].append(plain)

    def _visit(self, value: Any, path: str) -> None:
        """Search anything. The path is empty for what build() returned."""
        if is_variable(value):
            self._add(value, path or "variable")
            return
        if isinstance(value, (type, str, bytes, _Metric)):
            return
        if not self._first_visit(value):
            return

        if slots.is_optimizer(value):
            self.optimizers[path or "optimizer"] = value
        elif isinstance(value, _Layer):
            self._visit_layer(value, path)
        elif isinstance(value, Mapping):
            for key, item in list(value.items()):
                self._visit(item, _join(path, key))
        elif isinstance(value, (list, tuple)):
            for index, item in enumerate(list(value)):
                self._visit(item, _join(path, index))
        elif _is_holder(value):
            self._visit_holder(value, path)

    def _visit_holder(self, holder: Any, path: str) -> None:
        count_before = len(self.variables)
        for attribute, item in list(vars(holder).items()):
            if not attribute.startswith(_INTERNAL_ATTRIBUTES):
                self._visit(item, _join(path, attribute))
        found = list(self.variables.values())[count_before:]

        # A tf.Module lists its variables by the alphabet, while a step's own list tends to follow the attributes.
        if isinstance(holder, tf.Module):
            self._trainable_lists.append(list(holder.trainable_variables))
        self._trainable_lists.append([variable for variable in found if variable.trainable])

    def _visit_layer(self, layer: Any, path: str) -> None:
        self.layers[path] = layer
        is_model = isinstance(layer, tf.keras.Model) or not path
        if is_model and layer.built:
            self._trainable_lists.append(list(layer.trainable_variables))

        for variable in layer_names.own_weights(layer):
            self._add_weight(variable, layer, path)
        for name, sublayer in layer_names.named_sublayers(layer):
            self._visit(sublayer, _join(path, name))
        self._visit_untracked_attributes(layer, path)

    def _visit_untracked_attributes(self, layer: Any, path: str) -> None:
        """Find what a layer omits: Keras 3 tracks no plain tf.Variable or tf.Module, and no version the optimizer."""
        for attribute, item in list(vars(layer).items()):
            is_public = not attribute.startswith("_")
            if is_variable(item):
                # Keras keeps its own counters in private attributes, but a private trainable float is a weight.
                if is_public or (item.trainable and unwrap(item).dtype.is_floating):
                    self._add_weight(item, layer, path)
            elif is_public:
                self._visit(item, _join(path, attribute))

    def _add_weight(self, variable: Any, layer: Any, layer_path: str) -> None:
        self._add(variable, _join(layer_path, layer_names.weight_name(layer, variable)))
