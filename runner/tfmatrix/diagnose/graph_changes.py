"""Compare two graphs node by node, and group what differs into rewrites."""

import collections
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

# A graph as a worker reports it. By a node's name, it has its `op`, the ops `fused` into it, and its `inputs`.
ReportedGraph = Mapping[str, Mapping[str, Any]]

MOST_OPS = 6  # that a sentence can name

# Ops that compute nothing.
_PLUMBING = {"Const", "HostConst", "Identity", "IdentityN", "NoOp", "ReadVariableOp", "StopGradient", "Placeholder"}
_PLUMBING |= {"_Arg", "_Retval", "_DeviceArg", "_DeviceRetval", "_Send", "_Recv"}
# Ops that only move values about.
_MOVING = {"Reshape", "ExpandDims", "Squeeze", "Transpose", "Tile", "BroadcastTo", "Shape", "Pack"}
_COMMUTATIVE = {"Add", "AddV2", "Mul", "Maximum", "Minimum", "SquaredDifference", "Equal", "NotEqual", "LogicalAnd"}


@dataclass(frozen=True)
class Rewrite:
    before: tuple[str, ...]  # ops
    after: tuple[str, ...]
    feeds: tuple[str, ...] = ()  # for ops that are simply gone: those that read them


@dataclass(frozen=True)
class _Node:
    op: str
    inputs: list[str]


_Graph = dict[str, _Node]


def rewrites(plain: ReportedGraph, optimised: ReportedGraph) -> list[tuple[Rewrite, int]]:
    """List each kind of rewrite with its count. Those that compute something new come first, the commonest first."""
    old = _without_plumbing(plain)
    new = _without_plumbing(optimised)

    replaced = old.keys() ^ new.keys()
    rewired = set()  # a replacement often has a name of its own, and only its reader ties it to what it replaced
    for name in old.keys() & new.keys():
        if old[name].op != new[name].op:
            replaced.add(name)
        elif old[name].inputs != new[name].inputs:
            rewired.add(name)

    small = []
    large = []
    for group in _groups(replaced | rewired, [old, new]):
        rewrite = _rewrite_of(group, rewired, old, new)
        if len(rewrite.before) > MOST_OPS:
            large.append(rewrite)
        else:
            small.append(rewrite)

    counts = collections.Counter(small + _net_effects(large))
    return sorted(counts.items(), key=_rank)


def is_fused(op: str) -> bool:
    return "Fused" in op


def _label(node: Mapping[str, Any]) -> str:
    op: str = node["op"]
    if not is_fused(op):  # oneDNN swaps in its own kernels after Grappler, whichever passes ran
        op = op.removeprefix("_MklNative").removeprefix("_Mkl")
    if node["fused"]:
        return f"{op}[{'+'.join(node['fused'])}]"
    return op


def _without_plumbing(graph: ReportedGraph) -> _Graph:
    """Keep only the ops that compute, each reading straight from the others."""
    computing = {name: node for name, node in graph.items() if node["op"] not in _PLUMBING}

    bare = {}
    for name, node in computing.items():
        inputs = []
        for direct in node["inputs"]:
            source = _behind_plumbing(direct, graph)
            if source in computing:
                inputs.append(source)
        if node["op"] in _COMMUTATIVE:
            inputs.sort()
        bare[name] = _Node(_label(node), inputs)
    return bare


def _behind_plumbing(name: str, graph: ReportedGraph) -> str:
    while name in graph and graph[name]["op"] in _PLUMBING and graph[name]["inputs"]:
        name = graph[name]["inputs"][0]
    return name


def _groups(changed: set[str], graphs: Sequence[_Graph]) -> Iterator[set[str]]:
    """Group the changed nodes that touch each other in either graph. Each group is one rewrite."""
    neighbours = collections.defaultdict(set)
    for graph in graphs:
        for name in changed & graph.keys():
            for source in changed.intersection(graph[name].inputs):
                neighbours[name].add(source)
                neighbours[source].add(name)

    left = set(changed)
    while left:
        group = _connected_to(min(left), neighbours)
        left -= group
        yield group


def _connected_to(start: str, neighbours: Mapping[str, set[str]]) -> set[str]:
    group = {start}
    to_visit = [start]
    while to_visit:
        further = neighbours[to_visit.pop()] - group
        group |= further
        to_visit += further
    return group


def _rewrite_of(group: set[str], rewired: set[str], old: _Graph, new: _Graph) -> Rewrite:
    """Describe a group by its replaced nodes, or by its rewired ones if it has no others."""
    own = (group - rewired) or group
    before = _ops_in_order(own, old)
    after = _ops_in_order(own, new)
    if after:
        return Rewrite(before, after)
    return Rewrite(before, after, feeds=_ops_in_order(group - own, old))


def _ops_in_order(names: set[str], graph: _Graph) -> tuple[str, ...]:
    """List the ops of these nodes, each after those that it reads."""
    ops: list[str] = []
    left = names & graph.keys()
    while left:
        ready = {name for name in left if left.isdisjoint(graph[name].inputs)}
        if not ready:  # a loop has no first op
            ready = left
        ops += sorted(graph[name].op for name in ready)
        left = left - ready
    return tuple(ops)


def _net_effects(large: Sequence[Rewrite]) -> list[Rewrite]:
    """Sum up rewrites that run into each other, as along a residual path, by the ops that they remove and add."""
    totals: dict[tuple[frozenset[str], frozenset[str]], Rewrite] = {}
    for rewrite in large:
        net = _net_effect(rewrite)
        kinds_of_op = (frozenset(net.before), frozenset(net.after))
        so_far = totals.get(kinds_of_op, Rewrite(before=(), after=()))
        totals[kinds_of_op] = Rewrite(so_far.before + net.before, so_far.after + net.after)
    return list(totals.values())


def _net_effect(rewrite: Rewrite) -> Rewrite:
    old = collections.Counter(op for op in rewrite.before if op not in _MOVING)
    new = collections.Counter(op for op in rewrite.after if op not in _MOVING)
    if old == new:
        return rewrite
    return Rewrite(before=tuple((old - new).elements()), after=tuple((new - old).elements()))


def _rank(counted: tuple[Rewrite, int]) -> tuple[bool, bool, int]:
    rewrite, count = counted
    only_moves_values = _MOVING.issuperset(rewrite.before + rewrite.after)
    has_no_new_op = set(rewrite.after).issubset(rewrite.before)
    return only_moves_values, has_no_new_op, -count
