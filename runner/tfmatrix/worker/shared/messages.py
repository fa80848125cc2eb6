"""What the controller and a worker say to each other. `wire.py` turns these into bytes.

A worker opens with `Machine`. The controller then sends the `Blob`s that a job needs and a `StartJob`, and the worker
sends back the job's `Blob`s and an `Answer`. Several jobs may run at once. A worker that cannot go on says `Stopping`.
A job may ask for a `Download` as it runs, and the controller then sends a `Blob` and a `Delivery`.
"""

from __future__ import annotations

import enum
from dataclasses import dataclass, field
from typing import Any, ClassVar, Dict, Union

Json = Dict[str, Any]


# ---- What a request is about


@dataclass(frozen=True)
class StepPlace:
    """Where a captured script's first training step is."""

    site: str  # the user's lines that lead to its start, as in "train.py:40 > model.py:12"
    count: int = 1  # which of the script's visits there it is
    # For an eager step: which of those lines is in the function that holds all of it, and its last statement's line.
    depth: int = 0
    last_line: int | None = None


@dataclass(frozen=True)
class CaseFacts:
    """What a case turned out to have when it was imported. Evidence stores these fields under their names."""

    has_build: bool = False
    has_reference: bool = False
    steps: int = 1
    wrap: bool = True
    own_weights: bool = False
    reseed: bool = False
    first_step: StepPlace | None = None  # of a captured script that trains
    loading_needs: list[str] = field(default_factory=list)  # what a saved model takes beyond a plain load_model()

    @property
    def trains(self) -> bool:
        return self.first_step is not None


@dataclass(frozen=True)
class CaseSpec:
    loader: str  # a module of `loaders`
    entry: str  # its place among `files`
    files: dict[str, str]  # the digest of each file, by its place in the working folder
    import_path: list[str]
    options: Json  # the keys of its entry in the matrix file that its loader reads
    facts: CaseFacts | None = None  # None until `Describe` has succeeded

    @property
    def is_captured(self) -> bool:
        return self.loader == "capture"


IN_PLACE_ROOT = "/in-place"  # a container has the data that is read in place below this folder, at its full path


@dataclass(frozen=True)
class InPlace:
    """A file, or a folder of very many, that is not sent to a cell."""

    place: str
    path: str  # on the controller's machine
    size: int
    is_folder: bool = False
    is_too_large_to_copy: bool = False  # for each job, even where nothing else keeps writes from it


@dataclass(frozen=True)
class Layout:
    """What a captured script finds around it. A place may be absolute, or start with `../` or `~/`."""

    folders: list[str]
    copied: dict[str, str]  # the digest of each file, by its place
    programs: list[str]  # those of `copied` that may be executed
    in_place: list[InPlace]  # the smallest first


@dataclass(frozen=True)
class Shelter:
    """How a captured script is housed in a cell."""

    layout: str  # the blob of its `Layout`, which may name very many files
    is_container: bool = False
    may_be_unprotected: bool = False  # whether the user has agreed to that
    # The worker fills these in.
    overlay: str = ""  # its kind, if the host allows one
    written: list[str] = field(default_factory=list)  # the places of data in place that the script writes to

    @property
    def is_protected(self) -> bool:
        return self.is_container or bool(self.overlay)


@dataclass(frozen=True)
class ModeSpec:
    runner: str  # a module of `runners`
    disables_grappler: bool = False
    passes_off: list[str] = field(default_factory=list)
    only_infers: bool = False  # whether the forward pass runs in the place of the step
    counterpart: ModeSpec | None = None  # for a mode that converts: how TensorFlow runs the same forward pass


@dataclass(frozen=True)
class ArraySpec:
    dtype: str
    shape: list[int]
    blob: str


@dataclass(frozen=True)
class FixtureSpec:
    """The part of a stored fixture that a worker makes and reads. `store.documents.Fixture` explains the fields."""

    scheme: str
    inputs: dict[str, ArraySpec]
    variables: dict[str, ArraySpec]
    nudge: int
    movable: bool
    still: list[str]
    keras: bool
    changed: list[str] = field(default_factory=list)
    sixteen_bit: bool = False
    pushed: list[str] = field(default_factory=list)
    traits: list[str] = field(default_factory=list)
    longest_sum: int = 0
    cross_entropy: float | None = None
    bfloat16_products: int = 0


