"""Freeze the data that a step reads, and give it back in the shape in which the script had it."""

from __future__ import annotations

import collections
import itertools
import re
import types
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Callable

import numpy as np
import tensorflow as tf

from ...recording import arrays
from ...server.job import Job
from ...shared.scheme import Array

# A container with more items than this is a data set in plain Python, which is too slow to search.
MOST_ITEMS = 2000
# A numpy array with more bytes than this is a whole data set, of which the step picks its batch.
_MOST_BYTES = 256 << 20

_Leaf = Callable[[Any, str], Any]


def map_leaves(value: Any, path: str, change: _Leaf) -> Any:
    """Copy plain containers, with `change(leaf, path)` for each leaf. Unlike tf.nest, this enters nothing else."""
    is_dict = type(value) in (dict, collections.OrderedDict)
    is_named_tuple = isinstance(value, tuple) and hasattr(value, "_fields")
    is_container = is_dict or is_named_tuple or type(value) in (list, tuple)
    if not is_container or len(value) > MOST_ITEMS:
        return change(value, path)

    if is_dict:
        return type(value)((key, map_leaves(item, f"{path}_{key}", change)) for key, item in value.items())
    items = [map_leaves(item, f"{path}_{index}", change) for index, item in enumerate(value)]
    if is_named_tuple:
        return type(value)(*items)
    return type(value)(items)


def leaves(value: Any, path: str = "") -> list[tuple[str, Any]]:
    found: list[tuple[str, Any]] = []
    map_leaves(value, path, lambda leaf, leaf_path: found.append((leaf_path, leaf)))
    return found


