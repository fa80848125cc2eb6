"""The stored documents. A change that an older release would misread needs a new FORMAT and a migration."""

import functools
import json
import math
from typing import Annotated, Any, ClassVar, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, ValidationError, field_validator

from tfmatrix import digests
from tfmatrix.errors import Problem
from tfmatrix.plan.axes import AXES, PYTHON
from tfmatrix.plan.cells import ID, NAME, RESOLVED
from tfmatrix.store import migrations
from tfmatrix.worker.shared.messages import CaseFacts
from tfmatrix.worker.shared.scheme import SCHEMES

FORMAT = 1

DIGEST_PATTERN = r"^[0-9a-f]{64}$"
Digest = Annotated[str, Field(pattern=DIGEST_PATTERN)]
Span = tuple[int, int]  # the start and the end of a slice of an evidence's float64 values
Status = Literal["ok", "error", "crash", "not-run", "unsupported"]
D = TypeVar("D", bound="Document")


class Damaged(Problem):
    """A stored file is missing, or is not what its name says."""


def refuse_newer(found: object, what: str) -> None:
    if isinstance(found, int) and found > FORMAT:
        raise Problem(f"{what} has format {found}, and this tfmatrix reads up to {FORMAT}; upgrade tfmatrix to open it")


class Record(BaseModel):
    """A part of a document. Keys that it does not know are ignored, so a later release may add some."""

    model_config = ConfigDict(frozen=True, defer_build=True)


class Document(Record):
    """What one JSON file holds."""

    migration_steps: ClassVar[migrations.StepsByFormat] = {}

    format: int = FORMAT

    def encode(self) -> bytes:
        body = self.model_dump(mode="json", exclude_defaults=True)
        return json.dumps({"format": self.format, **body}, separators=(",", ":")).encode()

    @classmethod
    def decode(cls: type[D], data: bytes, what: str) -> D:
        """Read a document of this or any earlier format. `what` names it in a message."""
        try:
            body = json.loads(data)
            refuse_newer(body["format"], what)
            migrations.migrate(body, cls.migration_steps)
            return cls.model_validate(body)
        except (ValueError, ValidationError, KeyError, TypeError, OverflowError, RecursionError):
            raise Damaged(f"{what} is damaged, or is not tfmatrix's; get a fresh copy or run again") from None

    def blobs(self) -> set[str]:
        """Return the digests of all the raw bytes that it refers to."""
        return set()


class StoredArray(Record):
    dtype: str
    shape: list[int]
    blob: Digest


class Fixture(Document):
    """A case's inputs and starting variables."""

    scheme: str
    inputs: dict[str, StoredArray]
    variables: dict[str, StoredArray]
    nudge: int  # its size, in units of float32's last place
    movable: bool  # whether a nudge moves anything
    changed: list[str] = []  # the variables that the step changed when it was frozen
    sixteen_bit: bool = False
    still: list[str] = []  # float inputs that no nudge moves
    pushed: list[str] = []  # the inputs and variables that get a push in the place of their nudge
    traits: list[str] = []  # values of traits.Trait
    longest_sum: int = 0  # the most terms that one of the step's sums has
    cross_entropy: float | None = None  # the mean of the step's softmax cross-entropies, if it has any
    bfloat16_products: int = 0  # how many matrix products of that dtype the step has
    keras: bool = False
    frozen_by: str = ""
    peak: int = 0  # bytes of memory that freezing took
    outside: Digest | None = None  # in the cache: the state of what the case read from outside its files

    @classmethod
    def decode(cls, data: bytes, what: str) -> "Fixture":
        """Refuse a later release's scheme, whose arms this one could neither run nor judge."""
        fixture = super().decode(data, what)
        if fixture.scheme not in SCHEMES:
            raise Problem(
                f"{what} is a fixture of scheme {fixture.scheme!r}, and this tfmatrix knows up to {max(SCHEMES)}; "
                "upgrade tfmatrix to use it"
            )
        return fixture

    @functools.cached_property
    def start(self) -> str:
        """A digest that is equal for two fixtures that give arms the same work, wherever they were frozen."""
        work = self.model_dump(include={"scheme", "inputs", "variables", "nudge", "movable", "changed"})
        if self.pushed:  # so that a fixture of scheme 1 keeps the digest that its results store
            work["pushed"] = self.pushed
        return digests.of_data(work)

    def blobs(self) -> set[str]:
        arrays = [*self.inputs.values(), *self.variables.values()]
        return {array.blob for array in arrays}