# ---- Tasks


@dataclass(frozen=True)
class Task:
    module: ClassVar[str]  # the module of `tasks` that does it
    # Whether its process must be a new interpreter, and not a fork of one that has imported TensorFlow.
    needs_new_interpreter: ClassVar[bool] = False
    # Whether its answer has what it printed even when it succeeds.
    keeps_log: ClassVar[bool] = False
    # Whether it counts as an arm in what a run says that it ran and reused.
    is_arm: ClassVar[bool] = True

    def blobs(self) -> list[str]:
        """The blobs that it reads, apart from the case's files and the fixture's arrays."""
        return []


@dataclass(frozen=True)
class Probe(Task):
    """Find out what is really in effect in a cell."""

    module = "probe"
    keeps_log = True
    is_arm = False


@dataclass(frozen=True)
class Describe(Task):
    """Import the case, and report its `CaseFacts`."""

    module = "describe"
    is_arm = False
    functions_eagerly: bool = False  # whether a tf.function that the import calls runs op by op


@dataclass(frozen=True)
class Freeze(Task):
    """Make the case's fixture. Where its step fails in the request's mode, the next of `other_modes` is tried."""

    module = "freeze"
    is_arm = False
    other_modes: list[ModeSpec]
    earlier: FixtureSpec | None = None  # what the try in an earlier mode froze


@dataclass(frozen=True)
class RunArm(Task):
    """Run the step on the fixture, on it again, and on three nudges of it."""

    module = "arm"
    # Whether another mode of the case is traced, and so can follow a long run's last-bit change more cheaply.
    has_traced_mode: bool = False


@dataclass(frozen=True)
class RunReference(Task):
    """Run the case's reference() on the inputs that an arm gets."""

    module = "reference"
    is_arm = False


@dataclass(frozen=True)
class RunScript(Task):
    """Run a script as written, once in each of two processes."""

    module = "script"
    needs_new_interpreter = True
    first_run: dict[str, ArraySpec | None] | None = None  # the outputs of the first process


@dataclass(frozen=True)
class RunToTheEnd(Task):
    """Run a captured script that trains to its end, with little training. It records no tensor."""

    module = "to_the_end"


@dataclass(frozen=True)
class MeasureCost(Task):
    """Time the step's first call and its later ones. The job's peak is its memory."""

    module = "cost"
    is_arm = False


@dataclass(frozen=True)
class ReadGraphs(Task):
    """Report the graphs that the step really runs."""

    module = "graphs"


@dataclass(frozen=True)
class Watch(Task):
    """Run the step, and report each layer's output."""

    module = "watch"
    sparing: bool  # whether to leave out the outputs that a rewrite might merge away
    is_judged: bool = False  # whether to record them under the nudges too, as the rule needs them
    without_draws: bool = False  # whether random layers are to be off, as they are on another back end of Keras


@dataclass(frozen=True)
class FollowStages(Task):
    """Run an arm that records what each stage of the first step gives: layers, loss, gradients and update."""

    module = "stages"
    gradients: dict[str, ArraySpec] = field(default_factory=dict)  # what the optimizers get in the place of their own
    makes_dense: bool = False  # whether they get sparse gradients as dense ones
    hands_back_gradients: bool = False  # whether to run once, for the gradients that they get

    def blobs(self) -> list[str]:
        return [array.blob for array in self.gradients.values()]


@dataclass(frozen=True)
class TraceOps(Task):
    """Write down the ops of the step's graphs, and the values that go into them."""

    module = "trace"
    may_crash: bool = False  # whether to say, if the process dies, at which op
    stop_at: int | None = None  # the count of such an op, which is then written down and not run


@dataclass(frozen=True)
class RunOps(Task):
    """Run the function `f` that `code` defines, as an arm runs a step. It needs a fixture, and no case."""

    module = "ops"
    is_arm = False
    code: str
    hands_back_values: bool = False  # whether to run it once, for its outputs in full


@dataclass(frozen=True)
class RunMinimal(Task):
    """Run a script in a Python of its own, and report its exit status and what it printed."""

    module = "minimal"
    is_arm = False
    script: str
    unset: list[str]  # the cell's variables that its reader will not have


