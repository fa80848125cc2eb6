"""Find the values in what a script prints, at full precision, and remember those behind the texts that it makes."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import datetime
import enum
import re
import sys
import types
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from tensorflow.python.framework import ops

from ...recording import arrays
from ...tf.wrappers import is_variable, unwrap
from .. import hooks
from .graphs import Graphs

_MOST_ORIGINS = 20_000
_MOST_STRINGS = 100_000
_DEEPEST = 8
_NARROW_FLOATS = ("float32", "complex64", "float16", "bfloat16")
_NARROWER = {"float64": np.float32, "complex128": np.complex64}
_DTYPE_NAME = re.compile(r"(b?float|u?int|complex)\d+|bool|string")
_DECIMAL_NUMBER = re.compile(r"(?<![\w.])\d+\.\d+(?![\d.])")  # unlike a version
_LIBRARIES = ("tensorflow", "keras", "tf_keras", __name__.partition(".")[0])
# The modules through which a tensor's own methods reach its values.
_TENSOR_MODULES = ("tensorflow.python.framework.ops", "tensorflow.python.ops.resource_variable_ops", hooks.__name__)


class Kind(enum.Enum):
    VALUE = enum.auto()  # an array, or None
    NUMBER = enum.auto()  # an array from Python's numbers or numpy's widest, as a timing would be
    WORD = enum.auto()  # a shape, a dtype, the class of an error, or one of the script's own strings
    UNKNOWN_TEXT = enum.auto()  # it has numbers, whose origin was lost


class Piece(NamedTuple):
    kind: Kind
    value: Any


def _is_read_by_script() -> bool:
    """Say whether a tensor's values go to the script, or to numpy for it, and not to TensorFlow or Keras."""
    frame: Any = sys._getframe(2)
    while frame.f_globals.get("__name__") in _TENSOR_MODULES:
        frame = frame.f_back
    return str(frame.f_globals.get("__name__")).partition(".")[0] not in _LIBRARIES


def _is_shape(value: Any) -> bool:
    """Keras 3 gives a tuple where Keras 2 gave a TensorShape."""
    if isinstance(value, tf.TensorShape):
        return True
    return type(value) is tuple and all(size is None or type(size) is int for size in value)


def _shape_in_words(shape: Any) -> str:
    if isinstance(shape, tf.TensorShape) and shape.rank is None:
        return "unknown"
    return str(tuple(shape))


def _holds_only_numbers(value: Any) -> bool:
    if isinstance(value, (list, tuple)):
        return bool(value) and all(map(_holds_only_numbers, value))
    return isinstance(value, (int, float, complex, np.number, np.bool_))


def _is_ragged(nested: Any) -> bool:
    rows = [row for row in nested if isinstance(row, (list, tuple))]
    if not rows:
        return False
    if len(rows) < len(nested) or any(map(_is_ragged, rows)):
        return True
    return len({np.shape(row) for row in rows}) > 1


def has_decimals(text: str) -> bool:
    return bool(_DECIMAL_NUMBER.search(text))


def _parts_of(value: Any) -> list[Any] | None:
    """Give None for what is no container. Mappings are sorted, since Keras 2 and 3 order their metrics differently."""
    if isinstance(value, types.SimpleNamespace):
        value = vars(value)
    if isinstance(value, Mapping):
        return [value[key] for key in sorted(value, key=str)]
    if isinstance(value, (list, tuple, collections.deque, type({}.values()), type({}.items()))):
        return list(value)
    if isinstance(value, (set, frozenset)):
        return sorted(value, key=str)
    if isinstance(value, tf.RaggedTensor):
        return [value.flat_values, *value.nested_row_splits]
    if isinstance(value, tf.SparseTensor):
        return [value.indices, value.values, value.dense_shape]
    if isinstance(value, tf.IndexedSlices):
        return [value.values, value.indices]
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return [getattr(value, field.name) for field in dataclasses.fields(value)]
    if type(value).__name__ == "DataFrame":
        return [column.to_numpy() for _, column in value.items()]
    if type(value).__name__ == "Series":
        return [value.to_numpy()]
    return None


