"""Results made without TensorFlow, from numpy functions that go through the real recorder."""

import dataclasses

import numpy as np
from tfmatrix import digests
from tfmatrix.judge.rows import figures_of, judge
from tfmatrix.plan.cells import Cell, Environment, Settings
from tfmatrix.store.content import ContentStore
from tfmatrix.store.documents import Arm, CaseRecord, CellRecord, Evidence, Fixture, Manifest, StoredArray
from tfmatrix.store.figures import keep_figures
from tfmatrix.store.publish import publish
from tfmatrix.store.results import Results
from tfmatrix.worker.recording.recorder import Recorder
from tfmatrix.worker.shared import scheme

SOURCE = "import tensorflow as tf\n\n\ndef step(x):\n    return {'y': 2 * x}\n"
NOT_RUN = Evidence(status="not-run", detail="the host did not answer")
UNSUPPORTED = Evidence(status="unsupported", detail="no wheel")


def right(x):
    return {"y": 2 * x, "z": np.sin(100 * x)}


def wrong(x):
    return {**right(x), "y": 2.1 * x}


def rounded(x):
    return {**right(x), "y": (x / np.float32(3)) * np.float32(6)}


def amplified(x):
    """An error of about 5e-4 that depends on the input's last bits, in an output that is sensitive to them."""
    seed = int(x.view(np.uint32).sum())
    return {
        **right(x),
        "z": np.sin(100 * x) + np.random.RandomState(seed % 2**32).normal(0, 5e-4, x.shape).astype(x.dtype),
    }


def error(exception="ValueError", detail="bad shape", **more):
    return Evidence(status="error", exception=exception, detail=f"{exception}: {detail}", **more)


def cell(tensorflow, name="", host="local", installed=None, **settings):
    planned = Cell(Environment(tensorflow, tensorflow, "default", "3.11", "linux/amd64"), Settings(**settings), host)
    packages = {"tensorflow-cpu": tensorflow, "six": "1.17.0", **(installed or {})}
    recorded = {"machine": {"cpu": "a CPU", "python": "3.11.7"}, "in_effect": {"tensorflow": tensorflow}}
    return CellRecord(id=planned.id, axes=planned.axes, name=name, packages=packages, backend="venv", **recorded)


@dataclasses.dataclass
class Run:
    """Add arms, and then write. Each mode's value is a function of the input `x`, or evidence of a failure."""

    folder: object
    seed: int = 0
    size: int = 40
    source: str = SOURCE
    files: dict = dataclasses.field(default_factory=dict)

    def __post_init__(self):
        self.store, self.cells, self.modes, self.arms = ContentStore(self.folder.with_suffix(".shelf")), {}, {}, []
        self.x = np.random.RandomState(self.seed).standard_normal(self.size).astype(np.float32)
        stored = StoredArray(dtype="float32", shape=[self.size], blob=self.store.put_blob(self.x.tobytes()))
        self.fixture = Fixture(scheme=scheme.SCHEME, inputs={"x": stored}, variables={}, nudge=1024, movable=True)
        self._recorded = {}

    def evidence(self, function):
        if function not in self._recorded:
            recorder = Recorder(lambda data, digest="": self.store.put_blob(bytes(data), digest))
            for number in (0, 0, *scheme.NUDGES):
                recorder.add(function(scheme.nudge(self.x, number, 1024)))
            self._recorded[function] = Evidence(
                status="ok", start=self.fixture.start, code=digests.of_data(self.source), **recorder.finish()
            )
        return self._recorded[function]

    def add(self, case, cell, **modes):
        self.cells[cell.id] = cell
        for mode, outcome in modes.items():
            self.modes.setdefault(case, {}).update({} if mode == "reference" else {mode: None})
            evidence = self.store.put(self.evidence(outcome) if callable(outcome) else outcome)
            self.arms.append(
                Arm(case=case, cell=cell.id, mode=mode, evidence=evidence, fixture=self.store.put(self.fixture))
            )
        return self

    def write(self, **more):
        contents = {"case.py": self.source.encode(), **self.files}
        files = {place: self.store.put_blob(data) for place, data in contents.items()}
        cases = [
            CaseRecord(name=name, kind="case", entry="case.py", files=files, import_path=["."], modes=list(modes))
            for name, modes in self.modes.items()
        ]
        about = {"tfmatrix": "0.1.0", "created": "2026-01-01T00:00:00+00:00", "baseline": next(iter(self.cells))}
        manifest = Manifest(**about, cells=list(self.cells.values()), cases=cases, arms=self.arms, **more)
        figures = figures_of(judge(Results(manifest, self.store)))
        keep_figures(self.store, figures)
        publish(manifest, self.store, figures, self.folder, "")
        return self.folder


def many_cells(folder, count=200):
    """One case in three modes. Every seventh cell has a fault, and a few raise or did not run."""
    run = Run(folder)
    for number in range(count):
        place = cell(f"2.{12 + number // 20}.0", onednn=bool(number % 2), threads=1 + number % 20 // 2)
        graph = wrong if number % 7 == 3 else amplified if number % 5 == 1 else rounded
        xla = {11: error(), 12: NOT_RUN, 13: UNSUPPORTED}.get(number % 50, rounded)
        run.add("wide", place, eager=right, graph=graph, xla=xla)
    return run