@dataclass(frozen=True)
class Pin(Task):
    """Run an arm with its ReLU and max-pool decisions pinned. That is its second look."""

    module = "pin"
    decisions: str | None = None  # the blob that has them; without one, the arm's own are used and kept

    def blobs(self) -> list[str]:
        return [self.decisions] if self.decisions else []


@dataclass(frozen=True)
class ShowTensors(Task):
    """Run the step twice without the random layers `layers_off`, and hand back the tensors `names` in full."""

    module = "show"
    names: list[str]
    layers_off: list[str]


@dataclass(frozen=True)
class RunInFloat64(Task):
    """Run the step in float64, and report the tensors `names`."""

    module = "float64"
    names: list[str]


@dataclass(frozen=True)
class FindKerasUse(Task):
    """Report whether loading, building and running the case imports Keras or calls any of its code."""

    module = "keras_use"
    is_arm = False


@dataclass(frozen=True)
class Request:
    task: Task
    settings: Json  # the value of each axis that is a setting
    case: CaseSpec | None = None
    fixture: FixtureSpec | None = None
    mode: ModeSpec | None = None
    shelter: Shelter | None = None
    variables: dict[str, str] = field(default_factory=dict)  # those of the user's shell that are passed on


# ---- Results


class Cause(enum.Enum):
    """Why a job has no result. Evidence stores the values."""

    EXCEPTION = "exception"  # the case or TensorFlow raised
    CASE_RULE = "case-rule"  # the case breaks a rule of tfmatrix
    CONVERTER = "converter"  # the model does not convert
    RUNTIME = "runtime"  # it converts, and its runtime does not load or run it
    SCRIPT_EXIT = "script-exit"  # a script ended with a status other than 0
    EXIT = "exit"  # the process exited before it had a result
    SIGNAL = "signal"
    TIMEOUT = "timeout"
    MEMORY = "memory"
    UNSUPPORTED = "unsupported"  # the case cannot exist in this mode or version
    DISK_FULL = "disk-full"
    NO_TENSORFLOW = "no-tensorflow"  # the environment's TensorFlow cannot be imported
    WORKER = "worker"  # the worker itself could not do its part
    UNPROTECTED = "unprotected"  # a script's writes cannot be contained, and the user has not been asked
    NO_DATA = "no-data"  # data that the case needs could not be brought to the cell


_STATUSES = {
    Cause.EXCEPTION: "error",
    Cause.CASE_RULE: "error",
    Cause.CONVERTER: "error",
    Cause.RUNTIME: "error",
    Cause.SCRIPT_EXIT: "error",
    Cause.EXIT: "crash",
    Cause.SIGNAL: "crash",
    Cause.TIMEOUT: "crash",
    Cause.MEMORY: "crash",
    Cause.UNSUPPORTED: "unsupported",
    Cause.DISK_FULL: "not-run",
    Cause.NO_TENSORFLOW: "not-run",
    Cause.WORKER: "not-run",
    Cause.UNPROTECTED: "not-run",
    Cause.NO_DATA: "not-run",
}


@dataclass(frozen=True)
class Failure:
    cause: Cause
    detail: str  # one line for people; no code may search it
    exception: str = ""  # the name of its class
    message: str = ""  # the exception's own words
    limit: float | None = None  # the limit that it passed, in seconds or bytes
    ending: str = ""  # the name of the signal, or the exit status
    place: str = ""  # FILE:LINE of the case's own code, if the exception passed through it
    source_line: str = ""  # the code at that place
    op: str = ""  # the op or the node that raised
    is_of_the_machine: bool = False  # such as a missing file or a lack of memory, which a later run may not meet

    @property
    def status(self) -> str:
        """The status of the evidence that it leaves."""
        return _STATUSES[self.cause]


@dataclass(frozen=True)
class Recording:
    """The tensors of an arm. `store.documents.Evidence` stores the fields under their names, and explains them."""

    scheme: str
    tensors: Json
    values: str
    unmatched: dict[str, str] = field(default_factory=dict)
    same: list[list[str]] = field(default_factory=list)
    drift: Json | None = None
    random_layers: list[str] = field(default_factory=list)
    draws: Json = field(default_factory=dict)
    has_fixed_shuffles: bool = False
    truncates_products: bool = False
    further: list[Json] = field(default_factory=list)
    fixed_signs: Json | None = None
    extra: Json = field(default_factory=dict)
    pinning: Json | None = None
    replays: list[Json] = field(default_factory=list)
    counterpart: Json | None = None
    runtime_keeps_state: bool = False
    keras_backend: str = ""


