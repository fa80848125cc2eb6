"""Make a program smaller for as long as it still shows the fault.

A fused op needs its neighbours, and reading a tensor may stop a fusion. So no step assumes anything: each candidate is
run, and kept only if the fault shows in it.
"""

import contextlib
import time
from collections.abc import Callable, Collection, Iterable, Iterator

from tfmatrix.diagnose.shrinking import code, simpler
from tfmatrix.diagnose.shrinking.bench import Bench, Shown
from tfmatrix.diagnose.shrinking.program import Program

_MOST_OUTPUTS_TRIED_ALONE = 3
# In a larger program, trying each node by itself would use up the time that its shapes and values need.
_MOST_NODES_TRIED_ONE_BY_ONE = 40


class _OutOfTime(Exception):
    pass


class Search:
    """`best` is the smallest program so far, and `shown` is how the fault shows in it."""

    def __init__(self, bench: Bench, program: Program, shown: Shown, deadline: float) -> None:
        self.best = program
        self.shown = shown
        self.is_finished = False
        self._bench = bench
        self._deadline = deadline
        self._tried = {_identity(program)}

    def run(self) -> None:
        with contextlib.suppress(_OutOfTime):
            self._fewer_ops()
            self._ones_for_large_values()
            self._smaller_shapes()
            if self._simpler_values():
                self._smaller_shapes()
            self.is_finished = True

    def _check_time(self) -> None:
        if time.monotonic() > self._deadline:
            raise _OutOfTime

    def _take(self, candidate: Program) -> bool:
        """Make a candidate the best, if it shows the fault."""
        if not candidate.outputs or _identity(candidate) in self._tried:
            return False
        self._check_time()
        self._tried.add(_identity(candidate))

        shown = self._bench.shown_by(candidate)
        if shown:
            self.best = candidate
            self.shown = shown
        return shown is not None

    def _take_first(self, candidates: Iterable[Program]) -> bool:
        return any(map(self._take, candidates))

    def _take_all(self, candidates: Callable[[Program], Iterable[Program]]) -> None:
        while self._take_first(candidates(self.best)):
            pass

    # ---- Ops

    def _fewer_ops(self) -> None:
        before = None
        while self.best is not before:
            before = self.best
            self._take_all(self._with_fewer_outputs)
            self._end_earlier()
            self._take_all(self._with_fewer_outputs)
            self._take_first(self._starting_later(self.best))
            if len(self.best.nodes) <= _MOST_NODES_TRIED_ONE_BY_ONE:
                self._take_all(self._without_one_node)

    def _with_fewer_outputs(self, program: Program) -> Iterator[Program]:
        for tensor in self.shown.failing[:_MOST_OUTPUTS_TRIED_ALONE]:
            yield program.returning([tensor])

        middle = len(program.outputs) // 2
        yield program.returning(program.outputs[middle:])
        yield program.returning(program.outputs[:middle])
        if len(program.outputs) <= _MOST_OUTPUTS_TRIED_ALONE:
            for tensor in program.outputs:
                yield program.returning(set(program.outputs) - {tensor})

    def _end_earlier(self) -> None:
        """Find by halving how many of the first nodes it takes."""
        program = self.best
        too_few = 0
        enough = len(program.nodes)
        while enough - too_few > 1:
            middle = (too_few + enough) // 2
            if self._take(program.ending_after(middle)):
                enough = middle
            else:
                too_few = middle

    def _starting_later(self, program: Program) -> Iterator[Program]:
        """Keep ever more of the last nodes, and give them the values that the others made."""
        nodes = program.nearest_to_outputs_first()
        count = 1
        while count < len(nodes):
            yield from self._with_recorded(program, program.read_from_outside(nodes[:count]))
            count *= 2

    def _without_one_node(self, program: Program) -> Iterator[Program]:
        for node in program.nodes:
            if not set(node.outputs) & set(program.outputs):
                yield from self._with_recorded(program, node.outputs)
        for node in reversed(program.nodes):
            if len(node.outputs) == 1 and len(program.nodes) > 1:
                for tensor in dict.fromkeys(node.inputs):
                    if tensor not in program.constants():
                        yield program.skipping(node, passed_on=tensor)

    def _with_recorded(self, program: Program, tensors: Collection[int]) -> Iterator[Program]:
        self._check_time()
        values = self._bench.recorded(program, tensors) if tensors else None
        if values:
            yield program.with_values(values)

    # ---- Shapes and values

    def _smaller_shapes(self) -> None:
        """A length that could not be shortened is not tried again after each cut of another."""
        settled: set[int] = set()
        while lengths := [length for length in simpler.axis_lengths(self.best) if length not in settled]:
            if not self._take_first(simpler.with_shorter_axes(self.best, lengths[0])):
                settled.add(lengths[0])
        self._take_all(simpler.with_one_shorter_axis)
        self._take_first(simpler.with_fewer_axes(self.best))

    def _ones_for_large_values(self) -> None:
        """This comes before the shapes, since a sum that is cut to the shortest that fails may not fail with ones."""
        for tensor, value in self.best.given.items():
            if value.is_users_data and value.size > code.MOST_LISTED:
                self._take_first(simpler.with_made_up_value(self.best, tensor, most=1))

    def _simpler_values(self) -> bool:
        before = self.best
        for tensor, value in before.given.items():
            if value.is_users_data and not self._make_up(tensor):
                self._take_first(simpler.with_rounded_value(self.best, tensor))
        return self.best is not before

    def _make_up(self, tensor: int) -> bool:
        for candidate in simpler.with_made_up_value(self.best, tensor):
            if _identity(candidate) == _identity(self.best):  # the recorded value happens to be this pattern
                self.best = candidate
                return True
            if self._take(candidate):
                return True
        return False


def _identity(program: Program) -> tuple[str, ...]:
    inputs = [f"{value.shape} {value.dtype} {value.stored.blob}" for value in program.inputs.values()]
    return (*code.function_lines(program), *inputs)
