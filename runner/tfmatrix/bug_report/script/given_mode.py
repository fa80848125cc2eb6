"""How a script runs the step in its one or two modes. This comes from the table of modes."""

from collections.abc import Sequence
from dataclasses import dataclass

from tfmatrix.bug_report.reported_row import Check, Subject
from tfmatrix.bug_report.script.literals import Code, Condition, Expression, literal
from tfmatrix.errors import Problem
from tfmatrix.plan import modes as table
from tfmatrix.plan.modes import Mode
from tfmatrix.plan.versions import Release

_RUNNERS = (table.EAGER.runner, table.GRAPH.runner, table.XLA.runner, table.SESSION.runner)
_FIRST_WITH_EAGER_BY_DEFAULT = (2, 0)
_FIRST_WITH_JIT_COMPILE = (2, 5)


@dataclass(frozen=True, kw_only=True)
class GivenMode:
    """Where two modes need a process each, the script's `MODE` says which is which, and the conditions ask it."""

    needs_two_processes: bool = False
    name: Expression = None
    other_name: str = ""
    step_function: Expression = None
    other_step_function: Expression = None

    in_session: Condition = False
    enables_eager_execution: Condition = False
    disables_grappler: Condition = False

    # A step with WRAP = False makes its own graphs, so its mode has to be set for the whole process.
    runs_functions_eagerly: Condition = False
    compiles_own_graphs: Condition = False
    jit_option: str = ""


def modes_to_run(subject: Subject) -> list[Mode]:
    if not subject.script_runs_step:
        return []

    names = [subject.mode]
    if subject.check is Check.MODE:
        names.append(subject.other_mode)

    found = []
    for name in names:
        mode = table.MODES.get(name)
        if mode is None or mode.runner not in _RUNNERS:
            raise Problem(f"a script cannot run a step in the mode {name!r}; pick another row with --mode")
        found.append(mode)
    return found


def is_session(mode: Mode) -> bool:
    return mode.runner == table.SESSION.runner


def work_out(modes: Sequence[Mode], tensorflow: Release, *, wrap: bool, is_stateful: bool) -> GivenMode:
    if not modes:
        return GivenMode()
    ours = modes[0]
    theirs = modes[-1]

    jit_option = "jit_compile" if tensorflow >= _FIRST_WITH_JIT_COMPILE else "experimental_compile"
    our_function = _step_function(ours, jit_option, wrap=wrap, is_stateful=is_stateful)
    their_function = _step_function(theirs, jit_option, wrap=wrap, is_stateful=is_stateful)

    changes_the_process = not wrap or any(is_session(mode) or mode.disables_grappler for mode in modes)
    needs_two_processes = len(modes) > 1 and (is_stateful or changes_the_process)
    if needs_two_processes and our_function != their_function:
        our_function = f"{our_function} if {_is_mode(ours)} else {their_function}"

    def condition(in_ours: bool, in_theirs: bool) -> Condition:
        if in_ours == in_theirs:
            return in_ours
        return Code(_is_mode(ours if in_ours else theirs))

    def runs_unwrapped_in(mode: Mode) -> Condition:
        return not wrap and condition(ours.runner == mode.runner, theirs.runner == mode.runner)

    starts_in_graph_mode = tensorflow < _FIRST_WITH_EAGER_BY_DEFAULT
    return GivenMode(
        needs_two_processes=needs_two_processes,
        name=Code(f'os.environ.get("REPRODUCE_MODE", {literal(ours.name)})'),
        other_name=theirs.name,
        step_function=Code(our_function),
        other_step_function=Code(their_function),
        in_session=condition(is_session(ours), is_session(theirs)),
        enables_eager_execution=starts_in_graph_mode and condition(not is_session(ours), not is_session(theirs)),
        disables_grappler=condition(ours.disables_grappler, theirs.disables_grappler),
        runs_functions_eagerly=runs_unwrapped_in(table.EAGER),
        compiles_own_graphs=runs_unwrapped_in(table.XLA),
        jit_option=jit_option,
    )


def _is_mode(mode: Mode) -> str:
    return f"MODE == {literal(mode.name)}"


def _step_function(mode: Mode, jit_option: str, *, wrap: bool, is_stateful: bool) -> str:
    """Write the function that the script calls, or that it builds a session's graph with."""
    if is_session(mode):
        return "tf.function(step)" if is_stateful else "tf.autograph.to_graph(step)"
    if not wrap or mode.runner == table.EAGER.runner:
        return "step"
    if mode.runner == table.XLA.runner:
        return f"tf.function(step, {jit_option}=True)"
    return "tf.function(step)"
