"""Which ops? What some passes rewrote, from the optimised graphs with and without them."""

import collections
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from tfmatrix.diagnose import passes
from tfmatrix.diagnose.experiments import Answer, ExperimentContext, Setup
from tfmatrix.report.sentences import counted
from tfmatrix.worker.shared.messages import ReadGraphs

Graph = Mapping[str, Mapping[str, Any]]  # by a node's name: its op, the ops fused into it, and its inputs

_PLUMBING = {"Const", "HostConst", "Identity", "IdentityN", "NoOp", "ReadVariableOp", "StopGradient", "Placeholder"}
_PLUMBING |= {"_Arg", "_Retval", "_DeviceArg", "_DeviceRetval", "_Send", "_Recv"}
_MOVING = {"Reshape", "ExpandDims", "Squeeze", "Transpose", "Tile", "BroadcastTo", "Shape", "Pack"}
_COMMUTATIVE = {"Add", "AddV2", "Mul", "Maximum", "Minimum", "SquaredDifference", "Equal", "NotEqual", "LogicalAnd"}
_SHOWN_REWRITES, _SHOWN_OPS = 3, 6


@dataclass(frozen=True)
class Rewrite:
    before: tuple[str, ...]
    after: tuple[str, ...]
    feeds: tuple[str, ...] = ()  # for ops that are simply gone: those that read them


def _label(node: Mapping[str, Any]) -> str:
    # oneDNN swaps in its own kernels after Grappler, whichever passes ran.
    op = node["op"] if "Fused" in node["op"] else node["op"].removeprefix("_MklNative").removeprefix("_Mkl")
    return f"{op}[{'+'.join(node['fused'])}]" if node["fused"] else op


def _without_plumbing(graph: Graph) -> Graph:
    """Only the ops that compute, each reading straight from the others."""

    def source(name: str) -> str:
        while name in graph and graph[name]["op"] in _PLUMBING and graph[name]["inputs"]:
            name = graph[name]["inputs"][0]
        return name

    def bare(node: Mapping[str, Any]) -> dict[str, Any]:
        inputs = [name for name in map(source, node["inputs"]) if name in own]
        return {"op": _label(node), "inputs": sorted(inputs) if node["op"] in _COMMUTATIVE else inputs}

    own = {name: node for name, node in graph.items() if node["op"] not in _PLUMBING}
    return {name: bare(node) for name, node in own.items()}


def _groups(changed: set[str], *graphs: Graph) -> Iterator[set[str]]:
    """Changed nodes that touch each other, in either graph, are one rewrite."""
    touches = collections.defaultdict(set)
    for graph in graphs:
        for name in changed & graph.keys():
            for source in changed.intersection(graph[name]["inputs"]):
                touches[name].add(source)
                touches[source].add(name)
    left = set(changed)
    while left:
        group, edge = set[str](), {min(left)}
        while edge:
            group |= edge
            edge = {other for name in edge for other in touches[name]} - group
        left -= group
        yield group


def _in_order(names: set[str], graph: Graph) -> tuple[str, ...]:
    """Their ops, each after those that it reads."""
    left, ops = names & graph.keys(), list[str]()
    while left:
        ready = {name for name in left if left.isdisjoint(graph[name]["inputs"])} or left  # a loop has no first
        ops += sorted(graph[name]["op"] for name in ready)
        left = left - ready
    return tuple(ops)


def _net(large: Sequence[Rewrite]) -> list[Rewrite]:
    """Rewrites that run into each other, as along a residual path, are told by what they add up to."""
    totals: dict[object, Rewrite] = {}
    for rewrite in large:
        old, new = (
            collections.Counter(op for op in ops if op not in _MOVING) for ops in (rewrite.before, rewrite.after)
        )
        gone, made = tuple((old - new).elements()), tuple((new - old).elements())
        if not (gone or made):
            gone, made = rewrite.before, rewrite.after
        so_far = totals.get(kinds := (frozenset(gone), frozenset(made)), Rewrite((), ()))
        totals[kinds] = Rewrite(so_far.before + gone, so_far.after + made)
    return list(totals.values())


def _can_change_values(rewrite: Rewrite) -> bool:
    return not _MOVING.issuperset(rewrite.before + rewrite.after)


def rewrites(plain: Graph, optimised: Graph) -> list[tuple[Rewrite, int]]:
    """Each kind of rewrite with its count: first those that compute something new, and among them the commonest."""
    old, new = _without_plumbing(plain), _without_plumbing(optimised)
    kept = {name for name in old.keys() & new.keys() if old[name]["op"] == new[name]["op"]}
    # A replacement often has a name of its own, and only its reader ties it to what it replaced.
    rewired = {name for name in kept if old[name]["inputs"] != new[name]["inputs"]}
    small, large = list[Rewrite](), list[Rewrite]()
    for group in _groups((old.keys() | new.keys()) - kept | rewired, old, new):
        own = group - rewired or group
        before, after = _in_order(own, old), _in_order(own, new)
        feeds = () if after else _in_order(group - own, old)
        (large if len(before) > _SHOWN_OPS else small).append(Rewrite(before, after, feeds))

    def rank(item: tuple[Rewrite, int]) -> tuple[bool, bool, int]:
        rewrite, count = item
        return not _can_change_values(rewrite), set(rewrite.after) <= set(rewrite.before), -count

    return sorted(collections.Counter(small + _net(large)).items(), key=rank)


def _ops(ops: Sequence[str]) -> str:
    counts = [op if count == 1 else f"{count} {op}" for op, count in collections.Counter(ops).items()]
    if len(counts) > _SHOWN_OPS:
        counts[_SHOWN_OPS - 1 :] = [f"{len(counts) - _SHOWN_OPS + 1} other kinds of op"]
    return " and ".join(filter(None, [", ".join(counts[:-1]), counts[-1]]))


def in_words(rewrite: Rewrite, count: int) -> str:
    before, after = rewrite.before, rewrite.after
    if not before:
        text = f"{_ops(after)} {'were' if after[1:] else 'was'} added"
    elif not after:
        text = f"{_ops(before)} {'were' if before[1:] else 'was'} removed"
        text += f" before {_ops(rewrite.feeds)}" if rewrite.feeds else ""
    elif sorted(before) == sorted(after):
        text = f"the operands of {_ops(before)} were rearranged"
    else:
        fused = "one fused op, " if len(after) == 1 and "Fused" in after[0] and before[1:] else ""
        text = f"{_ops(before)} became {fused}{_ops(after)}"
    return text + (f" ({count} times)" if count > 1 else "")


def find(context: ExperimentContext, setup: Setup, names: Sequence[str]) -> Answer:
    with context.executor.progress.doing("reading the optimised graphs"):
        arms = context.run_all([passes.without(names, setup), setup], ReadGraphs())
    plain, optimised = (arm.evidence.extra.get("nodes") for arm in arms)
    if not plain or not optimised:
        return Answer("The optimised graphs could not be read, so the rewritten ops are not known.")
    found = rewrites(plain, optimised)
    data = {"rewrites": [{**asdict(rewrite), "count": count} for rewrite, count in found]}
    if not found:
        return Answer("The two optimised graphs have the same ops, outside the bodies of loops and branches.", data)
    shown = [in_words(*each) for each in found[:_SHOWN_REWRITES]]
    rest = [f"and {counted(len(found) - len(shown), 'other kind')} of rewrite"] if found[len(shown) :] else []
    return Answer(f"With {'them' if names[1:] else 'it'} on, {'; '.join(shown + rest)}.", data)