class Update(Record):
    """What one run changed in a variable."""

    sketch: Span
    changed_norm: float  # of the new values, in the places that changed


class BesideMask(Record):
    """The values of a tensor that are not its mask's."""

    sketch: Span
    peak: float
    masked: int  # how many values the mask has


class Summary(Record):
    """One tensor in one run. Its dtype is "none" for None, and "missing" if that run did not have it."""

    dtype: str
    shape: tuple[int, ...] = ()
    digest: Digest | None = None
    peak: float = 0
    nonfinite: int = 0
    places: str = ""  # a digest of where its NaNs and infinities are
    sketch: Span | None = None
    second: Span | None = None
    update: Update | None = None
    beside: BesideMask | None = None
    preview: str = ""

    def spans(self) -> list[Span]:
        """List the places of all its sketches."""
        spans = [span for span in (self.sketch, self.second) if span]
        return spans + [part.sketch for part in (self.update, self.beside) if part]


class Tensor(Record):
    runs: list[Summary] = Field(min_length=2)  # the fixture, the fixture again, then the nudges
    start: list[Summary] = Field(default_factory=list)  # for a variable: stands in for an arm that left it unchanged


class DriftPoint(Record):
    sketch: Span
    scalars: dict[str, float | None]


class Drift(Record):
    steps: list[int]
    plain: list[DriftPoint]
    nudged: list[DriftPoint]


class PinnedSite(Record):
    """One kind of decision in one layer."""

    kind: str
    layer: str  # empty for the step's own code
    decisions: int
    flipped: int  # how many this arm took otherwise than their pins, on the fixture
    flipped_by_nudge: int  # the most that a nudge flipped in the arm that the pins come from


class Pinning(Record):
    """How a second look was pinned. In its first run the pins held nothing, and in the others they held."""

    decisions: Digest
    sites: list[PinnedSite]
    has_missed_some: bool = False  # whether the step has decisions that were out of reach


class Replay(Record):
    """What an arm on Keras 3 gives with one more of Keras 3's changes undone."""

    change: str  # a value of KerasChange
    evidence: "Evidence"  # without full tensors
    is_partial: bool = False  # whether it has only the tensors that the change is about


class Tally(Record):
    """The random numbers that one layer took in a run."""

    draws: int
    values: int  # in all its draws
    can_be_off: bool = True  # False for a script's own random ops
    is_recurrent: bool = False
    layer_class: str = ""


class Node(Record):
    """What a scheduler really gave a worker."""

    cpu: str
    cores: int
    memory: int
    kind: str  # equal for CPUs that compute alike: of one model, with the same instructions and as many threads


