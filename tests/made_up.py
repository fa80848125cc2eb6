"""Results made without TensorFlow, from numpy functions that go through the real recorder."""

import dataclasses

import numpy as np
from tfmatrix import digests
from tfmatrix.judge.rows import figures_of, judge
from tfmatrix.plan.cells import Cell, Environment, Settings
from tfmatrix.plan.kinds import CASE
from tfmatrix.plan.modes import REFERENCE
from tfmatrix.store.content import ContentStore
from tfmatrix.store.documents import Arm, CaseRecord, CellRecord, Cost, Evidence, Fixture, Manifest, StoredArray
from tfmatrix.store.figures import keep_figures
from tfmatrix.store.publish import publish
from tfmatrix.store.results import Results
from tfmatrix.worker.recording.recorder import Recorder
from tfmatrix.worker.shared import scheme

SOURCE = "import tensorflow as tf\n\n\ndef step(x):\n    return {'y': 2 * x}\n"
NOT_RUN = Evidence(status="not-run", detail="the host did not answer")
UNSUPPORTED = Evidence(status="unsupported", detail="no wheel")
CRASH = Evidence(status="crash", detail="died of SIGFPE")
NUDGE = 1024


def right(x):
    return {"y": 2 * x, "z": np.sin(100 * x)}


def wrong(x):
    return {**right(x), "y": 2.1 * x}


def rounded(x):
    return {**right(x), "y": (x / np.float32(3)) * np.float32(6)}


def amplified(x):
    """Adds an error of about 5e-4 that depends on the input's last bits, to an output that is sensitive to them."""
    seed = int(x.view(np.uint32).sum()) % 2**32
    noise = np.random.RandomState(seed).normal(0, 5e-4, x.shape).astype(x.dtype)
    return {**right(x), "z": np.sin(100 * x) + noise}


def error(exception="ValueError", detail="bad shape", **more):
    return Evidence(status="error", exception=exception, detail=f"{exception}: {detail}", **more)


def cost(step=(1.0, 1.0, 1.0), memory=(5e8, 5e8, 5e8), run="one"):
    return Cost(run=run, step=step, first_call=[2.0] * len(step), memory=memory)


def cell(tensorflow, name="", host="local", installed=None, keras_backend="tensorflow", **settings):
    environment = Environment(
        tensorflow=tensorflow,
        version=tensorflow,
        keras="default",
        python="3.11",
        platform="linux/amd64",
        keras_backend=keras_backend,
    )
    planned = Cell(environment, Settings(**settings), host)

    packages = {"tensorflow-cpu": tensorflow, "six": "1.17.0"}
    packages.update(installed or {})
    return CellRecord(
        id=planned.id,
        axes=planned.axes,
        name=name,
        packages=packages,
        backend="venv",
        machine={"cpu": "a CPU", "python": "3.11.7"},
        in_effect={"tensorflow": tensorflow},
    )


@dataclasses.dataclass
class Run:
    """Collects arms with `add`, and then writes them as results with `write`."""

    folder: object
    seed: int = 0
    size: int = 40
    source: str = SOURCE
    files: dict = dataclasses.field(default_factory=dict)

    def __post_init__(self):
        self.store = ContentStore(self.folder.with_suffix(".store"))
        self.cells = {}  # by id
        self.modes = {}  # by case
        self.arms = []
        self._recorded = {}

        self.x = np.random.RandomState(self.seed).standard_normal(self.size).astype(np.float32)
        stored = StoredArray(dtype="float32", shape=[self.size], blob=self.store.put_blob(self.x.tobytes()))
        self.fixture = Fixture(scheme=scheme.SCHEME, inputs={"x": stored}, variables={}, nudge=NUDGE, movable=True)

    def evidence(self, function):
        """Gives the evidence of an arm whose step is this function of `x`."""
        if function not in self._recorded:
            self._recorded[function] = self._record(function)
        return self._recorded[function]

    def add(self, case, cell, **modes):
        """Adds an arm for each mode. A mode's value is a function of the input `x`, or ready evidence."""
        self.cells[cell.id] = cell
        for mode, outcome in modes.items():
            modes_of_case = self.modes.setdefault(case, [])
            if mode != REFERENCE and mode not in modes_of_case:
                modes_of_case.append(mode)

            evidence = self.evidence(outcome) if callable(outcome) else outcome
            arm = Arm(
                case=case,
                cell=cell.id,
                mode=mode,
                evidence=self.store.put(evidence),
                fixture=self.store.put(self.fixture),
            )
            self.arms.append(arm)
        return self

    def with_costs(self, *costs):
        """Gives each arm so far its cost, in order."""
        self.arms = [arm.model_copy(update={"cost": each}) for arm, each in zip(self.arms, costs, strict=True)]
        return self

    def write(self, **more):
        """Writes the results, with the first cell as the baseline. `more` has further fields of the manifest."""
        cells = list(self.cells.values())
        manifest = Manifest(
            tfmatrix="0.1.0",
            created="2026-01-01T00:00:00+00:00",
            baseline=cells[0].id,
            cells=cells,
            cases=self._cases(),
            arms=self.arms,
            **more,
        )

        figures = figures_of(judge(Results(manifest, self.store)))
        keep_figures(self.store, figures)
        publish(manifest, self.store, figures, self.folder, "")
        return self.folder

    def _record(self, function):
        recorder = Recorder(self._keep)
        # The fixture itself, which is number 0, runs twice.
        for number in (0, 0, *scheme.NUDGES):
            recorder.add(function(scheme.nudge(self.x, number, NUDGE)))
        return Evidence(status="ok", start=self.fixture.start, code=digests.of_data(self.source), **recorder.finish())

    def _keep(self, data, digest=""):
        return self.store.put_blob(bytes(data), digest)

    def _cases(self):
        contents = {"case.py": self.source.encode(), **self.files}
        files = {path: self.store.put_blob(data) for path, data in contents.items()}

        cases = []
        for name, modes in self.modes.items():
            case = CaseRecord(name=name, kind=CASE.name, entry="case.py", files=files, import_path=["."], modes=modes)
            cases.append(case)
        return cases


def many_cells(folder, count=200):
    """Makes a run of one case in three modes. Every seventh cell has a fault, and a few raise or did not run."""
    xla_failures = {11: error(), 12: NOT_RUN, 13: UNSUPPORTED}

    run = Run(folder)
    for number in range(count):
        # Each version has 20 cells: 1 to 10 threads, with oneDNN off and on.
        version, within_version = divmod(number, 20)
        place = cell(f"2.{12 + version}.0", onednn=number % 2 == 1, threads=1 + within_version // 2)

        if number % 7 == 3:
            graph = wrong
        elif number % 5 == 1:
            graph = amplified
        else:
            graph = rounded
        run.add("wide", place, eager=right, graph=graph, xla=xla_failures.get(number % 50, rounded))
    return run
