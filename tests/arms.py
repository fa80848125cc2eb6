"""Evidence from numpy functions, made by the worker's own recorder, for tests that need no TensorFlow."""

from tfmatrix.store.documents import Evidence, Fixture
from tfmatrix.store.results import load_evidence
from tfmatrix.worker.recording.recorder import Recorder
from tfmatrix.worker.shared import scheme


def arm(store, step, x, units=1024, nudges=scheme.NUDGES):
    """`step(x)` gives a dict of arrays."""
    recorder = Recorder(lambda data, digest="": store.put_blob(bytes(data), digest))
    for number in (0, 0, *nudges):
        recorder.add(step(scheme.nudge(x, number, units)))
    fixture = Fixture(scheme=scheme.SCHEME, inputs={}, variables={}, nudge=units, movable=bool(nudges))
    return load_evidence(store, store.put(Evidence(status="ok", start=fixture.start, **recorder.finish())), fixture)
