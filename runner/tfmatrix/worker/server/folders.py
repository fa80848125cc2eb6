"""Where a worker keeps things, below its scratch folder.

    tfmatrix_worker/     this code
    blobs/               bytes from the controller
    jobs/N/              a job's request and report, and in out/ the bytes that it hands back
    cases/job-N/work/    the case's files, and its working folder
    cases/job-N/tmp/     its home, and its temporary files

Cases write to paths such as `../out` or `../../result.json`, so nothing that the worker reads lies near them.
"""

from __future__ import annotations

from pathlib import Path


def blobs_folder(scratch: Path) -> Path:
    return scratch / "blobs"


class JobFolders:
    def __init__(self, scratch: Path, number: int) -> None:
        self.scratch = scratch
        self.number = number
        self.blobs = blobs_folder(scratch)

        self.private = scratch / "jobs" / str(number)
        self.request = self.private / "request.json"
        self.report = self.private / "report.json"
        self.partial = self.private / "partial"  # a file that is being written
        self.out = self.private / "out"

        self.case = scratch / "cases" / f"job-{number}"
        self.work = self.case / "work"
        self.tmp = self.case / "tmp"