class Evidence(Document):
    """What an arm leaves behind."""

    migration_steps = migrations.EVIDENCE_STEPS

    status: Status
    cause: str = ""  # why it is not "ok": a value of messages.Cause, or empty if no worker gave the reason
    detail: str = ""
    exception: str = ""
    message: str = ""
    ending: str = ""  # these four are those of messages.Failure
    place: str = ""
    source_line: str = ""
    op: str = ""
    log: str = ""
    notes: list[str] = []
    facts: CaseFacts | None = None  # None for a script, for a case that did not import, and in older results
    random_layers: list[str] = []  # the kinds of Keras layer that were switched off
    draws: dict[str, Tally] = {}  # by the layer's path
    has_fixed_shuffles: bool = False
    further: list["Evidence"] = []  # the same runs again, with more and more of those layers off
    layers_off: list[str] = []  # in one of those
    fixed_signs: "Evidence | None" = None  # the same runs again, with one sign for each vector whose sign is free
    counterpart: "Evidence | None" = None  # of a converted model: the same forward pass in TensorFlow
    runtime_keeps_state: bool = False  # whether a converted model's second call differs only for that reason
    keras_backend: str = ""  # if it is not TensorFlow; its random layers are then always off
    sketches_only: bool = False  # whether it was recorded without its full tensors
    scheme: str = ""
    start: str = ""  # Fixture.start
    code: str = ""  # CaseRecord.digest
    unmatched: dict[str, str] = {}
    same: list[tuple[str, str]] = []
    tensors: dict[str, Tensor] = {}
    values: Digest | None = None
    drift: Drift | None = None
    truncates_products: bool = False  # whether it cuts the step's bfloat16 matrix products short, and does not round
    pinning: Pinning | None = None  # from a second look
    replays: list[Replay] = []
    extra: dict[str, Any] = {}  # from a task that is not an arm
    machine: Node | None = None  # only where a scheduler chose it; elsewhere it is the cell's
    seconds: float = 0
    peak: int = 0
    limit: dict[str, float] = {}  # the limit that ended it
    outside: Digest | None = None  # as for a fixture

    def full_tensors(self) -> set[str]:
        """Return the blobs of the unnudged run. They are optional, and no verdict depends on them."""
        if self.pinning or self.sketches_only:  # a second look keeps none either
            return set()

        blobs = set()
        for further in self.further:
            blobs |= further.full_tensors()
        if self.counterpart:
            blobs |= self.counterpart.full_tensors()
        for tensor in self.tensors.values():
            for unnudged in (tensor.runs[0], *tensor.start[:1]):
                if unnudged.digest and unnudged.sketch and not is_whole(unnudged):
                    blobs.add(unnudged.digest)
        return blobs

    def replayed_values(self) -> set[str]:
        """Return the blobs that hold the sketches of its replays."""
        blobs = set()
        for replay in self.replays:
            blobs |= replay.evidence.blobs() - replay.evidence.full_tensors()
        return blobs

    def blobs(self) -> set[str]:
        blobs = self.full_tensors() | self.replayed_values()
        if self.values:
            blobs.add(self.values)
        for further in self.further:
            blobs |= further.blobs()
        if self.fixed_signs:
            blobs |= self.fixed_signs.blobs()
        if self.counterpart:
            blobs |= self.counterpart.blobs()
        if self.pinning:
            blobs.add(self.pinning.decisions)
        return blobs


def size_of(summary: Summary) -> int:
    """Count a tensor's real values. A complex element has two."""
    elements = math.prod(summary.shape)
    if summary.dtype.startswith("complex"):
        return 2 * elements
    return elements


def is_whole(summary: Summary) -> bool:
    """Tell whether a tensor's sketch is the tensor itself."""
    if summary.sketch is None:
        return False
    start, end = summary.sketch
    return end - start == size_of(summary)


class Elementwise(Record):
    """Two tensors, element by element."""

    over: int
    largest: float
    index: list[int]
    values: tuple[str, str]
    cosine: float | None
    signs_only: bool = False
    flips: int | None = None  # rows whose largest entry moved


class Figures(Document):
    """The element-wise figures of a pair of arms, kept so that they outlive the full tensors."""

    tensors: dict[str, Elementwise]


class ModeLock(Record):
    """The environment in which a converted mode ran: the cell's own, with more packages."""

    lock: Digest
    lock_name: str
    packages: dict[str, str]  # the versions of its converter and its runtime