def _is_numeric_array(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "biufc"


def _is_tensor(value: Any) -> bool:
    if isinstance(value, (tf.RaggedTensor, tf.SparseTensor)):
        return True
    return isinstance(value, tf.Tensor) and value.dtype.is_numpy_compatible


def _is_stream(value: Any) -> bool:
    is_numpy_iterator = type(value).__name__.endswith("NumpyIterator")
    return is_numpy_iterator or isinstance(value, (tf.data.Dataset, tf.data.Iterator, types.GeneratorType))


def holds_data(value: Any) -> bool:
    return any(_is_tensor(leaf) or _is_numeric_array(leaf) or _is_stream(leaf) for _, leaf in leaves(value))


def with_tensors(value: Any) -> Any:
    """Convert numpy's arrays and pandas's tables, as a tf.function does with its arguments."""

    def convert(leaf: Any, _: str) -> Any:
        if type(leaf).__module__.partition(".")[0] in ("numpy", "pandas") and hasattr(leaf, "__array__"):
            return tf.convert_to_tensor(np.asarray(leaf))
        return leaf

    if not holds_data(value) and type(value) in (list, dict):  # the step may fill it, so it must stay the same object
        return value
    return map_leaves(value, "", convert)


def outputs_in(returned: Any) -> Any:
    """Keep the tensors and numbers of what a step returned. An optimizer's own result differs by version."""

    def keep(leaf: Any, _: str) -> Any:
        if _is_tensor(leaf) or isinstance(leaf, (tf.IndexedSlices, int, float)):
            return leaf
        return {}

    return map_leaves(returned, "", keep)


class _SameBatch:
    """Stands for an iterator. Each `next` gives the frozen batch, and a loop over it has one round."""

    def __init__(self, batch: Any) -> None:
        self._batch = batch

    def __next__(self) -> Any:
        return self._batch

    def __iter__(self) -> Iterator[Any]:
        return iter([self._batch])

    get_next = __next__
    next = __next__


@dataclass(frozen=True)
class _Stream:
    """A dataset or an iterator, with the batch that it would have given next."""

    batch: Any
    is_dataset: bool


def _with_first_batch(leaf: Any, _: str) -> Any:
    if _is_stream(leaf):
        for batch in itertools.islice(leaf, 1):
            return _Stream(batch, isinstance(leaf, tf.data.Dataset))
    return leaf


@dataclass(frozen=True)
class Place:
    """A global, an attribute or a closure's variable that the step reads or writes."""

    name: str
    value: Any
    write: Callable[[Any], None]


class FrozenData:
    """The data of `given` and of `places`, with the fixture's values where there is a fixture.

    Only the tensors among `given` are nudged. An array stays numpy's, since it indexes and promotes in its own way,
    and so a trace takes it as a constant. Scalars in `places` are settings, and each version keeps its own.
    """

    def __init__(self, job: Job, given: Mapping[str, Any], places: Sequence[Place]) -> None:
        self.inputs: dict[str, Array] = {}  # this process's own values
        self._job = job
        self._fixture = job.request.fixture
        self._input_names: dict[str, str] = {}  # by path
        self._constants: dict[str, Array] = {}  # by the input's name
        self._has_noted_other_data = False

        self._given = {name: map_leaves(value, name, _with_first_batch) for name, value in given.items()}
        self._places = [(place, map_leaves(place.value, place.name, _with_first_batch)) for place in places]
        for name, value in self._given.items():
            self._rebuild(value, name, self._take)
        for place, value in self._places:
            self._rebuild(value, f"_{place.name}", self._take_unless_scalar)

    def _rebuild(self, value: Any, path: str, change: _Leaf) -> Any:
        """Make a value anew, with `change` applied to each dense tensor and each array in it."""

        def rebuild(leaf: Any, at: str) -> Any:
            if isinstance(leaf, _Stream):
                batch = self._rebuild(leaf.batch, at, change)
                return tf.data.Dataset.from_tensors(batch) if leaf.is_dataset else _SameBatch(batch)
            if isinstance(leaf, tf.RaggedTensor):
                values = rebuild(leaf.values, f"{at}_values")
                return tf.RaggedTensor.from_row_splits(values, change(leaf.row_splits, f"{at}_rows"), validate=False)
            if isinstance(leaf, tf.SparseTensor):
                return self._rebuild_sparse(leaf, at, change)
            if _is_tensor(leaf) or _is_numeric_array(leaf):
                return change(leaf, at)
            return leaf

        if not holds_data(value) and not any(isinstance(leaf, _Stream) for _, leaf in leaves(value)):
            return value
        return map_leaves(value, path, rebuild)

    def _rebuild_sparse(self, own: Any, path: str, change: _Leaf) -> Any:
        shape = change(own.dense_shape.numpy(), f"{path}_shape")  # as a constant, since layers need to know it
        return tf.SparseTensor(change(own.indices, f"{path}_indices"), change(own.values, f"{path}_values"), shape)

    def _new_input_name(self, path: str) -> str:
        """A tf.function needs names that are identifiers, and that differ in more than their case."""
        name = re.sub(r"\W", "_", path, flags=re.ASCII).strip("_") or "input"
        taken = {other.lower() for other in self.inputs}
        while name.lower() in taken:
            name += "_"
        return name

    def _take(self, own: Any, path: str) -> Any:
        if isinstance(own, np.ndarray) and own.nbytes > _MOST_BYTES:
            self._job.note(f"{path.strip('_')} is too large to freeze, so each cell used its own")
            return own

        name = self._new_input_name(path)
        self.inputs[name] = arrays.as_array(own)
        if self._fixture is None or name in self._fixture.inputs:
            self._input_names[path] = name
            self._compare_with_frozen(name)
        else:
            self._job.note(f"the step reads {name}, which it did not where it was frozen")
        return own

    def _compare_with_frozen(self, name: str) -> None:
        """Say if the input pipeline gave other data here. Keras's own part of it makes weights of `class_weight`."""
        own = self.inputs[name]
        if self._fixture is None or own.dtype.kind not in "biuf":
            return
        frozen = arrays.load(self._job, self._fixture.inputs[name])
        if frozen.dtype.kind not in "biuf":
            return

        is_alike = own.size == frozen.size and np.allclose(own.ravel(), frozen.ravel(), 1e-3, 1e-5, equal_nan=True)
        if not is_alike and not self._has_noted_other_data:
            self._has_noted_other_data = True
            self._job.note(f"the step's input {name} came out differently here, and was replaced by the frozen one")

    def _take_unless_scalar(self, own: Any, path: str) -> Any:
        if len(own.shape) == 0:
            return own
        return self._take(own, path)

    def _constant(self, own: Any, path: str) -> Any:
        """The frozen value, never nudged. An array is a copy, since the step may change it in place."""
        name = self._input_names.get(path)
        if name is None:
            return own
        if self._fixture is None:
            self._constants[name] = self.inputs[name]
        elif name not in self._constants:
            self._constants[name] = arrays.load(self._job, self._fixture.inputs[name])

        if isinstance(own, np.ndarray):
            return self._constants[name].astype(own.dtype)
        with tf.init_scope():
            return _like(tf.constant(self._constants[name]), own)

    def restore_places(self) -> None:
        for place, value in self._places:
            place.write(self._rebuild(value, f"_{place.name}", self._constant))

    def given_from(self, tensors: Mapping[str, Any]) -> dict[str, Any]:
        """Make the step's arguments of the inputs of one run."""

        def fill(own: Any, path: str) -> Any:
            name = self._input_names.get(path, "")
            if isinstance(own, np.ndarray) or name not in tensors:
                return self._constant(own, path)
            return _like(tensors[name], own)

        return {name: self._rebuild(value, name, fill) for name, value in self._given.items()}


def _like(frozen: Any, own: Any) -> Any:
    """Keras's versions hand the same data to a step in different dtypes, and with or without a last axis of 1."""
    if frozen.shape.rank == own.shape.rank + 1 and frozen.shape[-1] == 1:
        frozen = tf.squeeze(frozen, -1)
    elif frozen.shape.rank == own.shape.rank - 1 and own.shape[-1] == 1:
        frozen = tf.expand_dims(frozen, -1)

    is_widened_on_purpose = frozen.dtype == tf.float64 and tf.keras.backend.floatx() == "float64"
    if frozen.dtype == own.dtype or is_widened_on_purpose:
        return frozen
    return tf.cast(frozen, own.dtype)
