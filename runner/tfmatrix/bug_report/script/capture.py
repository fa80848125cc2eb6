"""Write capture.zip, with which reproduce.py runs what only the worker can, such as a captured script's step."""

import io
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass

from tfmatrix import shipped
from tfmatrix.bug_report.reported_row import Check, Subject
from tfmatrix.bug_report.script import watching
from tfmatrix.bug_report.script.watching import Watch
from tfmatrix.errors import Problem
from tfmatrix.plan import axes, modes
from tfmatrix.store import specs
from tfmatrix.store.content import ContentStore
from tfmatrix.store.documents import Damaged
from tfmatrix.worker.shared import wire
from tfmatrix.worker.shared.messages import Describe, Limits, ModeSpec, Request, RunToTheEnd, ShowTensors, StartJob

FILE = "capture.zip"

_NO_LIMIT = 1 << 60


@dataclass(frozen=True, kw_only=True)
class GivenCapture:
    mode: str
    other_mode: str
    expected_failure: list[str]  # the status and the exception; empty if the arm did not fail


def work_out(subject: Subject) -> GivenCapture:
    evidence = subject.arm.evidence
    has_failed = evidence.status != "ok"
    return GivenCapture(
        mode=subject.mode,
        other_mode=subject.other_mode,
        expected_failure=[evidence.status, evidence.exception] if has_failed else [],
    )


def archive(subject: Subject, watches: Sequence[Watch], store: ContentStore) -> bytes:
    mode_names = {subject.mode}
    if subject.check is Check.MODE:
        mode_names.add(subject.other_mode)

    recorded = subject.arm.evidence.limit
    limits = Limits(timeout=recorded.get("timeout", _NO_LIMIT), memory=int(recorded.get("memory", _NO_LIMIT)))
    entries = _fixture_blobs(subject, store)
    for name in mode_names:
        entries[f"requests/{name}.json"] = wire.encode(StartJob(0, _request(subject, name, watches), limits))

    # Nothing is compressed, so that the search for private names sees all of it.
    packed = io.BytesIO(shipped.worker_code())
    with zipfile.ZipFile(packed, "a") as appended:
        for name in sorted(entries):
            appended.writestr(zipfile.ZipInfo(name), entries[name])
    return packed.getvalue()


def _fixture_blobs(subject: Subject, store: ContentStore) -> dict[str, bytes]:
    if subject.arm.fixture is None or subject.mode == modes.SCRIPT:
        return {}
    try:
        return {f"blobs/{digest}": store.blob(digest) for digest in subject.arm.fixture.blobs()}
    except Damaged:
        raise Problem("these results lack the script's batch and weights; use the run's own folder") from None


def _request(subject: Subject, mode_name: str, watches: Sequence[Watch]) -> Request:
    """The request has no facts, so that the step is found anew in a script that was edited."""
    settings = {axis.name: subject.cell.axes[axis.name] for axis in axes.of_part(axes.Part.SETTING)}
    case = specs.of_case(subject.case, facts=None)
    if mode_name == modes.SCRIPT:
        return Request(RunToTheEnd(), settings, case)

    fixture = subject.arm.fixture
    if fixture is None:  # the script failed before its step
        return Request(Describe(), settings, case)
    if mode_name not in modes.MODES:
        raise Problem(f"a script cannot run a step in the mode {mode_name!r}; pick another row with --mode")

    layers_off = {*subject.arm.evidence.layers_off, *subject.other.evidence.layers_off}
    task = ShowTensors(watching.tensor_names(watches), sorted(layers_off))
    return Request(task, settings, case, specs.of_fixture(fixture), _mode_of(subject, mode_name))


def _mode_of(subject: Subject, name: str) -> ModeSpec:
    if modes.is_converted(name):
        return specs.of_converted_mode(modes.MODES[name], subject.case)
    if modes.is_converted(subject.mode):
        return specs.of_counterpart(subject.case)
    return specs.of_mode(modes.MODES[name])