class CellRecord(Record):
    """A cell: what was asked for, and what turned out to be in effect."""

    id: str
    axes: dict[str, Any]
    name: str = ""
    backend: str = ""
    emulated: bool = False
    lock: Digest | None = None
    lock_name: str = ""
    packages: dict[str, str] = {}
    mode_locks: dict[str, ModeLock] = {}  # by the mode's name
    runtime: dict[str, str] = {}  # the base image, the fetched Python, the emulator
    machine: dict[str, Any] = {}  # in a cluster, that of its first job
    nodes: list[Node] = []  # in a cluster: each distinct one that its jobs had
    in_effect: dict[str, Any] = {}
    warnings: list[str] = []

    @field_validator("axes")
    @classmethod
    def _has_every_axis(cls, axes: dict[str, Any]) -> dict[str, Any]:
        """Check the axes of the table. Any other is from a later release, and is kept as it is."""
        for axis in AXES.values():
            if not isinstance(axes.get(axis.name), axis.types):
                raise ValueError(f"the axis {axis.name} is missing, or has a value of the wrong type")
        return axes

    def locks(self) -> dict[str, str]:
        """Give the blob of each lock that it used, by the name of its file."""
        found = {record.lock_name: record.lock for record in self.mode_locks.values()}
        if self.lock:
            found[self.lock_name] = self.lock
        return found

    def lock_for(self, mode: str) -> str | None:
        if mode in self.mode_locks:
            return self.mode_locks[mode].lock
        return self.lock

    @functools.cached_property
    def selectable(self) -> dict[str, Any]:
        """What `--cell` and [[accept]] can match."""
        reported = {**self.in_effect, PYTHON.name: self.machine.get("python")}
        resolved = {}
        for axis in AXES.values():
            if axis.is_version and reported.get(axis.name):
                resolved[axis.name] = reported[axis.name]
        return {**self.axes, NAME: self.name, ID: self.id, RESOLVED: resolved}


class CaseRecord(Record):
    """A `plan.cases.Case`, with the digests of its files in the place of their paths."""

    name: str
    kind: str
    entry: str
    files: dict[str, Digest]
    import_path: list[str]
    modes: list[str] = Field(min_length=1)
    limit: float | None = None
    options: dict[str, Any] = {}

    @functools.cached_property
    def digest(self) -> str:
        """A digest of the case's code and files, and of all else that its fixture depends on."""
        options = dict(self.options)
        options.pop("steps", None)
        return digests.of_data(self.kind, self.entry, self.files, self.import_path, options)


class Accept(Record):
    """An [[accept]] entry of the matrix file."""

    case: str
    reason: str
    mode: str | None = None
    against: str | None = None
    outputs: list[str] = []
    limit: float | None = None
    axes: dict[str, Any] = {}


class Cost(Record):
    """The time and the memory of an arm, with a figure for each round."""

    run: str  # it is equal for arms that took turns, so that their rounds can be paired
    step: list[PositiveFloat] = Field(min_length=1)  # seconds
    first_call: list[PositiveFloat] = Field(min_length=1)
    memory: list[PositiveFloat] = Field(min_length=1)  # bytes


class Arm(Record):
    """One case in one mode in one cell."""

    case: str
    cell: str
    mode: str
    evidence: Digest
    fixture: Digest | None = None
    look: Digest | None = None  # the evidence of its second look, or of why it has none; None without `closer`
    cost: Cost | None = None

    def all_evidence(self) -> list[str]:
        if self.look:
            return [self.evidence, self.look]
        return [self.evidence]


class Minimal(Record):
    """A short script that shows a row's fault. An explanation has it in its findings, as `minimal`."""

    script: str
    printed: str  # by the run in which it failed
    mode: str
    variables: list[str] = []  # those of the matrix's `env` that it needs
    fails_in: str  # the id of the cell in which it exited with 1
    passes_in: str | None = None  # and of one in which it exited with 0
    passes_with_other_settings: bool = False  # whether it had that cell's settings for that
    has_recorded_values: bool = False  # whether some of its values are the user's, and not made up


class Explanation(Record):
    """What `explain` found for one row."""

    case: str
    cell: str
    mode: str
    against: str
    summary: str
    findings: dict[str, Any] = {}


class Manifest(Document):
    """A run. It lists every planned cell and case, but a shard has arms for only some."""

    migration_steps = migrations.MANIFEST_STEPS

    tfmatrix: str
    created: str
    matrix: str = ""  # the matrix file, relative to the results
    baseline: str
    cells: list[CellRecord]
    cases: list[CaseRecord]
    accept: list[Accept] = []
    arms: list[Arm]
    interrupted: bool = False
    explanations: list[Explanation] = []
    has_costs: bool = False  # whether the run was asked to measure them
    max_slowdown: float | None = None
    max_memory_growth: float | None = None
    merged_from_other_code: list[str] = []  # the cases for which `merge` had to choose between two versions
