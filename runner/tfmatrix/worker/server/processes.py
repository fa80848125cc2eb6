"""Start a job's process, measure its memory, and leave nothing of it behind."""

from __future__ import annotations

import contextlib
import ctypes
import os
import signal
import subprocess
import sys
from typing import NamedTuple, NoReturn

from . import job
from .folders import JobFolders

LINUX = sys.platform.startswith("linux")

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_LONGEST_STAT = 2048  # bytes
_COULD_NOT_RUN = 70  # the exit status of a job that failed in our own code, outside its task
_NEW_INTERPRETER = (
    "import sys; sys.path[0] = sys.argv[1]; "
    "from tfmatrix_worker.server import job; job.perform_in_new_interpreter(*sys.argv[1:])"
)


class Started(NamedTuple):
    pid: int
    output: int  # a pipe of what it prints


class Process(NamedTuple):
    pid: int
    parent: int
    group: int
    resident: int  # bytes


def can_fork() -> bool:
    """macOS's system libraries do not survive a fork."""
    return LINUX and os.environ.get("TFMATRIX_START") != "spawn"


def _prctl(option: int, value: int) -> None:
    if LINUX:
        ctypes.CDLL(None).prctl(option, value, 0, 0, 0)


def adopt_orphans() -> None:
    """Keep even a daemon that a case starts among our descendants, where it can be found."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def _part_from_server(sink: int, to_close: list[int]) -> None:
    """Give a forked process a session, signals and output of its own."""
    os.setsid()
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    adopt_orphans()

    signal.set_wakeup_fd(-1)
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)

    os.dup2(sink, 1)
    os.dup2(sink, 2)
    for descriptor in (*to_close, sink):
        os.close(descriptor)


def _become_new_interpreter(folders: JobFolders) -> NoReturn:
    emulator = os.environ.get("TFMATRIX_EMULATOR", "").split()
    command = [*emulator, sys.executable, "-S", "-c", _NEW_INTERPRETER, str(folders.scratch), str(folders.number)]
    os.execv(command[0], command)


def start(folders: JobFolders, new_interpreter: bool, private: list[int]) -> Started:
    """Run a job in a fork of this process, or in a new interpreter. It does not get the descriptors `private`."""
    output, sink = os.pipe()
    pid = os.fork()
    if pid:
        os.close(sink)
        os.set_blocking(output, False)
        return Started(pid, output)

    try:
        _part_from_server(sink, [*private, output])
        if new_interpreter:
            _become_new_interpreter(folders)
        job.perform(folders)
    finally:
        os._exit(_COULD_NOT_RUN)


def _from_ps() -> list[Process]:
    listing = subprocess.run(["ps", "-A", "-o", "pid=,ppid=,pgid=,rss="], capture_output=True).stdout
    found = []
    for line in listing.splitlines():
        pid, parent, group, kibibytes = map(int, line.split())
        found.append(Process(pid, parent, group, kibibytes * 1024))
    return found


def _from_proc() -> list[Process]:
    page_size = os.sysconf("SC_PAGESIZE")
    found = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError):  # it may end at any moment
            # The path through task/ is the kernel's own even under qemu, which invents /proc/self/stat.
            with open(f"/proc/{pid}/task/{pid}/stat", "rb", buffering=0) as file:
                stat = file.read(_LONGEST_STAT)
            fields = stat.rpartition(b")")[2].split()  # those after the name, which may hold spaces
            pages = int(fields[21])
            found.append(Process(int(pid), parent=int(fields[1]), group=int(fields[2]), resident=pages * page_size))
    return found


def table() -> list[Process]:
    """List the processes of this machine."""
    if not can_fork():
        with contextlib.suppress(OSError):  # a slim image has no ps
            return _from_ps()
    return _from_proc()


def resident(processes: list[Process], leader: int) -> int:
    """Add up the memory of a job's group and of its descendants, which may have left the group."""
    family = {leader}
    family.update(process.pid for process in processes if process.group == leader)
    while True:
        children = {process.pid for process in processes if process.parent in family}
        if children <= family:
            return sum(process.resident for process in processes if process.pid in family)
        family |= children


def kill(pid: int) -> None:
    for send in (os.killpg, os.kill):
        with contextlib.suppress(OSError):
            send(pid, signal.SIGKILL)


def kill_strays(running: set[int]) -> None:
    """End the processes that finished jobs left to us. Killing one may hand us its children in turn."""
    may_be_more = LINUX
    while may_be_more:
        may_be_more = False
        for process in table():
            if process.parent != os.getpid() or process.pid in running:
                continue
            kill(process.pid)
            with contextlib.suppress(ChildProcessError):  # `ps` lists itself
                os.waitpid(process.pid, 0)
                may_be_more = True
