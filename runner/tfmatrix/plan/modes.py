"""The modes: the ways to run one step. A new mode needs a record here and a module in `worker/runners`."""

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

    def why_impossible(self, tensorflow: Release) -> str | None:
        if tensorflow >= self.since:
            return None
        major, minor = self.since
        return f"{self.needs} came with TensorFlow {major}.{minor}"


EAGER = Mode(name="eager", runner="eager", is_traced=False, can_freeze=True)
GRAPH_NO_GRAPPLER = Mode(name="graph-no-grappler", runner="graph", disables_grappler=True)
GRAPH = Mode(name="graph", runner="graph", has_passes=True, without_grappler=GRAPH_NO_GRAPPLER, can_freeze=True)
XLA = Mode(name="xla", runner="xla", without_xla=GRAPH, since=(2, 1), needs="XLA for a tf.function")
SESSION = Mode(name="session", runner="session", has_passes=True, can_freeze=True)

MODES: dict[str, Mode] = {mode.name: mode for mode in (EAGER, GRAPH, GRAPH_NO_GRAPPLER, XLA, SESSION)}
DEFAULT_MODES = (EAGER.name, GRAPH.name)
