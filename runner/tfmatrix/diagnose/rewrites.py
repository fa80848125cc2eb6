"""Which ops? What some passes rewrote, from the optimised graphs with and without them."""

import collections
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from tfmatrix.diagnose import passes
from tfmatrix.diagnose.bench import Answer, Bench, Setup
from tfmatrix.report.sentences import counted

Graph = Mapping[str, Mapping[str, Any]]  # by a node's name: its op, the ops fused into it, and its inputs

_PLUMBING = {"Const", "HostConst", "Identity", "IdentityN", "NoOp", "ReadVariableOp", "StopGradient", "Placeholder"}
_PLUMBING |= {"_Arg", "_Retval", "_DeviceArg", "_DeviceRetval", "_Send", "_Recv"}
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


def _labels(graph: Graph) -> dict[str, str]:
    return {name: _label(node) for name, node in graph.items() if node["op"] not in _PLUMBING}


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


def _in_order(names: set[str], graph: Graph, labels: Mapping[str, str]) -> tuple[str, ...]:
    """Their ops, each after those that it reads."""
    left, ops = names & labels.keys(), list[str]()
    while left:
        ready = {name for name in left if left.isdisjoint(graph[name]["inputs"])} or left  # a loop has no first
        ops += sorted(labels[name] for name in ready)
        left = left - ready
    return tuple(ops)


def rewrites(plain: Graph, optimised: Graph) -> list[tuple[Rewrite, int]]:
    """Each kind of rewrite with its count, the commonest first."""
    old, new = _labels(plain), _labels(optimised)
    changed = {name for name in old | new if old.get(name) != new.get(name)}

    def sources(graph: Graph, labels: Mapping[str, str], name: str) -> list[str]:
        return [source for source in graph[name]["inputs"] if source in labels]

    # A replacement often has a name of its own, and only its reader ties it to what it replaced.
    rewired = {name for name in old.keys() - changed if sources(plain, old, name) != sources(optimised, new, name)}
    found: collections.Counter[Rewrite] = collections.Counter()
    for group in _groups(changed | rewired, plain, optimised):
        own = group - rewired or group
        before, after = _in_order(own, plain, old), _in_order(own, optimised, new)
        if own <= rewired or before != after:
            found[Rewrite(before, after, () if after else _in_order(group - own, plain, old))] += 1
    return found.most_common()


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


def find(bench: Bench, setup: Setup, names: Sequence[str]) -> Answer:
    with bench.lab.progress.doing("reading the optimised graphs"):
        arms = bench.run_all([passes.without(names, setup), setup], "graphs")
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
