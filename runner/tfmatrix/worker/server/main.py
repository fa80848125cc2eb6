"""The worker's main loop: take files and jobs on stdin, give results on stdout, and end when stdin closes.

It has one thread, so that it can fork. Since it ends with its input, a killed controller leaves no worker behind.
"""

from __future__ import annotations

import functools
import os
import select
import shutil
import signal
import sys
import time
from pathlib import Path

from ..shared import machine, wire
from . import processes, startup
from .job_process import JobProcess

_WATCH_SECONDS = 0.25


class Server:
    def __init__(self, scratch: Path) -> None:
        self.scratch = scratch
        self.jobs: list[JobProcess] = []
        self.imported = False
        self.lost_blob = ""
        # Libraries print to stdout and cases read stdin, so the conversation moves to descriptors of its own.
        self.incoming, self.outgoing = os.dup(0), os.dup(1)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self.woken, self.wake = os.pipe()
        os.set_blocking(self.wake, False)
        signal.set_wakeup_fd(self.wake)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        (scratch / "blobs").mkdir()

    def write(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            rest = rest[os.write(self.outgoing, rest) :]

    def loop(self) -> None:
        self.write(wire.GREETING)
        wire.send(self.write, machine.describe())
        watched = 0.0
        while True:
            outputs = {job.output: job for job in self.jobs if job.output >= 0}
            ready = select.select([self.incoming, self.woken, *outputs], [], [], _WATCH_SECONDS)[0]
            for descriptor in ready:
                if descriptor in outputs:
                    outputs[descriptor].drain()
            if self.woken in ready:
                os.read(self.woken, 4096)
            if self.incoming in ready:
                self.accept(*wire.receive(functools.partial(os.read, self.incoming)))
            for job in list(self.jobs):
                self.collect(job)
            if self.jobs and time.monotonic() - watched > _WATCH_SECONDS:
                watched, table = time.monotonic(), processes.table()
                for job in self.jobs:
                    job.enforce(processes.resident(table, job.pid))

    def accept(self, message: wire.Json, payload: bytes) -> None:
        if "blob" in message:
            try:
                (self.scratch / "blobs" / message["blob"]).write_bytes(payload)
            except OSError as error:
                self.lost_blob = str(error.strerror)
            return
        if processes.can_fork() and not self.imported and message["request"]["task"] != "script":
            startup.import_tensorflow()
            self.imported = True
        self.start(JobProcess(message["job"], message["request"], self.scratch))

    def start(self, job: JobProcess) -> None:
        private = [self.incoming, self.outgoing, self.woken, self.wake]
        try:
            if self.lost_blob:
                raise OSError(0, self.lost_blob)
            job.start(private + [other.output for other in self.jobs if other.output >= 0])
            self.jobs.append(job)
        except OSError as error:
            self.finish(job, {"status": "not-run", "detail": f"the cell could not start the arm: {error.strerror}"})

    def collect(self, job: JobProcess) -> None:
        result = job.outcome()
        if result is None:
            return
        self.jobs.remove(job)
        processes.kill_strays({other.pid for other in self.jobs})
        if "again" in result:  # the job goes on in another process
            job.request = {**job.request, **result["again"]}
            self.start(job)
        else:
            self.finish(job, result)

    def finish(self, job: JobProcess, result: wire.Json) -> None:
        for blob in sorted(job.folder.glob("out/*")) if result["status"] == "ok" else ():
            wire.send(self.write, {"job": job.number, "blob": blob.name}, blob.read_bytes())
        wire.send(self.write, {"job": job.number, "result": result})
        shutil.rmtree(job.folder, ignore_errors=True)


def serve(folder: str) -> None:
    scratch = Path(folder)
    os.chdir(folder)
    os.environ.update(HOME=folder, KERAS_HOME=str(scratch / "keras"))
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: sys.exit(0))
    server, status = Server(scratch), 0
    try:
        startup.use_environment()
        processes.adopt_orphans()
        server.loop()
    except (EOFError, BrokenPipeError, SystemExit):
        pass
    except Exception as error:
        print(f"TensorFlow did not start: {type(error).__name__}: {error}", file=sys.stderr, flush=True)
        status = 1
    finally:
        for number in (signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, signal.SIG_IGN)
        for job in server.jobs:
            processes.kill(job.pid)
        processes.kill_strays(set())
        shutil.rmtree(scratch, ignore_errors=True)
        os._exit(status)
