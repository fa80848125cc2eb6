"""Run programs on the two sides of a row, and say whether they show its fault."""

import dataclasses
import difflib
import functools
import re
from collections.abc import Collection
from dataclasses import dataclass

from tfmatrix.diagnose.context import ExperimentContext, Setup, Sides
from tfmatrix.diagnose.shrinking import code
from tfmatrix.diagnose.shrinking.program import Program, as_given
from tfmatrix.diagnose.shrinking.values import Value
from tfmatrix.diagnose.symptom import Symptom
from tfmatrix.execution.jobs import Job
from tfmatrix.execution.threads import in_parallel
from tfmatrix.judge import pairs
from tfmatrix.judge.verdicts import Finding
from tfmatrix.plan import modes
from tfmatrix.store.documents import Evidence, Fixture, StoredArray
from tfmatrix.store.results import LoadedArm, load_evidence
from tfmatrix.worker.shared.messages import Observation, RunOps

# A candidate's difference must stay this large, or else a tenth of the row's. Otherwise the search could slide from
# the fault to some round-off at the edge of the rule.
_CLEAR_DIFFERENCE = 1e-3
_SHARE_OF_THE_ROWS = 0.1
# Two errors are one if their messages are this alike, without their numbers and names of nodes.
_LIKENESS = 0.6
_NUMBERS_AND_NODES = re.compile(r"\S*[\d/]\S*")


@dataclass(frozen=True)
class Shown:
    """The arms of a program that shows the fault."""

    ours: LoadedArm
    theirs: LoadedArm
    failing: list[int]  # the outputs that differ; none if a side stops


def are_one_failure(one: Evidence, other: Evidence) -> bool:
    if (one.status, one.exception, one.ending) != (other.status, other.exception, other.ending):
        return False
    words, other_words = (_NUMBERS_AND_NODES.sub("", each.message).split() for each in (one, other))
    if not words or not other_words:
        return True

    # Keras and the graph executor put words of their own around the op's.
    blocks = difflib.SequenceMatcher(None, words, other_words, autojunk=False).get_matching_blocks()
    return sum(block.size for block in blocks) >= _LIKENESS * min(len(words), len(other_words))


class Bench:
    def __init__(self, context: ExperimentContext, sides: Sides, symptom: Symptom, row_arms: list[LoadedArm]) -> None:
        assert context.fixture, "only a step with a fixture has a graph"
        self.sides = sides
        self._executor = context.executor
        self._row_fixture = context.executor.fixture(context.fixture)
        self._symptom = symptom
        self._row_arms = row_arms

        sizes = [finding.difference or 1 for finding in symptom.outcome.findings if finding.name in symptom.names]
        self._least_difference = min(_CLEAR_DIFFERENCE, _SHARE_OF_THE_ROWS * max(sizes, default=1))

    def shown_by(self, program: Program) -> Shown | None:
        fixture = self._fixture_for(program)
        ours, theirs = in_parallel(functools.partial(self._run, program, fixture), self.sides.both, 2)

        if self._symptom.has_stopped:
            ends_alike = self._ends_as_in_row(pairs.OURS, ours) and self._ends_as_in_row(pairs.THEIRS, theirs)
            return Shown(ours, theirs, []) if ends_alike else None

        findings = pairs.judge_pair(ours, theirs).findings
        failing = [program.outputs[int(finding.name)] for finding in findings if self._is_clear(finding)]
        return Shown(ours, theirs, sorted(failing)) if failing else None

    def _ends_as_in_row(self, side: int, arm: LoadedArm) -> bool:
        """Where one side crashes and the other raises, the row is about the crash alone."""
        in_row = self._row_arms[side].evidence
        is_beside_the_point = in_row.status != "ok" and side not in self._symptom.outcome.culprits
        return is_beside_the_point or are_one_failure(arm.evidence, in_row)

    def _is_clear(self, finding: Finding) -> bool:
        if finding.verdict != "diverges":
            return False
        return finding.difference is None or finding.difference >= self._least_difference or not finding.distance

    def recorded(self, program: Program, tensors: Collection[int]) -> dict[int, Value] | None:
        """Compute some of a program's tensors op by op, on a side that is not known to be wrong."""
        sound = self.sides.ours if self._symptom.outcome.culprits == (pairs.THEIRS,) else self.sides.theirs
        values = self.outputs(program.returning(tensors), Setup(sound.cell, modes.EAGER.name))
        if values is None:
            return None
        constants = program.constants()
        return {tensor: as_given(value, is_constant=tensor in constants) for tensor, value in values.items()}

    def outputs(self, program: Program, setup: Setup) -> dict[int, Value] | None:
        """Run a program once, for its outputs in full."""
        job = self._job(program, self._fixture_for(program), setup)
        task = RunOps(_code(program), hands_back_values=True)
        result = self._executor.perform(dataclasses.replace(job, task=task)).result
        if not isinstance(result, Observation):
            return None

        values = {}
        for index, tensor in enumerate(program.outputs):
            values[tensor] = Value(StoredArray(**result.extra["values"][str(index)]), self._executor.cache)
        return values

    def _fixture_for(self, program: Program) -> Fixture:
        """The rule's terms stay those of the whole step, such as the size of its nudge."""
        inputs = {name: program.given[tensor].stored for tensor, name in code.input_names(program).items()}
        changes = {"inputs": inputs, "variables": {}, "changed": [], "pushed": [], "still": [], "keras": False}
        return Fixture.model_validate({**self._row_fixture.model_dump(), **changes, "outside": None})

    def _job(self, program: Program, fixture: Fixture, setup: Setup) -> Job:
        digest = self._executor.cache.put(fixture)
        return Job(setup.cell, RunOps(_code(program)), fixture=digest, mode=modes.MODES[setup.mode])

    def _run(self, program: Program, fixture: Fixture, setup: Setup) -> LoadedArm:
        return load_evidence(self._executor.cache, self._executor.evidence(self._job(program, fixture, setup)), fixture)


def _code(program: Program) -> str:
    return "\n".join(code.function_lines(program))
