"""Say which ops some passes rewrote, from the optimised graphs with and without them."""

import collections
from collections.abc import Sequence

from tfmatrix.diagnose import graph_changes, passes
from tfmatrix.diagnose.context import Setup
from tfmatrix.diagnose.experiments import Answer, Question
from tfmatrix.diagnose.graph_changes import MOST_OPS, Rewrite
from tfmatrix.report.phrases import both, counted
from tfmatrix.worker.shared.messages import ReadGraphs

_MOST_REWRITES = 3  # that the paragraph names


def applies(question: Question) -> bool:
    return bool(question.so_far.data.get("passes"))


def find(question: Question) -> Answer:
    names = question.so_far.data["passes"]
    suspect = _suspect(question)
    with question.context.executor.progress.doing("reading the optimised graphs"):
        without_passes, with_passes = question.context.run_all([passes.without(names, suspect), suspect], ReadGraphs())

    plain = without_passes.evidence.extra.get("nodes")
    optimised = with_passes.evidence.extra.get("nodes")
    if not plain or not optimised:
        return Answer("The optimised graphs could not be read, so the rewritten ops are not known.")

    found = graph_changes.rewrites(plain, optimised)
    entries = []
    for rewrite, count in found:
        entries.append({"before": rewrite.before, "after": rewrite.after, "feeds": rewrite.feeds, "count": count})
    return Answer(_sentence(found, names), {"rewrites": entries})


def _suspect(question: Question) -> Setup:
    """Pick the side whose graph to read: one that has passes, and the wrong one if both have."""
    sides = question.sides
    if not sides.ours.has_passes:
        return sides.theirs
    if question.blames_theirs and sides.theirs.has_passes:
        return sides.theirs
    return sides.ours


def _sentence(found: Sequence[tuple[Rewrite, int]], pass_names: Sequence[str]) -> str:
    if not found:
        return "The two optimised graphs have the same ops, outside the bodies of loops and branches."

    parts = [in_words(rewrite, count) for rewrite, count in found[:_MOST_REWRITES]]
    if len(found) > _MOST_REWRITES:
        parts.append(f"and {counted(len(found) - _MOST_REWRITES, 'other kind')} of rewrite")

    pronoun = "them" if len(pass_names) > 1 else "it"
    return f"With {pronoun} on, {'; '.join(parts)}."


def in_words(rewrite: Rewrite, count: int) -> str:
    text = _change_in_words(rewrite)
    if count > 1:
        text += f" ({count} times)"
    return text


def _change_in_words(rewrite: Rewrite) -> str:
    before = rewrite.before
    after = rewrite.after
    if not before:
        return f"{_ops_were(after)} added"
    if not after and rewrite.feeds:
        return f"{_ops_were(before)} removed before {_ops(rewrite.feeds)}"
    if not after:
        return f"{_ops_were(before)} removed"
    if sorted(before) == sorted(after):
        return f"the operands of {_ops(before)} were rearranged"
    if len(before) > 1 and len(after) == 1 and graph_changes.is_fused(after[0]):
        return f"{_ops(before)} became one fused op, {_ops(after)}"
    return f"{_ops(before)} became {_ops(after)}"


def _ops_were(ops: Sequence[str]) -> str:
    verb = "were" if len(ops) > 1 else "was"
    return f"{_ops(ops)} {verb}"


def _ops(ops: Sequence[str]) -> str:
    """Name each kind of op once, with its count."""
    parts = []
    for op, count in collections.Counter(ops).items():
        parts.append(op if count == 1 else f"{count} {op}")

    if len(parts) > MOST_OPS:
        named = parts[: MOST_OPS - 1]
        parts = [*named, f"{len(parts) - len(named)} other kinds of op"]
    return both(parts)
