"""The modes: the ways to run one step. A new mode needs a record here and a module in `worker/runners`."""

from collections.abc import Iterable
from dataclasses import dataclass

from tfmatrix.plan.versions import Release

# An arm that runs a case's reference() is stored under this name, in the place of a mode.
REFERENCE = "reference"
# An arm that runs a whole script as it is written is stored under this name. No other mode is compared with it.
SCRIPT = "script"


@dataclass(frozen=True, kw_only=True)
class Mode:
    name: str
    # The module of `worker/runners` that runs a step in this way.
    runner: str
    # Whether the step is traced into a graph. If it is not, it runs op by op, which is slow and fuses nothing.
    is_traced: bool = True
    # Whether Grappler is switched off for the whole process.
    disables_grappler: bool = False
    # Whether Grappler's passes rewrite the step, so that `explain` can switch them off one by one.
    has_passes: bool = False
    # The mode that is the same but for Grappler, and the one that is the same but for XLA, where there is one.
    without_grappler: "Mode | None" = None
    without_xla: "Mode | None" = None
    # Whether a fixture may be frozen in it. Such modes are tried in the table's order, since a step may work in only
    # one: tf.gradients needs a graph, and a channels-first convolution may too.
    can_freeze: bool = False
    # The first TensorFlow that has it, and what it is that older ones lack.
    since: Release = (0, 0)
    needs: str = ""
    # If it converts the forward pass: the name of the runtime that runs it, and the packages of its environment.
    runtime: str = ""
    packages: tuple[str, ...] = ()
    # Whether a converted model can be held against it. That takes eager execution.
    can_be_counterpart: bool = True

    @property
    def is_converted(self) -> bool:
        return bool(self.runtime)

    def why_impossible(self, tensorflow: Release) -> str | None:
        if tensorflow >= self.since:
            return None
        major, minor = self.since
        return f"{self.needs} came with TensorFlow {major}.{minor}"


EAGER = Mode(name="eager", runner="eager", is_traced=False, can_freeze=True)
GRAPH_NO_GRAPPLER = Mode(name="graph-no-grappler", runner="graph", disables_grappler=True)
GRAPH = Mode(name="graph", runner="graph", has_passes=True, without_grappler=GRAPH_NO_GRAPPLER, can_freeze=True)
XLA = Mode(name="xla", runner="xla", without_xla=GRAPH, since=(2, 1), needs="XLA for a tf.function")
SESSION = Mode(name="session", runner="session", has_passes=True, can_freeze=True, can_be_counterpart=False)


def _converted(name: str, runtime: str, packages: tuple[str, ...]) -> Mode:
    return Mode(
        name=name,
        runner=name,
        runtime=runtime,
        packages=packages,
        can_be_counterpart=False,
        since=(2, 8),
        needs=f"what tfmatrix needs to convert for {runtime}",
    )


LITERT = _converted("litert", "LiteRT", packages=("ai-edge-litert",))
ONNX = _converted("onnx", "ONNX Runtime", packages=("tf2onnx", "onnxruntime"))

MODES: dict[str, Mode] = {mode.name: mode for mode in (EAGER, GRAPH, GRAPH_NO_GRAPPLER, XLA, SESSION, LITERT, ONNX)}
DEFAULT_MODES = (EAGER.name, GRAPH.name)


def is_converted(name: str) -> bool:
    """A script's own mode and the reference have no record, and convert nothing."""
    return name in MODES and MODES[name].is_converted


def counterpart_among(names: Iterable[str]) -> Mode | None:
    """Pick the mode that a converted model is held against: the first that can run its forward pass."""
    for name in names:
        if name in MODES and MODES[name].can_be_counterpart:
            return MODES[name]
    return None
