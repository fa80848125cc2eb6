"""The arrays of a script: the fixture, and the values that the other cell recorded. Large ones go into a file."""

from collections.abc import Sequence
from dataclasses import dataclass

from tfmatrix.bug_report.privacy import Privacy
from tfmatrix.bug_report.reported_row import Check, Subject
from tfmatrix.bug_report.script import arrays, variables
from tfmatrix.bug_report.script.arrays import Value
from tfmatrix.bug_report.script.case_code import CaseCode
from tfmatrix.bug_report.script.literals import INDENT, Code, Expression, literal
from tfmatrix.bug_report.script.watching import Watch
from tfmatrix.store.content import ContentStore
from tfmatrix.store.documents import Damaged, Summary


@dataclass(frozen=True)
class Group:
    """Arrays that are all in the script, or all in the file."""

    name: str
    values: dict[str, Value]
    is_in_file: bool

    def key(self, number: int) -> str:
        return f"{self.name}_{number}"

    def expressions(self) -> dict[str, Code]:
        found = {}
        for number, (name, value) in enumerate(self.values.items()):
            if self.is_in_file:
                found[name] = Code(arrays.from_file(value, self.key(number)))
            else:
                found[name] = Code(arrays.inline(value))
        return found


@dataclass(frozen=True, kw_only=True)
class Data:
    inputs: Group
    weights: Group
    recorded: Group
    has_fixture: bool
    lacks_fixture: bool  # whether the arm had one, but the results do not hold its bytes

    @property
    def is_fixture_in_file(self) -> bool:
        return self.inputs.is_in_file and bool(self.inputs.values or self.weights.values)

    def for_file(self) -> dict[str, Value]:
        found = {}
        for group in (self.inputs, self.weights, self.recorded):
            if group.is_in_file:
                for number, value in enumerate(group.values.values()):
                    found[group.key(number)] = value
        return found


@dataclass(frozen=True, kw_only=True)
class GivenData:
    has_fixture: bool
    has_weights: bool
    # A check within one cell can use the case's own seeded inputs and weights. One against recorded values cannot.
    can_do_without_file: bool
    cannot_do_without_fixture: bool
    inputs: dict[str, Code]
    weights: Expression
    recorded: dict[str, Code]
    # Only TensorFlow has a name for bfloat16, and some scripts must not import it until the user's code has run.
    recorded_imports_tensorflow: bool


@dataclass(frozen=True)
class _Fixture:
    inputs: dict[str, Value]
    weights: dict[str, Value]


def gather(subject: Subject, store: ContentStore, watches: Sequence[Watch], privacy: Privacy) -> Data:
    needs_fixture = subject.arm.fixture is not None and not subject.needs_worker  # capture.zip has that one
    loaded = _load_fixture(subject, store) if needs_fixture else None
    fixture = loaded or _Fixture(inputs={}, weights={})
    recorded = {watch.name: watch.recorded for watch in watches if isinstance(watch.recorded, Value)}

    everything = [*fixture.inputs.values(), *fixture.weights.values(), *recorded.values()]
    is_private = privacy.found_in(b" ".join(arrays.strings_in(everything)))
    needs_file = is_private or not arrays.is_small(everything)
    has_few_recorded = arrays.is_small(list(recorded.values()))
    return Data(
        inputs=Group("inputs", fixture.inputs, is_in_file=needs_file),
        weights=Group("weights", fixture.weights, is_in_file=needs_file),
        recorded=Group("recorded", recorded, is_in_file=needs_file and not has_few_recorded),
        has_fixture=loaded is not None,
        lacks_fixture=needs_fixture and loaded is None,
    )


def _load_fixture(subject: Subject, store: ContentStore) -> _Fixture | None:
    """Load the fixture's inputs and weights, if the results hold them."""
    fixture = subject.arm.fixture
    if fixture is None:
        return None

    paths = [path for path in variables.weight_paths(subject.arm) if path in fixture.variables]
    try:
        inputs = {name: arrays.load(store, stored) for name, stored in fixture.inputs.items()}
        weights = {path: arrays.load(store, fixture.variables[path]) for path in paths}
    except Damaged:
        return None
    return _Fixture(inputs, weights)


def work_out(subject: Subject, case: CaseCode, watches: Sequence[Watch], data: Data) -> GivenData:
    recorded = data.recorded.expressions()
    for watch in watches:
        if isinstance(watch.recorded, Summary):
            recorded[watch.name] = _without_numbers(watch.recorded)

    has_bfloat16 = any(value.dtype == "bfloat16" for value in data.recorded.values.values())
    can_use_own_values = case.is_case_file and subject.check is not Check.BASELINE
    return GivenData(
        has_fixture=data.has_fixture,
        has_weights=bool(data.weights.values),
        can_do_without_file=data.is_fixture_in_file and can_use_own_values,
        cannot_do_without_fixture=data.lacks_fixture and not can_use_own_values,
        inputs=data.inputs.expressions(),
        weights=_as_list(data.weights),
        recorded=recorded,
        recorded_imports_tensorflow=has_bfloat16 and not subject.script_runs_step,
    )


def _without_numbers(summary: Summary) -> Code:
    """Write what stands for a recorded string, a None or an output that was not there."""
    if summary.dtype == "string":
        return Code(f"np.array({literal(summary.digest)})")
    if summary.dtype == "none":
        return Code("np.array(None)")
    return Code('np.array("absent")')


def _as_list(weights: Group) -> Code:
    if weights.is_in_file:
        return Code(f'[STORED[f"{weights.name}_{{number}}"] for number in range({len(weights.values)})]')
    lines = [f"{INDENT}{code.text},  # {literal(name)}" for name, code in weights.expressions().items()]
    return Code("\n".join(["[", *lines, "]"]))
