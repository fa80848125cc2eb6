"""Make a case of a script that does not train. Each run of the case runs the whole script again, in this process."""

from __future__ import annotations

import builtins
from typing import Any, Callable

from ...loaders.case import Case, Supervisor
from ...recording.recorder import Outputs
from ...server import failure
from ...server.job import Job
from ...shared.messages import RunInFloat64, Watch
from ...shared.scheme import Array
from ...tf.draws import streams
from .. import script
from . import rewriting, tf_print
from .afresh import FreshStart
from .calls import Calls
from .clock import Clock
from .graphs import Graphs
from .printed import Printed
from .sources import Sources
from .values import Values

_WHAT_IS_COMPARED = (
    "the script does not train, so what it prints and what its models return is compared, on the CPU; "
    "random numbers and starting weights are replaced, so a change in those cannot show"
)
# These experiments take a step apart, and a whole script has no such parts.
_TASKS_FOR_STEPS = (RunInFloat64, Watch)


class WholeScript(Supervisor):
    def __init__(self, job: Job) -> None:
        self._job = job
        self._has_worked = False
        self._timings: set[Any] | None = None  # the printed numbers that follow the clock, once that is known

        streams.fix_draws(all_ops=True)
        self._fresh_start = FreshStart(job)
        self._rewriter = rewriting.Rewriter(str(job.folders.work), script.path_of(job))
        self._graphs = Graphs(job)
        self._values = Values(self._graphs, self._rewriter.literals)
        self._printed = Printed(job, self._rewriter)
        self._sources = Sources(job, self._graphs)
        self._clock = Clock()

        calls = Calls(self._graphs, self._values, self._printed, self._sources, self._clock)
        setattr(builtins, rewriting.HELPER, calls)
        tf_print.listen(self._graphs, self._values, self._printed)
        script.rewrite_own_files(self._rewriter.rewrite)

    def starting_weights(self) -> dict[str, Array]:
        """Run the script to find them. An error is for the arms to report."""
        try:
            self._run_in_its_mode()
        except Exception as error:
            if failure.is_full_disk(error):
                raise
        return dict(self._sources.weights)

    def take_mode(self, traces: bool, compiles: bool) -> None:
        self._graphs.take_mode(traces, compiles)

    def begin(self, nudge: int, units: int) -> None:
        self._sources.nudge = nudge
        self._sources.units = units

    def moves_values_itself(self) -> bool:
        return self._sources.can_move

    def supervise(self, run: Callable[[], Outputs], inventory: Callable[[], Any]) -> Outputs:
        self._run_in_its_mode()
        if self._timings is None:
            self._timings = self._find_timings()
        return self._printed.outputs(without=self._timings)

    def _find_timings(self) -> set[Any]:
        """A printed number is a timing if it changes with the pace of the clock."""
        if not self._clock.was_read:
            return set()

        usual = self._printed.numbers()
        self._run(is_clock_fast=True)
        fast = self._printed.numbers()
        self._run()
        return {key for key in usual if fast.get(key, usual[key]) != usual[key]}

    def _run_in_its_mode(self) -> None:
        try:
            self._run()
            if self._graphs.must_start_again:
                self._run()
        except Exception as error:
            if self._has_worked and not self._sources.nudge and not failure.is_full_disk(error):
                raise failure.CaseError(_second_run_failed(error, self._job)) from error
            raise
        self._has_worked = True

    def _run(self, is_clock_fast: bool = False) -> None:
        self._fresh_start.prepare()
        self._clock.begin(is_clock_fast)
        self._sources.begin()
        self._values.begin()
        self._printed.begin()
        with self._graphs.running():
            script.run(self._job)


def _second_run_failed(error: Exception, job: Job) -> str:
    described = failure.describe(error, job.folders)
    return (
        f"the script works once, but not twice in one process ({described.exception}: {described.message}); "
        'list it as { script = "…", outputs = […] }, which gives each run its own process'
    )


def _no_step() -> None:
    raise AssertionError("the supervisor runs the script")


def load(job: Job) -> Case:
    if isinstance(job.request.task, _TASKS_FOR_STEPS) and not job.mode.only_infers:
        raise failure.Unsupported("the script does not train, so it runs whole, and has no step to look into")

    job.note(_WHAT_IS_COMPARED)
    whole = WholeScript(job)
    return Case(step=_no_step, inputs=whole.starting_weights, supervisor=whole)
