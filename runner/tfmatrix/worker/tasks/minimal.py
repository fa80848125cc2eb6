"""Run a minimal.py as its reader will, and report how it ends."""

from __future__ import annotations

import os
import subprocess
import sys
from pathlib import Path

from ..server.failure import scrub
from ..server.job import Job
from ..shared.messages import Observation, RunMinimal

_MOST_CHARACTERS = 1500


def run(job: Job, task: RunMinimal) -> Observation:
    Path("minimal.py").write_text(task.script, encoding="utf-8")
    for name in task.unset:
        os.environ.pop(name, None)
    ended = subprocess.run([sys.executable, "minimal.py"], stdout=subprocess.PIPE, encoding="utf-8", errors="replace")
    printed = scrub(ended.stdout, job.folders).strip()
    return Observation({"status": ended.returncode, "printed": printed[:_MOST_CHARACTERS]})
