"""Write a program as the Python function `f`. The search runs this very code, so minimal.py has what was tested."""

import collections
from typing import NamedTuple

from tfmatrix.diagnose.shrinking.patterns import numbers_as_code
from tfmatrix.diagnose.shrinking.program import Argument, Node, Program
from tfmatrix.diagnose.shrinking.spellings import OPERATORS, SPELLINGS
from tfmatrix.diagnose.shrinking.values import Value

MOST_LISTED = 16  # numbers of a value, if a pattern or one number can stand for more

_SHORT_NAMES = ("x", "y", "z")
_LONGEST_INLINED = 48  # characters of an expression that gets no line of its own
_DTYPES_OF_LITERALS = ("float32", "int32", "bool")  # those that TensorFlow gives to Python's numbers


class _Expression(NamedTuple):
    text: str
    has_operator: bool = False


def input_names(program: Program) -> dict[int, str]:
    tensors = list(program.inputs)
    if len(tensors) <= len(_SHORT_NAMES):
        return dict(zip(tensors, _SHORT_NAMES, strict=False))
    return {tensor: f"x{number}" for number, tensor in enumerate(tensors, start=1)}


def tensor_code(value: Value) -> str:
    """Write an expression that makes the value."""
    dtype = f"tf.{value.dtype}"
    if value.size == 0:
        return f"tf.zeros({value.shape}, {dtype})"

    is_long = value.size > MOST_LISTED
    if is_long and value.is_uniform:
        return f"tf.constant({numbers_as_code(value.array.flat[0])}, {dtype}, {value.shape})"
    if is_long and value.pattern:
        return f"tf.cast({value.pattern.code(value.shape)}, {dtype})"
    if value.dtype in _DTYPES_OF_LITERALS:
        return f"tf.constant({numbers_as_code(value.array)})"
    return f"tf.constant({numbers_as_code(value.array)}, {dtype})"


def function_lines(program: Program) -> list[str]:
    return _Writer(program).lines()


class _Writer:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._expressions = {tensor: _Expression(name) for tensor, name in input_names(program).items()}
        self._uses = collections.Counter(tensor for node in program.nodes for tensor in node.inputs)
        self._uses.update(program.outputs)
        self._body: list[str] = []

    def lines(self) -> list[str]:
        for node in self._program.nodes:
            self._add(node)
        self._body.append(f"return {', '.join(self._text(tensor) for tensor in self._program.outputs)}")

        parameters = ", ".join(input_names(self._program).values())
        return [f"def f({parameters}):", *(f"    {line}" for line in self._body)]

    def _add(self, node: Node) -> None:
        expression = self._with_operator(node) or _Expression(self._call(node))
        first = node.outputs[0]
        is_short_or_last = len(expression.text) <= _LONGEST_INLINED or (first,) == self._program.outputs
        if not node.returns_several and self._uses[first] == 1 and is_short_or_last:
            self._expressions[first] = expression
            return

        name = f"t{len(self._body) + 1}"
        self._body.append(f"{name} = {expression.text}")
        for index, tensor in enumerate(node.outputs):
            self._expressions[tensor] = _Expression(f"{name}[{index}]" if node.returns_several else name)

    def _constant(self, tensor: int) -> Value | None:
        value = self._program.given.get(tensor)
        return value if value and value.is_constant else None

    def _text(self, tensor: int) -> str:
        constant = self._constant(tensor)
        if constant is None:
            return self._expressions[tensor].text
        if constant.dtype in _DTYPES_OF_LITERALS and 0 < constant.size <= MOST_LISTED:
            return numbers_as_code(constant.array)
        return tensor_code(constant)

    def _with_operator(self, node: Node) -> _Expression | None:
        """Between two constants, Python itself would do the sum."""
        if node.op not in OPERATORS or all(map(self._constant, node.inputs)):
            return None
        left, right = map(self._operand, node.inputs)
        return _Expression(f"{left} {OPERATORS[node.op]} {right}", has_operator=True)

    def _operand(self, tensor: int) -> str:
        constant = self._constant(tensor)
        if constant and not constant.shape:
            return numbers_as_code(constant.array)
        if constant:
            return tensor_code(constant)
        text, has_operator = self._expressions[tensor]
        return f"({text})" if has_operator else text

    def _argument(self, argument: Argument) -> str:
        texts = ", ".join(map(self._text, argument.tensors))
        return f"[{texts}]" if argument.is_list else texts

    def _call(self, node: Node) -> str:
        named = [(argument.name, self._argument(argument)) for argument in node.arguments] + list(node.attributes)
        spelling = SPELLINGS.get(node.op)
        if spelling is None or any(name not in spelling.keywords for name, _ in node.attributes):
            return f"tf.raw_ops.{node.op}({', '.join(f'{name}={text}' for name, text in named)})"

        parts = []
        for name, text in named:
            parts.append(f"{spelling.keywords[name]}={text}" if name in spelling.keywords else text)
        return f"{spelling.function}({', '.join(parts)})"
