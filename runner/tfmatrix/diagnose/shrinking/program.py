"""A graph as a list of ops in the order in which they ran. Each tensor has a number."""

import dataclasses
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from tfmatrix.diagnose.shrinking.values import Value
from tfmatrix.store.content import ContentStore
from tfmatrix.store.documents import StoredArray

# Their results are known when a graph is traced.
_SHAPE_OPS = ("Shape", "ShapeN", "Size", "Rank")
# A larger constant is not written into the code, but handed in as an argument.
_MOST_IN_A_CONSTANT = 64


class Argument(NamedTuple):
    name: str
    tensors: tuple[int, ...]
    is_list: bool


@dataclass(frozen=True)
class Node:
    op: str
    arguments: tuple[Argument, ...]
    attributes: tuple[tuple[str, str], ...]  # each name with its value as Python code
    outputs: tuple[int, ...]
    returns_several: bool  # whether Python gets a sequence from it, even of one

    @property
    def inputs(self) -> list[int]:
        return [tensor for argument in self.arguments for tensor in argument.tensors]

    def reading(self, new: int, in_place_of: int) -> "Node":
        arguments = []
        for argument in self.arguments:
            tensors = tuple(new if tensor == in_place_of else tensor for tensor in argument.tensors)
            arguments.append(argument._replace(tensors=tensors))
        return dataclasses.replace(self, arguments=tuple(arguments))


def as_given(value: Value, is_constant: bool) -> Value:
    can_be_written = is_constant and (value.size <= _MOST_IN_A_CONSTANT or value.is_uniform)
    return dataclasses.replace(value, is_constant=can_be_written)


@dataclass(frozen=True)
class Program:
    nodes: tuple[Node, ...]
    given: Mapping[int, Value]  # the tensors that no node makes
    outputs: tuple[int, ...]

    @classmethod
    def of(cls, nodes: Iterable[Node], given: Mapping[int, Value], outputs: Iterable[int]) -> "Program":
        """Make a program of just the nodes and values that the outputs need."""
        outputs = tuple(sorted({tensor for tensor in outputs if tensor not in given}))
        needed = set(outputs)
        kept = []
        for node in reversed(list(nodes)):
            if any(tensor in needed and tensor not in given for tensor in node.outputs):
                kept.append(node)
                needed.update(node.inputs)
        return cls(tuple(reversed(kept)), {tensor: given[tensor] for tensor in sorted(needed & given.keys())}, outputs)

    @classmethod
    def from_trace(cls, trace: Mapping[str, Any], store: ContentStore) -> "Program":
        """Read what `worker/tasks/trace.py` wrote down."""
        nodes = []
        for node in trace["nodes"]:
            arguments = tuple(Argument(name, tuple(tensors), is_list) for name, tensors, is_list in node["arguments"])
            attributes = tuple((name, code) for name, code in node["attributes"])
            nodes.append(Node(node["op"], arguments, attributes, tuple(node["outputs"]), node["returns_several"]))

        given = {}
        for entry in trace["given"]:
            given[entry["number"]] = as_given(Value(StoredArray(**entry["stored"]), store), entry["is_constant"])
        return cls.of(nodes, given, trace["outputs"])

    @property
    def inputs(self) -> dict[int, Value]:
        return {tensor: value for tensor, value in self.given.items() if not value.is_constant}

    @property
    def op_types(self) -> list[str]:
        return list(dict.fromkeys(node.op for node in self.nodes))

    @property
    def value_count(self) -> int:
        return sum(value.size for value in self.inputs.values())

    def returning(self, outputs: Iterable[int]) -> "Program":
        return Program.of(self.nodes, self.given, outputs)

    def with_values(self, values: Mapping[int, Value]) -> "Program":
        """Give some tensors a value. The nodes that only served to make them go."""
        return Program.of(self.nodes, {**self.given, **values}, self.outputs)

    def ending_after(self, count: int) -> "Program":
        """Keep the first nodes, and return all that the others read from them."""
        made = {tensor for node in self.nodes[:count] for tensor in node.outputs}
        read_later = {tensor for node in self.nodes[count:] for tensor in node.inputs}
        return self.returning(made & read_later.union(self.outputs))

    def skipping(self, node: Node, passed_on: int) -> "Program":
        """Have one of a node's inputs stand for its output."""
        (output,) = node.outputs
        nodes = [other.reading(passed_on, in_place_of=output) for other in self.nodes]
        return Program.of(nodes, self.given, [passed_on if tensor == output else tensor for tensor in self.outputs])

    def nearest_to_outputs_first(self) -> list[Node]:
        makers = {tensor: node for node in self.nodes for tensor in node.outputs}
        found = {makers[tensor].outputs: makers[tensor] for tensor in self.outputs}
        queue = list(found.values())
        for node in queue:  # it grows as the loop goes
            for tensor in node.inputs:
                if tensor not in self.given and makers[tensor].outputs not in found:
                    found[makers[tensor].outputs] = makers[tensor]
                    queue.append(makers[tensor])
        return queue

    def read_from_outside(self, nodes: Collection[Node]) -> set[int]:
        """Find the tensors that these nodes read, and that other nodes make."""
        made = {tensor for node in nodes for tensor in node.outputs}
        return {tensor for node in nodes for tensor in node.inputs} - made - self.given.keys()

    def constants(self) -> set[int]:
        """Find the tensors that depend on no input's numbers."""
        found = {tensor for tensor, value in self.given.items() if value.is_constant}
        for node in self.nodes:
            if node.op in _SHAPE_OPS or found.issuperset(node.inputs):
                found.update(node.outputs)
        return found
