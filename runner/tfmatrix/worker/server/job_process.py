"""One job as the server sees it: a folder, a process, its limits, and how it ended."""

from __future__ import annotations

import contextlib
import json
import os
import re
import shutil
import signal
import time
from pathlib import Path

from ..shared.wire import Json
from . import processes
from .failure import DISK_FULL, scrub

_LOG_BYTES = 4000
_COPIED_BYTES = 8 << 20


class JobProcess:
    def __init__(self, number: int, request: Json, scratch: Path) -> None:
        self.number, self.request = number, request
        self.folder = scratch / f"job-{number}"
        self.log = b""
        self.pid = self.output = -1
        self.began = self.seconds = 0.0
        self.peak = 0
        self.limit = ""

    def lay_out(self) -> None:
        """A private copy of the case's files, so that no arm sees what another wrote. Big files are shared."""
        for name in ("work", "tmp"):
            shutil.rmtree(self.folder / name, ignore_errors=True)
        for name in ("work", "tmp", "out"):
            (self.folder / name).mkdir(parents=True, exist_ok=True)
        for name, digest in self.request.get("files", {}).items():
            source, target = self.folder.parent / "blobs" / digest, self.folder / "work" / name
            target.parent.mkdir(parents=True, exist_ok=True)
            if source.stat().st_size > _COPIED_BYTES:
                os.link(source, target)
            else:
                shutil.copyfile(source, target)
        (self.folder / "request.json").write_text(json.dumps(self.request))

    def start(self, private: list[int]) -> None:
        self.lay_out()
        fresh = self.request["task"] == "script" or not processes.can_fork()
        self.began = time.monotonic()
        self.pid, self.output = processes.start(self.folder, fresh, private)

    def drain(self) -> None:
        """Keep the end of what the job printed. The pipe is closed once it has no writer left."""
        with contextlib.suppress(BlockingIOError):
            data = os.read(self.output, 1 << 20)
            self.log = (self.log + data)[-_LOG_BYTES:]
            if not data:
                self.close_output()

    def close_output(self) -> None:
        if self.output >= 0:
            os.close(self.output)
            self.output = -1

    def enforce(self, resident: int) -> None:
        self.peak = max(self.peak, resident)
        if self.peak > self.request["memory"]:
            self.limit = "memory"
        elif time.monotonic() - self.began > self.request["timeout"]:
            self.limit = "timeout"
        if self.limit:
            processes.kill(self.pid)

    def outcome(self) -> Json | None:
        """The job's result if its process has ended, else None."""
        pid, status, usage = os.wait4(self.pid, os.WNOHANG)
        if not pid:
            return None
        self.seconds = max(self.seconds, time.monotonic() - self.began)
        self.peak = max(self.peak, usage.ru_maxrss * (1024 if processes.LINUX else 1))
        if self.peak > self.request["memory"]:
            self.limit = "memory"
        processes.kill(pid)
        if self.output >= 0:
            self.drain()
        self.close_output()
        written = self.folder / "result.json"
        result = json.loads(written.read_text()) if written.exists() else {}
        if not result or (self.limit and not result.get("provisional")):
            result = self._crash(status)
        elif result.get("provisional"):  # it stands, but is not for keeps if the machine ended the job
            ending = self._crash(status)
            result = ending if ending == DISK_FULL else {**result, "transient": ending.get("transient", False)}
        with contextlib.suppress(FileNotFoundError):
            written.unlink()
        if result["status"] != "ok" or self.request["task"] == "probe":
            printable = re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ufffd]", "", self.log.decode(errors="replace"))
            result["log"] = scrub(printable, self.folder)
        return {**result, "seconds": round(self.seconds, 3), "peak": self.peak, "cut_short": bool(self.limit)}

    def _crash(self, status: int) -> Json:
        if self.limit:
            value = self.request[self.limit]
            limit = f"time limit of {value:g} s" if self.limit == "timeout" else f"memory limit of {value >> 20} MiB"
            detail = f"passed the {limit}; raise `{self.limit}` if the case needs more"
            return {"status": "crash", "detail": detail, "limit": {self.limit: value}}
        if os.WIFSIGNALED(status):
            name = {known.value: known.name for known in signal.Signals}.get(os.WTERMSIG(status), "a signal")
            outside = name == "SIGKILL"
            detail = f"died of {name}" + (", perhaps for lack of memory" if outside else "")
            return {"status": "crash", "detail": detail, "transient": outside}
        if shutil.disk_usage(self.folder).free < 1 << 16:
            return dict(DISK_FULL)
        return {"status": "crash", "detail": f"exited with status {os.WEXITSTATUS(status)} before it had a result"}
