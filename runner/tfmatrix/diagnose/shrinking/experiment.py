"""The experiment of `explain` that finds the smallest graph with a row's fault."""

import dataclasses
import time
from typing import Any

from tfmatrix.diagnose.context import Setup, Sides
from tfmatrix.diagnose.experiments import Answer, Question
from tfmatrix.diagnose.shrinking import minimal
from tfmatrix.diagnose.shrinking.bench import Bench
from tfmatrix.diagnose.shrinking.program import Program
from tfmatrix.diagnose.shrinking.search import Search
from tfmatrix.judge.pairs import OURS, THEIRS
from tfmatrix.plan import modes
from tfmatrix.report.phrases import both, counted
from tfmatrix.store.documents import Minimal
from tfmatrix.worker.shared.messages import Cause, Failure, Observation, TraceOps
from tfmatrix.worker.shared.stages import Stage

_MOST_OPS_NAMED = 8
# A script can run its ops in these modes. A session's graph is tried as a tf.function.
_MODES = {mode.name: mode for mode in (modes.EAGER, modes.GRAPH, modes.GRAPH_NO_GRAPPLER, modes.XLA)}
_MODES[modes.SESSION.name] = modes.GRAPH


def applies(question: Question) -> bool:
    if not question.context.fixture or not question.context.seconds_to_shrink:
        return False
    sides = _sides_with_the_fault(question)
    if sides is None or question.symptom.outcome.unlike_draws:
        return False
    if question.so_far.data.get("stage") in (Stage.LOADING.value, Stage.UPDATE.value):  # the ops have neither
        return False
    if any(setup.mode not in _MODES for setup in sides.both):
        return False

    arms = question.context.run_all(sides.both)
    has_passed_a_limit = any(arm.evidence.limit for arm in arms)
    return question.symptom.verdict in ("diverges", "error", "crash") and not has_passed_a_limit


def _sides_with_the_fault(question: Question) -> Sides | None:
    """A wrong value needs a second side that runs the same ops. An error or a crash needs only its own."""
    sides = question.sides
    if sides.against in ("mode", "baseline"):
        return sides
    if question.symptom.has_stopped and OURS in question.symptom.outcome.culprits:
        return Sides(sides.ours, sides.ours, "repeat")
    return None


def find(question: Question) -> Answer:
    question = dataclasses.replace(question, sides=_sides_with_the_fault(question) or question.sides)
    context = question.context
    deadline = time.monotonic() + context.seconds_to_shrink

    with context.executor.progress.doing("cutting the graph down"):
        trace = _trace(question)
        if trace is None:
            return _without_graph(question, "the step makes no graph that can be followed")
        program = Program.from_trace(trace, context.executor.cache)
        if not program.nodes:
            return _without_graph(question, "the step's graph has no op that works on numbers alone")

        sides = _sides_for_ops(question.sides, has_xla=trace["has_xla"])
        bench = Bench(context, sides, question.symptom, context.run_all(question.sides.both))
        shown = bench.shown_by(program)
        if shown is None:
            return _without_graph(question, _why_not_in_the_ops(question))

        search = Search(bench, program, shown, deadline)
        search.run()

    text = _smallest_graph(search, len(program.nodes), question)
    data: dict[str, Any] = {"ops": search.best.op_types, "values": search.best.value_count}
    try:
        with context.executor.progress.doing("running minimal.py"):
            found = minimal.make(question, bench, search.best, search.shown)
    except minimal.NoScript as why:
        return Answer(f"{text} There is no minimal.py, since {why}.", data)
    return Answer(f"{text} {_about_script(found, question)}", {**data, "minimal": found.model_dump()})


def _trace(question: Question) -> dict[str, Any] | None:
    """Trace on the side that stops, if one does, since only its graph is sure to lead there."""
    culprits = question.symptom.outcome.culprits
    side = question.sides.theirs if culprits == (THEIRS,) else question.sides.ours
    trace = _trace_in(question, Setup(side.cell, modes.GRAPH.name))
    if (trace is None or not trace["nodes"]) and not side.is_traced:  # the step may work only op by op
        return _trace_in(question, side)
    return trace


def _trace_in(question: Question, setup: Setup) -> dict[str, Any] | None:
    result = question.context.perform(setup, TraceOps())
    if isinstance(result, Failure) and result.cause is Cause.SIGNAL:
        died = question.context.perform(setup, TraceOps(may_crash=True))
        if isinstance(died, Observation) and "died_at" in died.extra:
            result = question.context.perform(setup, TraceOps(stop_at=died.extra["died_at"]))
    return result.extra if isinstance(result, Observation) else None


def _sides_for_ops(sides: Sides, has_xla: bool) -> Sides:
    """A step that asks for XLA itself has it in `graph` mode too."""

    def for_ops(setup: Setup) -> Setup:
        mode = _MODES[setup.mode]
        return Setup(setup.cell, modes.XLA.name if has_xla and mode.is_traced else mode.name)

    return sides.each(for_ops)


def _why_not_in_the_ops(question: Question) -> str:
    return (
        f"the graph's ops alone do not show the {question.symptom.noun}. It may lie in the Python code that chooses "
        "them, such as Keras's, or in what is not followed: an assertion, a variable's own op, a string or a loop"
    )


def _without_graph(question: Question, why: str) -> Answer:
    if question.so_far.data.get("stage") and question.sides.against == "baseline":
        return Answer()  # between versions that is the usual case, and the stage has said more
    return Answer(f"No smaller graph was found: {why}.")


def _smallest_graph(search: Search, ops_at_first: int, question: Question) -> str:
    best = search.best
    ops = counted(len(best.nodes), "op")
    if len(best.nodes) < ops_at_first:
        ops = f"{len(best.nodes)} of the graph's {ops_at_first} ops"
    if len(best.op_types) <= _MOST_OPS_NAMED:
        ops += f", {both(best.op_types)},"

    text = f"The {question.symptom.noun} still shows with {ops} on {counted(best.value_count, 'value')}."
    if not search.is_finished:
        text += " That is the smallest graph that was found in the time; `--shrink-seconds` gives more."
    return text


def _about_script(found: Minimal, question: Question) -> str:
    labels = question.report.results.labels
    text = f"As a script, minimal.py, they exit with 1 in [{labels[found.fails_in]}]"
    if found.passes_in:
        text += f" and with 0 in [{labels[found.passes_in]}]"
    if found.passes_with_other_settings:
        text += ", given the settings of that cell"
    return f"{text}."
