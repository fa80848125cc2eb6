"""One job as its own process sees it: read the request, do the task, write the report."""

from __future__ import annotations

import contextlib
import faulthandler
import hashlib
import importlib
import multiprocessing.util
import os
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from ..shared import wire
from ..shared.messages import CaseSpec, Cause, Failure, FixtureSpec, ModeSpec, Report, Request, Result, RunAgain
from . import downloads, failure, layout, outside_reads, startup
from .folders import JobFolders

if TYPE_CHECKING:
    from ..shared.scheme import Scheme


class Restart(BaseException):
    """Ends this process, so that the job goes on in a new one. Like SystemExit, it passes `except Exception`."""

    def __init__(self, request: Request) -> None:
        super().__init__()
        self.request = request


class Job:
    def __init__(self, folders: JobFolders) -> None:
        self.folders = folders
        self.request: Request = wire.decode(folders.request.read_bytes())
        self.notes: list[str] = []
        self.journal: outside_reads.Journal | None = None

    @property
    def case(self) -> CaseSpec:
        assert self.request.case, "this task needs a case"
        return self.request.case

    @property
    def fixture(self) -> FixtureSpec:
        assert self.request.fixture, "this task needs a fixture"
        return self.request.fixture

    @property
    def mode(self) -> ModeSpec:
        assert self.request.mode, "this task needs a mode"
        return self.request.mode

    @property
    def scheme(self) -> Scheme:
        """The fixture's scheme, so that its arms compare with earlier ones. A new fixture gets the newest."""
        from ..shared import scheme  # it needs numpy, which the worker does not have yet when it imports this module

        if self.request.fixture:
            return scheme.SCHEMES[self.request.fixture.scheme]
        return scheme.SCHEMES[scheme.SCHEME]

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def begin_steps(self) -> None:
        """Say that the case's inputs and variables are made. No variable that it reads later shapes a fixture."""
        if self.journal:
            self.journal.watches_variables = False

    def blob(self, digest: str) -> Path:
        """Find bytes from the controller, or from an earlier process of this job."""
        sent = self.folders.blobs / digest
        if sent.exists():
            return sent
        return self.folders.out / digest

    def keep(self, data: Any, digest: str = "") -> str:
        """Hand bytes back to the controller, under their digest. Only a full tensor comes with its `digest`."""
        folder = self.folders.full_tensors if digest else self.folders.out
        digest = digest or hashlib.sha256(data).hexdigest()
        target = folder / digest
        if not target.exists():
            self._write_whole(target, data)
        return digest

    def report(self, result: Result | RunAgain, provisional: bool = False) -> None:
        """Leave the result for the main loop. A provisional one stands if the job then hangs or dies."""
        self._write_whole(self.folders.report, wire.encode(Report(result, self.notes, provisional)))

    def _write_whole(self, target: Path, data: Any) -> None:
        self.folders.partial.write_bytes(data)
        os.replace(self.folders.partial, target)


def _shorten_path_of_sockets(folders: JobFolders) -> None:
    """multiprocessing puts its sockets in the temporary folder, and a socket's path holds only about 100 bytes."""

    def short_folder() -> str:
        with contextlib.suppress(FileExistsError):
            folders.short_tmp.symlink_to(folders.tmp)
        return str(folders.short_tmp)

    multiprocessing.util.get_temp_dir = short_folder


def _enter_working_folder(job: Job) -> None:
    os.chdir(job.folders.work)
    tmp = str(job.folders.tmp)
    os.environ.update(job.request.variables, TMPDIR=tmp, HOME=tmp)
    tempfile.tempdir = tmp
    _shorten_path_of_sockets(job.folders)
    downloads.give_keras_a_home(job.folders.tmp)
    if job.request.case:
        os.chdir(job.case.options.get("start", "."))
        sys.path[:0] = [str(job.folders.work / name) for name in job.case.import_path]


def _module_for(request: Request) -> str:
    if request.mode and request.mode.only_infers:
        return "converted"
    return request.task.module


def _explained(error: BaseException) -> BaseException:
    """Where Keras is on another back end, an error may only mean that the case needs TensorFlow."""
    keras = sys.modules.get("keras")
    if not hasattr(keras, "ops") or keras.backend.backend() == "tensorflow":  # type: ignore[union-attr]
        return error
    return importlib.import_module("..keras_backends.own_tensorflow", __package__).explain(error)


def _do_task(job: Job) -> Result | RunAgain:
    task = job.request.task
    try:
        module = importlib.import_module(f"..tasks.{_module_for(job.request)}", __package__)
        return module.run(job, task)
    except Restart as restart:
        return RunAgain(restart.request)
    except BaseException as error:
        is_captured = job.request.case is not None and job.case.is_captured
        return failure.describe(_explained(error), job.folders, is_captured)


def _start_journal(job: Job, tracked: list[Path]) -> None:
    if job.request.case is None:
        return
    job.journal = outside_reads.Journal(job.folders, tracked)
    if job.request.shelter is None:  # what a captured script names is among its surroundings
        job.journal.note_named_paths(job.case, {**dict(job.request.settings["env"]), **job.request.variables})


def _do_with_downloads(job: Job, tracked: list[Path]) -> Result | RunAgain:
    _start_journal(job, tracked)
    _enter_working_folder(job)
    fetched = downloads.Downloads(job.folders, takes_any=job.request.shelter is not None)
    fetched.take_over()

    result = _do_task(job)
    if job.journal:
        job.journal.note_import_path()
    if isinstance(result, Failure) and fetched.failure:  # then it says nothing about TensorFlow
        return fetched.failure
    return result


def _do_in_surroundings(job: Job) -> Result | RunAgain:
    if job.request.shelter is None:
        return _do_with_downloads(job, tracked=[])

    surroundings = layout.Surroundings(job.request.shelter, job.folders)
    try:
        surroundings.set_up()
    except OSError as error:
        return Failure(Cause.WORKER, f"the script's folder could not be set up in the cell: {error.strerror}")

    result = _do_with_downloads(job, tracked=surroundings.tracked_paths())
    if isinstance(result, Failure):
        result = surroundings.reconsider(result, job.request)
    if surroundings.note():
        job.note(surroundings.note())
    return result


def perform(folders: JobFolders) -> NoReturn:
    """Do the job in this process, and end it."""
    job = Job(folders)
    own_pid = os.getpid()
    faulthandler.enable(all_threads=False)

    result = _do_in_surroundings(job)
    if os.getpid() == own_pid:  # and not a fork that the case made
        job.report(result)

    with contextlib.suppress(Exception):
        sys.stdout.flush()
    os._exit(0)


def perform_in_new_interpreter(scratch: str, number: str) -> NoReturn:
    startup.use_environment()
    perform(JobFolders(Path(scratch), int(number)))
