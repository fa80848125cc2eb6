"""The worker's main loop: take blobs and jobs on stdin, give answers on stdout, and end when stdin closes.

It has one thread, so that it can fork. Since it ends with its input, a killed controller leaves no worker behind.
"""

from __future__ import annotations

import contextlib
import functools
import os
import select
import shutil
import signal
import sys
import time
from pathlib import Path
from typing import NoReturn

from ..shared import machine, wire
from ..shared.messages import Answer, Blob, Cause, Delivery, Failure, RunAgain, StartJob, Stopping
from . import leftovers, processes, startup
from .folders import blobs_folder
from .job_process import JobProcess
from .shelters import Shelters

_WATCH_SECONDS = 0.25
_LONGEST_REASON = 400
_STOP_SIGNALS = (signal.SIGTERM, signal.SIGHUP)
_UNPROTECTED = Failure(Cause.UNPROTECTED, "its writes cannot be contained on this host")


class CannotGoOn(Exception):
    """No further job can run in this worker."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.detail)
        self.failure = failure


def _in_words(error: Exception) -> str:
    """Say what went wrong on one line, and without the path that an OSError carries."""
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    return " ".join(f"{type(error).__name__}: {error}".split())[:_LONGEST_REASON]


class Server:
    def __init__(self, scratch: Path) -> None:
        self.jobs: list[JobProcess] = []
        self._scratch = scratch
        self._blobs = blobs_folder(scratch)
        self._blobs.mkdir()
        self._shelters = Shelters(scratch)
        self._has_tensorflow = False
        self._why_blob_was_lost = ""
        self._sent_tensors: set[str] = set()  # their digests
        self._last_watched = 0.0

        # Libraries print to stdout and cases read stdin, so the conversation moves to descriptors of its own.
        self._incoming = os.dup(0)
        self._outgoing = os.dup(1)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)

        # The end of a job's process wakes the loop through this pipe.
        self._woken, self._wake = os.pipe()
        os.set_blocking(self._wake, False)
        signal.set_wakeup_fd(self._wake)
        signal.signal(signal.SIGCHLD, lambda *_: None)

    def _write(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            written = os.write(self._outgoing, rest)
            rest = rest[written:]

    def send(self, message: object, payload: bytes = b"") -> None:
        wire.send(self._write, message, payload)

    def greet(self) -> None:
        self._write(wire.GREETING)
        self.send(machine.describe())

    def loop(self) -> NoReturn:
        while True:
            self._wait_and_read()
            for job in list(self.jobs):
                if job.has_ended():
                    self._collect(job)
                else:
                    for download in job.take_downloads():
                        self.send(download)
            self._enforce_limits()

    def _outputs(self) -> dict[int, JobProcess]:
        return {job.output: job for job in self.jobs if job.output is not None}

    def _wait_and_read(self) -> None:
        outputs = self._outputs()
        ready, _, _ = select.select([self._incoming, self._woken, *outputs], [], [], _WATCH_SECONDS)

        for descriptor, job in outputs.items():
            if descriptor in ready:
                job.drain()
        if self._woken in ready:
            os.read(self._woken, 4096)
        if self._incoming in ready:
            message, payload = wire.receive(functools.partial(os.read, self._incoming))
            if isinstance(message, Blob):
                self._store(message, payload)
            elif isinstance(message, StartJob):
                self._accept(message)
            elif isinstance(message, Delivery):
                self._deliver(message)

    def _deliver(self, delivery: Delivery) -> None:
        if self._why_blob_was_lost:
            delivery = Delivery(delivery.job, delivery.name, reason=self._why_blob_was_lost)
        for job in self.jobs:
            if job.number == delivery.job:
                job.deliver(delivery)

    def _enforce_limits(self) -> None:
        if not self.jobs or time.monotonic() - self._last_watched < _WATCH_SECONDS:
            return
        self._last_watched = time.monotonic()
        table = processes.table()
        for job in self.jobs:
            job.enforce_limits(processes.resident(table, job.pid))

    def _store(self, blob: Blob, payload: bytes) -> None:
        try:
            (self._blobs / blob.digest).write_bytes(payload)
        except OSError as error:
            self._why_blob_was_lost = _in_words(error)

    def _accept(self, order: StartJob) -> None:
        will_fork = processes.can_fork() and not order.request.task.needs_new_interpreter
        if will_fork and not self._has_tensorflow:
            try:
                startup.import_tensorflow()
            except Exception as error:
                detail = f"TensorFlow did not start: {_in_words(error)}"
                raise CannotGoOn(Failure(Cause.NO_TENSORFLOW, detail)) from error
            self._has_tensorflow = True
        self._start(JobProcess(order, self._scratch))

    def _start(self, job: JobProcess) -> None:
        if self._why_blob_was_lost:
            self._give_up(job, f"the cell could not start the arm: {self._why_blob_was_lost}")
            return
        try:
            request = self._shelters.prepare(job.request)
            if request is None:
                self.send(Answer(job.number, _UNPROTECTED))
                return
            job.request = request
            job.start(private=[self._incoming, self._outgoing, self._woken, self._wake, *self._outputs()])
        except Exception as error:
            self._give_up(job, f"the cell could not start the arm: {_in_words(error)}")
        else:
            self.jobs.append(job)

    def _collect(self, job: JobProcess) -> None:
        """Deal with a job whose process has ended. Whatever it left behind costs no other job."""
        self.jobs.remove(job)
        processes.kill_strays({other.pid for other in self.jobs})
        if not self._blobs.is_dir():  # the controller then starts another worker
            raise CannotGoOn(Failure(Cause.WORKER, "its own files were deleted while a case ran"))

        try:
            outcome = job.outcome()
            if isinstance(outcome, Answer) and not isinstance(outcome.result, Failure):
                self._send_blobs(job)
        except Exception as error:
            self._give_up(job, f"the cell could not read the arm's result: {_in_words(error)}")
            return

        if isinstance(outcome, RunAgain):
            job.request = outcome.request
            self._start(job)
        else:
            self.send(outcome)
            job.remove_folders()

    def _send_blobs(self, job: JobProcess) -> None:
        """Arms often give the same bits, so each full tensor is sent only once."""
        tensors = job.tensors_to_send(self._sent_tensors)
        for path in [*job.other_blobs(), *tensors]:
            self.send(Blob(path.name, job.number), path.read_bytes())
        self._sent_tensors.update(path.name for path in tensors)

    def _give_up(self, job: JobProcess, detail: str) -> None:
        self.send(Answer(job.number, Failure(Cause.WORKER, detail)))
        job.remove_folders()


def _run(server: Server) -> None:
    """Serve until the controller goes away, or else tell it why the worker stops."""
    try:
        server.loop()
    except (EOFError, BrokenPipeError, SystemExit):
        return
    except CannotGoOn as stop:
        failure = stop.failure
    except Exception as error:
        failure = Failure(Cause.WORKER, _in_words(error))
    with contextlib.suppress(OSError):
        server.send(Stopping(failure))


def _clean_up(server: Server, scratch: Path) -> None:
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    for job in server.jobs:
        processes.kill(job.pid)
    processes.kill_strays(set())
    shutil.rmtree(scratch, ignore_errors=True)


def serve(folder: str) -> NoReturn:
    """Be a worker. `folder` holds this code, and is removed at the end."""
    scratch = Path(folder)
    os.chdir(scratch)
    os.environ.update(HOME=folder, KERAS_HOME=str(scratch / "keras"))
    for number in _STOP_SIGNALS:
        signal.signal(number, lambda *_: sys.exit(0))

    leftovers.claim(scratch)
    leftovers.clear_beside(scratch)

    server = Server(scratch)
    status = 0
    try:
        startup.use_environment()
        processes.adopt_orphans()
        server.greet()
        _run(server)
    except Exception as error:  # there is no conversation yet, so the controller reads this from the log
        print(f"{type(error).__name__}: {error}", file=sys.stderr, flush=True)
        status = 1
    finally:
        _clean_up(server, scratch)
        os._exit(status)
