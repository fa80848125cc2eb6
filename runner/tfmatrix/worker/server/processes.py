"""Start a job's process, watch its memory, and leave nothing of it behind."""

from __future__ import annotations

import contextlib
import ctypes
import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from . import job

LINUX = sys.platform.startswith("linux")
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_SPAWN = "import sys; sys.path[0] = sys.argv[1]; from tfmatrix_worker.server import job; job.spawned(sys.argv[2])"


class Process(NamedTuple):
    pid: int
    parent: int
    group: int
    resident: int


def can_fork() -> bool:
    """macOS's system libraries do not survive a fork."""
    return LINUX and os.environ.get("TFMATRIX_START") != "spawn"


def _prctl(option: int, value: int) -> None:
    if LINUX:
        ctypes.CDLL(None).prctl(option, value, 0, 0, 0)


def adopt_orphans() -> None:
    """Keep even a daemon that a case starts among our descendants, where it can be found."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def start(folder: Path, fresh: bool, private: list[int]) -> tuple[int, int]:
    """Run the job in `folder`, in a fork or a `fresh` interpreter. Returns its pid and a pipe of what it prints."""
    output, sink = os.pipe()
    pid = os.fork()
    if pid:
        os.close(sink)
        os.set_blocking(output, False)
        return pid, output
    try:
        os.setsid()
        _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        adopt_orphans()
        signal.set_wakeup_fd(-1)
        for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, signal.SIG_DFL)
        os.dup2(sink, 1)
        os.dup2(sink, 2)
        for descriptor in (*private, output, sink):
            os.close(descriptor)
        if fresh:
            python = [*os.environ.get("TFMATRIX_EMULATOR", "").split(), sys.executable]
            os.execv(python[0], [*python, "-S", "-c", _SPAWN, str(Path(__file__).parents[2]), str(folder)])
        job.perform(folder)
    finally:
        os._exit(70)


def table() -> list[Process]:
    if not can_fork():
        with contextlib.suppress(OSError):  # a slim image has no ps
            listing = subprocess.run(["ps", "-A", "-o", "pid=,ppid=,pgid=,rss="], capture_output=True).stdout
            rows = [[int(word) for word in line.split()] for line in listing.splitlines()]
            return [Process(pid, parent, group, kib * 1024) for pid, parent, group, kib in rows]
    found = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError):
            # The path through task/ is the kernel's own even under qemu, which invents /proc/self/stat.
            fields = Path(f"/proc/{pid}/task/{pid}/stat").read_bytes().rpartition(b")")[2].split()
            found.append(Process(int(pid), int(fields[1]), int(fields[2]), int(fields[21]) * os.sysconf("SC_PAGESIZE")))
    return found


def resident(processes: list[Process], leader: int) -> int:
    """The memory of a job's group and of its descendants, which may have left the group."""
    family = {leader} | {process.pid for process in processes if process.group == leader}
    while True:
        children = {process.pid for process in processes if process.parent in family} - family
        if not children:
            return sum(process.resident for process in processes if process.pid in family)
        family |= children


def kill(pid: int) -> None:
    for send in (os.killpg, os.kill):
        with contextlib.suppress(OSError):
            send(pid, signal.SIGKILL)


def kill_strays(running: set[int]) -> None:
    """End the processes that finished jobs left to us. Killing one may hand us its children in turn."""
    while LINUX:
        strays = [process.pid for process in table() if process.parent == os.getpid() and process.pid not in running]
        reaped = False
        for pid in strays:
            kill(pid)
            with contextlib.suppress(ChildProcessError):  # `ps` lists itself
                reaped = bool(os.waitpid(pid, 0))
        if not reaped:
            return