@dataclass(frozen=True)
class Observation:
    """What a probe or an experiment saw."""

    extra: Json


@dataclass(frozen=True)
class Frozen:
    fixture: FixtureSpec
    # False if the step never ran. Then its nudge is a guess, and it lacks the variables that a first call makes.
    is_measured: bool
    may_end_otherwise: bool = False  # whether the step failed for a reason that a later run may not meet


Result = Union[Failure, Recording, Observation, Frozen, CaseFacts]


@dataclass(frozen=True)
class RunAgain:
    """Not a result: the job goes on in a new process, with this request."""

    request: Request


@dataclass(frozen=True)
class Report:
    """What a job's process leaves for the worker's main loop."""

    result: Result | RunAgain
    notes: list[str]
    is_provisional: bool = False  # the job is still at work, and this stands if it hangs or dies


# ---- The conversation


@dataclass(frozen=True)
class Machine:
    """Where a worker runs. Results store these fields under their names, apart from `free_memory`."""

    cpu: str
    instruction_sets: list[str]
    memory: int
    free_memory: int
    platform: str
    os: str
    libc: str
    cores: int
    python: str
    python_build: str
    visible_cores: int = 0  # of which TensorFlow takes its count of threads; `cores` are those that it may keep busy

    @property
    def kind_of_cpu(self) -> tuple[str, tuple[str, ...], int]:
        """All of the hardware that can change a result."""
        return self.cpu, tuple(self.instruction_sets), self.visible_cores


@dataclass(frozen=True)
class Limits:
    timeout: float  # seconds
    memory: int  # bytes


@dataclass(frozen=True)
class Blob:
    """Its bytes follow as the payload."""

    digest: str
    job: int | None = None  # the job that made it, if it comes from the worker


@dataclass(frozen=True)
class StartJob:
    job: int
    request: Request
    limits: Limits
    # The digests of the only full tensors to send back, unless all of them together are small. None stands for all.
    wanted_tensors: list[str] | None = None


@dataclass(frozen=True)
class OutsideUse:
    """What a job took from outside its case's files."""

    paths: list[list[str]] = field(default_factory=list)  # each with the way and the result of `fingerprints.of_path`
    variables: list[str] = field(default_factory=list)  # those that the case read before its first step
    uses_network: bool = False


@dataclass(frozen=True)
class Answer:
    job: int
    result: Result
    notes: list[str] = field(default_factory=list)
    log: str = ""  # the end of what the job printed
    seconds: float = 0.0
    peak: int = 0  # bytes of memory
    was_cut_short: bool = False  # by a limit
    was_killed_from_outside: bool = False  # then another try may end differently
    outside: OutsideUse = field(default_factory=OutsideUse)
    machine: Machine | None = None  # the controller fills it in, where a scheduler has chosen the machine

    @property
    def may_end_otherwise(self) -> bool:
        """Whether it ended for a reason that is not the case's doing."""
        return self.was_killed_from_outside or (isinstance(self.result, Failure) and self.result.is_of_the_machine)


@dataclass(frozen=True)
class KerasFile:
    """What a call of `get_file` says about its file."""

    folder: str  # below Keras's home
    names: list[str]  # under which some version of Keras would have saved it there
    hash: str = ""  # its SHA-256 or MD5
    is_forced: bool = False


@dataclass(frozen=True)
class Download:
    job: int
    name: str  # tells it from the job's others
    url: str
    headers: dict[str, str]
    keras_file: KerasFile | None = None


@dataclass(frozen=True)
class Delivery:
    job: int
    name: str
    blob: str = ""  # empty if the download failed
    headers: dict[str, str] = field(default_factory=dict)
    status: int = 0  # of the server's refusal
    reason: str = ""  # why it failed


@dataclass(frozen=True)
class Stopping:
    """The worker ends, for this reason."""

    failure: Failure
