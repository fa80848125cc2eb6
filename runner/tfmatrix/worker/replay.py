"""Do a bug report's request with no controller, in the Python that runs its reproduce.py.

The report's capture.zip holds this code, a request for each mode in requests/, and the fixture's bytes in blobs/.
"""

from __future__ import annotations

import dataclasses
import hashlib
import importlib.util
import os
import select
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Any, Dict, NamedTuple

import numpy as np

from .recording import arrays
from .server import startup
from .server.folders import blobs_folder
from .server.job_process import JobProcess
from .server.shelters import Shelters
from .shared import wire
from .shared.messages import Answer, ArraySpec, Delivery, Failure, Layout, Observation, Request, Shelter, StartJob

Tensors = Dict[str, Any]

_WATCH_SECONDS = 0.25


class Replayed(NamedTuple):
    runs: list[Tensors]
    failure: Failure | None
    log: str


def run(archive: str, files: str, mode: str) -> Replayed:
    """Run the script in the folder `files`, as it is now, in one mode."""
    _prepare_process()
    with tempfile.TemporaryDirectory(prefix="reproduce-") as folder:
        scratch = Path(folder).resolve()
        with zipfile.ZipFile(archive) as packed:
            packed.extractall(scratch)
        blobs_folder(scratch).mkdir(exist_ok=True)

        order: StartJob = wire.decode((scratch / "requests" / f"{mode}.json").read_bytes())
        request = _with_files(order.request, Path(files), scratch)
        job = JobProcess(dataclasses.replace(order, request=_sheltered(request, scratch)), scratch)
        answer = _perform(job)

        if isinstance(answer.result, Failure):
            return Replayed([], answer.result, answer.log)
        runs = answer.result.extra["runs"] if isinstance(answer.result, Observation) else []
        return Replayed([_tensors(stored, job.folders.out) for stored in runs], None, answer.log)


def _prepare_process() -> None:
    """A job that needs a new interpreter, as on a Mac, is told where the packages are."""
    tensorflow = importlib.util.find_spec("tensorflow")
    if tensorflow is None or tensorflow.origin is None:
        raise ModuleNotFoundError("No module named 'tensorflow'")
    os.environ["TFMATRIX_SITE"] = str(Path(tensorflow.origin).parent.parent)
    startup.hide_triton()
    sys.stdout.flush()  # or the job's process would print it again


def _keep(data: bytes, scratch: Path) -> str:
    digest = hashlib.sha256(data).hexdigest()
    (blobs_folder(scratch) / digest).write_bytes(data)
    return digest


def _with_files(request: Request, folder: Path, scratch: Path) -> Request:
    """Take the files from the folder, so that a reader may edit the script and add its data."""
    assert request.case
    files = {}
    for parent, _, names in os.walk(folder, followlinks=True):
        for name in names:
            path = Path(parent, name)
            files[path.relative_to(folder).as_posix()] = _keep(path.read_bytes(), scratch)
    return dataclasses.replace(request, case=dataclasses.replace(request.case, files=files))


def _sheltered(request: Request, scratch: Path) -> Request:
    """Keep the script's writes from this machine where that can be done. Elsewhere it runs as `python` would run it."""
    layout = _keep(wire.encode(Layout(folders=[], copied={}, programs=[], in_place=[])), scratch)
    request = dataclasses.replace(request, shelter=Shelter(layout, may_be_unprotected=True))
    return Shelters(scratch).prepare(request) or request


def _perform(job: JobProcess) -> Answer:
    while True:
        job.start(private=[])
        while not job.has_ended():
            select.select([] if job.output is None else [job.output], [], [], _WATCH_SECONDS)
            job.drain()
            job.enforce_limits(resident=0)
            for download in job.take_downloads():  # the job then fetches it by itself
                job.deliver(Delivery(download.job, download.name, reason="this machine could not reach it"))

        outcome = job.outcome()
        if isinstance(outcome, Answer):
            return outcome
        job.request = outcome.request


def _tensors(stored: dict[str, Any], folder: Path) -> Tensors:
    tensors = {}
    for name, fields in stored.items():
        if fields is None:
            tensors[name] = np.array(None)
        else:
            tensors[name] = arrays.read(folder / fields["blob"], ArraySpec(**fields))
    return tensors
