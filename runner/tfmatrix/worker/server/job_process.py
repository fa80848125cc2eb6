"""One job as the main loop sees it: its folders, its process, its limits, and how it ended."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import signal
import time
from pathlib import Path

from ..shared import grants, wire
from ..shared.messages import Answer, Cause, Delivery, Download, Failure, Report, Result, RunAgain, StartJob
from . import outside_reads, processes
from .failure import DISK_FULL, scrub
from .folders import JobFolders

_LOG_BYTES = 4000
_FEW_BYTES_OF_TENSORS = 2 << 20  # a slow stream carries them in less time than an arm takes
_SIGNALS_FROM_OUTSIDE = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT)
_HARDLY_ANY_SPACE = 1 << 16
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ufffd]")


def _signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return "a signal"


class JobProcess:
    def __init__(self, order: StartJob, scratch: Path) -> None:
        self.number = order.job
        self.request = order.request
        self.limits = order.limits
        self._wanted_tensors = order.wanted_tensors
        self._kills_for_memory = grants.kills_for_memory()
        self.folders = JobFolders(scratch, order.job)

        self.pid = -1
        self.output: int | None = None  # the pipe of what it prints, while that is open
        self._log = b""
        self._began = 0.0
        self._time_of_day = time.time()  # at which it was first started
        self._seconds = 0.0
        self._awaited: set[str] = set()  # the names of its downloads that are under way
        self._waiting_since = 0.0
        self._peak = 0
        self._status = 0  # as os.wait() gives it
        self._limit_passed: Cause | None = None

    def _lay_out(self) -> None:
        """Give the process its own copy of the case's files, so that no arm sees what another wrote."""
        folders = self.folders
        for folder in (folders.case, folders.overlay):
            shutil.rmtree(folder, ignore_errors=True)
        for folder in (folders.work, folders.tmp, folders.out, folders.full_tensors, folders.wanted, folders.delivered):
            folder.mkdir(parents=True, exist_ok=True)

        files = self.request.case.files if self.request.case else {}
        for place, digest in files.items():
            target = self.folders.work / place
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(self.folders.blobs / digest, target)

        self.folders.request.write_bytes(wire.encode(self.request))

    def start(self, private: list[int]) -> None:
        self._lay_out()
        new_interpreter = self.request.task.needs_new_interpreter or not processes.can_fork()
        self._began = time.monotonic()
        self.pid, self.output = processes.start(self.folders, new_interpreter, private)

    def drain(self) -> None:
        """Keep the end of what the job printed. The pipe is closed once it has no writer left."""
        if self.output is None:
            return
        with contextlib.suppress(BlockingIOError):
            data = os.read(self.output, 1 << 20)
            self._log = (self._log + data)[-_LOG_BYTES:]
            if not data:
                self._close_output()

    def _close_output(self) -> None:
        if self.output is not None:
            os.close(self.output)
            self.output = None

    def take_downloads(self) -> list[Download]:
        """Collect what the job has newly asked for. Its time does not run while it waits."""
        asked = []
        with contextlib.suppress(OSError):
            for path in self.folders.wanted.iterdir():
                asked.append(wire.decode(path.read_bytes()))
                path.unlink()

        if not self._awaited:
            self._waiting_since = time.monotonic()
        self._awaited.update(download.name for download in asked)
        return asked

    def deliver(self, delivery: Delivery) -> None:
        if self._awaited == {delivery.name}:
            self._began = min(self._began + time.monotonic() - self._waiting_since, time.monotonic())
        self._awaited.discard(delivery.name)

        partial = self.folders.private / delivery.name
        with contextlib.suppress(OSError):  # then the job passes its time limit
            partial.write_bytes(wire.encode(delivery))
            partial.rename(self.folders.delivered / delivery.name)

    def _note_memory(self, resident: int) -> None:
        self._peak = max(self._peak, resident)
        if self._peak > self.limits.memory:
            self._limit_passed = Cause.MEMORY

    def enforce_limits(self, resident: int) -> None:
        if time.monotonic() - self._began > self.limits.timeout and not self._awaited:
            self._limit_passed = Cause.TIMEOUT
        self._note_memory(resident)
        if self._limit_passed:
            processes.kill(self.pid)

    def has_ended(self) -> bool:
        """Ask whether the process has ended, and if so, take its figures and end what it left running."""
        pid, status, usage = os.wait4(self.pid, os.WNOHANG)
        if not pid:
            return False

        self._status = status
        self._seconds = max(self._seconds, time.monotonic() - self._began)
        unit = 1024 if processes.LINUX else 1  # macOS counts bytes
        self._note_memory(usage.ru_maxrss * unit)

        processes.kill(pid)
        self.drain()
        self._close_output()
        return True

    def outcome(self) -> Answer | RunAgain:
        """Say what became of a process that has ended."""
        report = self._take_report()
        has_failed = report is None or report.is_provisional or isinstance(report.result, Failure)
        if has_failed and not self.folders.case.exists():  # another case may have done it, so this one is not blamed
            return self._answer(Failure(Cause.WORKER, "its folder was deleted while it ran"))

        if report and report.is_provisional:
            return self._with_provisional(report)
        if report is None or self._limit_passed:
            return self._answer(self._why_it_ended(), transient=self._was_killed_from_outside())
        if isinstance(report.result, RunAgain):
            return report.result
        return self._answer(report.result, report.notes)

    def _take_report(self) -> Report | None:
        if not self.folders.report.exists():
            return None
        report = wire.decode(self.folders.report.read_bytes())
        self.folders.report.unlink()
        return report

    def _with_provisional(self, report: Report) -> Answer:
        """The process did not finish. Its result stands, but is not for keeps if the machine ended the job."""
        assert not isinstance(report.result, RunAgain)
        if self._why_it_ended().cause is Cause.DISK_FULL:
            return self._answer(DISK_FULL)
        return self._answer(report.result, report.notes, transient=self._was_killed_from_outside())

    def _was_killed_from_outside(self) -> bool:
        if self._limit_passed:
            return False
        return os.WIFSIGNALED(self._status) and os.WTERMSIG(self._status) in _SIGNALS_FROM_OUTSIDE

    def _why_it_ended(self) -> Failure:
        if self._limit_passed is Cause.TIMEOUT:
            detail = f"passed the time limit of {self.limits.timeout:g} s; raise `timeout` if the case needs more"
            return Failure(Cause.TIMEOUT, detail, limit=self.limits.timeout)
        if self._limit_passed is Cause.MEMORY:
            detail = f"passed the memory limit of {self.limits.memory >> 20} MiB; raise `memory` if the case needs more"
            return Failure(Cause.MEMORY, detail, limit=self.limits.memory)
        if os.WIFSIGNALED(self._status) and os.WTERMSIG(self._status) == signal.SIGKILL:
            if grants.kills_for_memory() > self._kills_for_memory:
                return Failure(Cause.MEMORY, "was killed for lack of memory", ending="SIGKILL")
            return Failure(Cause.SIGNAL, "died of SIGKILL, perhaps for lack of memory", ending="SIGKILL")
        if os.WIFSIGNALED(self._status):
            name = _signal_name(os.WTERMSIG(self._status))
            return Failure(Cause.SIGNAL, f"died of {name}", ending=name)
        if shutil.disk_usage(self.folders.scratch).free < _HARDLY_ANY_SPACE:
            return DISK_FULL
        status = str(os.WEXITSTATUS(self._status))
        return Failure(Cause.EXIT, f"exited with status {status} before it had a result", ending=status)

    def _answer(self, result: Result, notes: list[str] | None = None, transient: bool = False) -> Answer:
        log = ""
        if isinstance(result, Failure) or self.request.task.keeps_log:
            printable = _UNPRINTABLE.sub("", self._log.decode(errors="replace"))
            log = scrub(printable, self.folders)
        return Answer(
            job=self.number,
            result=result,
            notes=notes or [],
            log=log,
            seconds=round(self._seconds, 3),
            peak=self._peak,
            was_cut_short=self._limit_passed is not None,
            was_killed_from_outside=transient,
            outside=outside_reads.summed_up(self.folders, self._time_of_day),
        )

    def other_blobs(self) -> list[Path]:
        return sorted(self.folders.out.iterdir())

    def tensors_to_send(self, already_sent: set[str]) -> list[Path]:
        full = [path for path in sorted(self.folders.full_tensors.iterdir()) if path.name not in already_sent]
        if self._wanted_tensors is not None and sum(path.stat().st_size for path in full) > _FEW_BYTES_OF_TENSORS:
            wanted = set(self._wanted_tensors)
            full = [path for path in full if path.name in wanted]
        return full

    def remove_folders(self) -> None:
        with contextlib.suppress(OSError):
            self.folders.short_tmp.unlink()
        for folder in (self.folders.case, self.folders.private):
            shutil.rmtree(folder, ignore_errors=True)