class Values:
    def __init__(self, graphs: Graphs, literals: set[str]) -> None:
        self._graphs = graphs
        self._literals = literals
        self.begin()
        hooks.replace(ops._EagerTensorBase, "_numpy", self._read_tensor)

    def begin(self) -> None:
        # Python and numpy widen what they compute from a float32, but it keeps a float32's round-off.
        self.has_narrow_floats = False
        self._strings: set[bytes] = set()  # that came out of tensors
        self._wide_tensors: set[int] = set()  # the hashes of the 64-bit values that did
        # By the id of a text or of a rounded number: that object, so that its id is not reused, and what it shows.
        self._origins: collections.OrderedDict[int, tuple[Any, list[Piece]]] = collections.OrderedDict()

    # ---- Where values leave TensorFlow

    def _read_tensor(self, original: Any, tensor: Any) -> Any:
        if self._graphs.is_inside or not _is_read_by_script():
            return original(tensor)
        return original(self.leaving(tensor))

    def leaving(self, tensor: Any) -> Any:
        """Give an eager tensor as the arm's mode computes it."""
        tensor = self._graphs.in_this_mode(tensor)
        if tensor.dtype.name in _NARROW_FLOATS:
            self.has_narrow_floats = True
        elif tensor.dtype.name in _NARROWER:
            self._wide_tensors.add(hash(arrays.as_array(tensor).tobytes()))
        elif tensor.dtype == tf.string and len(self._strings) < _MOST_STRINGS:
            self._strings.update(arrays.as_array(tensor).reshape(-1).tolist())
        return tensor

    # ---- Texts and rounded numbers

    def remember(self, made: Any, pieces: list[Piece]) -> Any:
        """Python shares its small integers between all their uses, so those can have no origin."""
        if not isinstance(made, int):
            self._origins[id(made)] = (made, pieces)
            if len(self._origins) > _MOST_ORIGINS:
                self._origins.popitem(last=False)
        return made

    def behind(self, value: Any) -> list[Piece]:
        """List what is known to be behind a text. Its other words are of no interest."""
        _, pieces = self._origins.get(id(value), (None, []))
        return pieces

    # ---- Reading a printed object

    def pieces(self, value: Any, is_aside: bool = False) -> list[Piece]:
        """Of an aside, which describes the environment, only arrays count."""
        found = list(self._pieces(value, depth=0))
        if is_aside:
            return [piece for piece in found if piece.kind is Kind.VALUE and piece.value is not None]
        return found

    def _pieces(self, value: Any, depth: int) -> Iterator[Piece]:
        if id(value) in self._origins:
            yield from self.behind(value)
        elif value is None:
            yield Piece(Kind.VALUE, None)
        elif isinstance(value, (str, bytes)):
            yield from self._of_text(value)
        elif isinstance(value, ops.EagerTensor) or is_variable(value):
            yield from self._of_tensor(value)
        elif isinstance(value, (np.ndarray, np.generic)):
            yield from self._of_array(np.asarray(value), depth)
        elif isinstance(value, (tf.DType, np.dtype)):
            yield Piece(Kind.WORD, value.name)
        elif isinstance(value, BaseException):  # its message is reworded from release to release
            yield Piece(Kind.WORD, type(value).__name__)
        elif _is_shape(value):
            yield Piece(Kind.WORD, _shape_in_words(value))
        elif _holds_only_numbers(value) and not _is_ragged([value]):
            yield from self._of_numbers(value, depth)
        elif depth < _DEEPEST:
            yield from self._of_object(value, depth)

    def _of_object(self, value: Any, depth: int) -> Iterator[Piece]:
        if isinstance(value, (datetime.date, datetime.timedelta)):
            return
        parts = _parts_of(value)
        if parts is not None:
            for part in parts:
                yield from self._pieces(part, depth + 1)
            return

        text = str(value)  # if the script's own method makes it, the values behind it are known
        if id(text) in self._origins:
            yield from self.behind(text)
        elif has_decimals(text):
            yield Piece(Kind.UNKNOWN_TEXT, text)

    def _of_numbers(self, numbers: Any, depth: int) -> Iterator[Piece]:
        is_rounded = isinstance(numbers, (list, tuple)) and any(id(number) in self._origins for number in numbers)
        array = np.asarray(numbers)
        if is_rounded:
            for number in numbers:
                yield from self._pieces(number, depth + 1)
        elif array.dtype.kind == "O":  # an integer too large for numpy
            yield Piece(Kind.WORD, str(numbers))
        else:
            yield from self._of_array(array, depth)

    def _of_text(self, text: str | bytes) -> Iterator[Piece]:
        encoded = text.encode(errors="replace") if isinstance(text, str) else bytes(text)
        if encoded in self._strings:
            yield Piece(Kind.VALUE, arrays.as_array(encoded))
        elif isinstance(text, bytes):
            return
        elif text in self._literals or _DTYPE_NAME.fullmatch(text):
            yield Piece(Kind.WORD, str(text))
        elif has_decimals(text):
            yield Piece(Kind.UNKNOWN_TEXT, text)

    def _of_tensor(self, value: Any) -> Iterator[Piece]:
        if is_variable(value):
            value = tf.convert_to_tensor(unwrap(value))
        if isinstance(value, ops.EagerTensor) and value.dtype.is_numpy_compatible:
            yield Piece(Kind.VALUE, arrays.as_array(self.leaving(value)))

    def _of_array(self, array: Any, depth: int) -> Iterator[Piece]:
        if array.dtype.kind in "OSU":
            if depth < _DEEPEST:
                for item in array.reshape(-1).tolist():
                    yield from self._pieces(item, depth + 1)
        elif array.dtype.name in _NARROWER:
            yield Piece(Kind.NUMBER, self._as_precise_as_it_is(array))
        elif array.dtype.name in ("int64", "int32", "bool"):  # numpy 1 and 2 give sums with integers different widths
            yield Piece(Kind.NUMBER, array.astype(bool if array.dtype.kind == "b" else np.int64))
        elif array.dtype.kind not in "mM" and not array.dtype.names:
            self.has_narrow_floats = self.has_narrow_floats or array.dtype.name in _NARROW_FLOATS
            yield Piece(Kind.VALUE, arrays.as_array(array).copy())

    def _as_precise_as_it_is(self, array: Any) -> Any:
        if not self.has_narrow_floats or hash(array.tobytes()) in self._wide_tensors:
            return array.copy()
        with np.errstate(all="ignore"):
            return array.astype(_NARROWER[array.dtype.name])

    def notice_result(self, result: Any) -> None:
        """Take note of arrays that TensorFlow computed, and that left it out of sight."""
        for leaf in tf.nest.flatten(result):
            with contextlib.suppress(AttributeError):
                self.has_narrow_floats = self.has_narrow_floats or leaf.dtype.name in _NARROW_FLOATS
