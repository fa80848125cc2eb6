"""Run a traced function op by op, with its calls, branches and loops laid out in one line."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, Callable

import tensorflow as tf
from tensorflow.python.eager import context
from tensorflow.python.framework import op_def_registry

_CALLS = ("PartitionedCall", "StatefulPartitionedCall")
_BRANCHES = ("If", "StatelessIf")
_SWITCHES = ("Case", "StatelessCase")
_LOOPS = ("While", "StatelessWhile")
_PASSING_ON = ("Identity", "IdentityN", "StopGradient", "PreventGradient", "Snapshot", "EnsureShape")


@dataclasses.dataclass(eq=False)
class Value:
    """A tensor on its way from one op to the next."""

    tensor: Any
    is_constant: bool = False


@dataclasses.dataclass
class Op:
    definition: Any  # TensorFlow's OpDef
    attributes: dict[str, Any]  # an AttrValue for each of the definition's attributes
    inputs: list[Value]

    def count_of(self, argument: Any) -> int:
        """Say how many tensors an input or output of the definition has."""
        if argument.number_attr:
            return self.attributes[argument.number_attr].i
        if argument.type_list_attr:
            return len(self.attributes[argument.type_list_attr].list.type)
        return 1

    @property
    def output_count(self) -> int:
        return sum(self.count_of(argument) for argument in self.definition.output_arg)


def plain(attribute: Any) -> Any:
    """Turn an AttrValue into a number, bytes, a dtype, a shape, a function's name, or a list of those."""
    kind = attribute.WhichOneof("value")
    if kind != "list":
        return _plain_item(kind, getattr(attribute, kind))

    items = []
    for field, values in attribute.list.ListFields():
        items += [_plain_item(field.name, value) for value in values]
    return items


def _plain_item(kind: str, value: Any) -> Any:
    if kind == "type":
        return tf.as_dtype(value)
    if kind == "shape":
        return None if value.unknown_rank else tf.TensorShape(value).as_list()
    if kind == "func":
        return value.name
    return value


def _in_running_order(nodes: Sequence[Any]) -> Iterator[Any]:
    """Nodes are stored as they were made, but taking a loop's gradient gives the loop inputs that were made later."""
    waiting = {node.name: node for node in nodes}
    stack = list(reversed(nodes))
    while stack:
        node = stack.pop()
        if node.name not in waiting:
            continue
        sources = [reference.lstrip("^").partition(":")[0] for reference in node.input]
        needed = [waiting[name] for name in sources if name in waiting]
        if needed:
            stack += [node, *needed]
        else:
            del waiting[node.name]
            yield node


def _holds(condition: Value) -> bool:
    values = condition.tensor.numpy()
    return bool(values.size if values.ndim else values)


class Interpreter:
    """`run_op` runs each op that computes something, and returns its outputs."""

    def __init__(self, run_op: Callable[[Op], list[Value]]) -> None:
        self._run_op = run_op
        self.has_met_xla = False  # whether some function asked to be compiled

    def call(self, function: str, arguments: Sequence[Value]) -> list[Value]:
        definition = context.context().get_function_def(function)
        if "_XlaMustCompile" in definition.attr and definition.attr["_XlaMustCompile"].b:
            self.has_met_xla = True

        values = {argument.name: value for argument, value in zip(definition.signature.input_arg, arguments)}
        for node in _in_running_order(definition.node_def):
            inputs = [values[reference] for reference in node.input if not reference.startswith("^")]
            op = self._op_of(node, inputs)
            outputs = iter(self._outputs_of(node.op, op))
            for argument in op.definition.output_arg:
                for index in range(op.count_of(argument)):
                    values[f"{node.name}:{argument.name}:{index}"] = next(outputs)

        return [values[definition.ret[argument.name]] for argument in definition.signature.output_arg]

    @staticmethod
    def _op_of(node: Any, inputs: list[Value]) -> Op:
        definition = op_def_registry.get(node.op) or context.context().get_function_def(node.op).signature
        attributes = {}
        for attribute in definition.attr:
            is_given = attribute.name in node.attr
            attributes[attribute.name] = node.attr[attribute.name] if is_given else attribute.default_value
        return Op(definition, attributes, inputs)

    def _outputs_of(self, kind: str, op: Op) -> list[Value]:
        if kind == "Const":
            stored = op.attributes["value"].tensor
            return [Value(tf.constant(tf.make_ndarray(stored), stored.dtype), is_constant=True)]
        if kind == "NoOp" or kind in _PASSING_ON:
            return op.inputs
        if kind in _CALLS:
            return self.call(plain(op.attributes["f"]), op.inputs)
        if kind in _BRANCHES:
            branch = "then_branch" if _holds(op.inputs[0]) else "else_branch"
            return self.call(plain(op.attributes[branch]), op.inputs[1:])
        if kind in _SWITCHES:
            branches = plain(op.attributes["branches"])
            index = int(op.inputs[0].tensor)
            return self.call(branches[index if 0 <= index < len(branches) else -1], op.inputs[1:])
        if kind in _LOOPS:
            return self._loop(op)
        if op_def_registry.get(kind) is None:
            return self.call(kind, op.inputs)
        return self._run_op(op)

    def _loop(self, op: Op) -> list[Value]:
        values = op.inputs
        while _holds(self.call(plain(op.attributes["cond"]), values)[0]):
            values = self.call(plain(op.attributes["body"]), values)
        return values
