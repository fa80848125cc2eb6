"""One job as its own process sees it: read the request, do the task, write the result."""

from __future__ import annotations

import contextlib
import faulthandler
import hashlib
import importlib
import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

from ..shared.wire import Json
from . import failure, startup

# Each task is `module.function(job) -> result`.
TASKS = {
    "probe": "probe.probe",
    "freeze": "freeze.freeze",
    "arm": "arm.run_arm",
    "reference": "arm.run_reference",
    "script": "script.run_script",
    "graphs": "graphs.read",
    "watch": "inside.watch",
    "pin": "inside.pin",
    "twin": "float64.run",
}


class Unsupported(Exception):
    """This case cannot exist in this mode or version."""


class Job:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.request: Json = json.loads((folder / "request.json").read_text())
        self.notes: list[str] = []

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def blob(self, digest: str) -> Path:
        """Bytes from the controller, or from an earlier process of this job."""
        sent = self.folder.parent / "blobs" / digest
        return sent if sent.exists() else self.folder / "out" / digest

    def keep(self, data: Any, digest: str = "") -> str:
        """Hand bytes back to the controller, under their digest."""
        digest = digest or hashlib.sha256(data).hexdigest()
        target = self.folder / "out" / digest
        if not target.exists():
            (self.folder / "blob").write_bytes(data)
            os.replace(self.folder / "blob", target)
        return digest

    def report(self, result: Json) -> None:
        partial = self.folder / "result.partial"
        partial.write_text(json.dumps({"status": "ok", "notes": self.notes, **result}))
        os.replace(partial, self.folder / "result.json")


def perform(folder: Path) -> None:
    job, pid = Job(folder), os.getpid()
    work = folder / "work"
    os.chdir(work)
    os.environ["TMPDIR"] = os.environ["HOME"] = tempfile.tempdir = str(folder / "tmp")
    sys.path[:0] = [str(work / name) for name in job.request.get("import_path", [])]
    faulthandler.enable(all_threads=False)
    try:
        module, function = TASKS[job.request["task"]].split(".")
        result = getattr(importlib.import_module(f"..tasks.{module}", __package__), function)(job)
    except Unsupported as reason:
        result = {"status": "unsupported", "detail": str(reason)}
    except SystemExit as stop:
        result = {"status": "crash", "detail": f"called exit({stop.code!r}) before it had a result"}
    except BaseException as error:
        result = failure.DISK_FULL if failure.is_full_disk(error) else failure.describe(error, folder)
    if os.getpid() == pid:  # not a fork that the case made
        job.report(result)
    with contextlib.suppress(Exception):
        sys.stdout.flush()
    os._exit(0)


def spawned(folder: str) -> None:
    startup.use_environment()
    perform(Path(folder))
