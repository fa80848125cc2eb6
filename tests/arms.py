"""Evidence from numpy functions, made by the worker's own recorder, for tests that need no TensorFlow."""

import hashlib

import numpy as np
from tfmatrix.judge.tensors import TensorRuns
from tfmatrix.store.documents import Evidence, Fixture
from tfmatrix.store.results import load_evidence
from tfmatrix.worker.recording.recorder import Recorder
from tfmatrix.worker.shared import scheme


def arm(store, step, x, units=1024, nudges=scheme.NUDGES):
    """Run `step(x)`, which returns a dict of arrays, as a worker would run an arm."""

    def keep(data, digest=""):
        return store.put_blob(bytes(data), digest)

    recorder = Recorder(keep)
    for number in (0, 0, *nudges):
        recorder.add(step(scheme.nudge(x, number, units)))

    fixture = Fixture(scheme=scheme.SCHEME, inputs={}, variables={}, nudge=units, movable=bool(nudges))
    evidence = Evidence(status="ok", start=fixture.start, **recorder.finish())
    return load_evidence(store, store.put(evidence), fixture)


def tensor_runs(arrays, start=None):
    """Record one tensor from its value in each run, with the unnudged run first. A variable has a `start`."""
    blobs = {}

    def keep(data, digest=""):
        digest = digest or hashlib.sha256(data).hexdigest()
        blobs[digest] = data
        return digest

    recorder = Recorder(keep)
    for array in (arrays[0], *arrays):  # a recorder expects the unnudged run twice
        recorder.add({"y": array}, None if start is None else {"y": start})

    evidence = Evidence(status="ok", **recorder.finish())
    unnudged, _, *nudged = evidence.tensors["y"].runs
    return TensorRuns([unnudged, *nudged], np.frombuffer(blobs[evidence.values]))
