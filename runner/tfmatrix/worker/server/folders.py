"""Where a worker keeps things, below its scratch folder.

    tfmatrix_worker/     this code
    blobs/               bytes from the controller
    jobs/N/              a job's request and report, and in out/ and full/ the bytes that it hands back; also its
                         overlay, and what it asks the controller to download
    cases/N/job-N/work/  the case's files, and its working folder
    cases/N/job-N/tmp/   its home, and its temporary files

Cases write to paths such as `../out` or `../../result.json`, so the two folders above a working folder belong to its
job alone, and nothing that the worker reads lies near them.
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
        self.journal = self.private / "journal"  # of what it takes from outside
        self.partial = self.private / "partial"  # a file that is being written
        self.out = self.private / "out"
        self.full_tensors = self.private / "full"
        self.overlay = self.private / "overlay"
        self.wanted = self.private / "wanted"
        self.delivered = self.private / "delivered"

        self.case = scratch / "cases" / str(number)
        self.work = self.case / f"job-{number}" / "work"
        self.tmp = self.work.with_name("tmp")
        self.short_tmp = Path("/tmp", f"{scratch.name}-{number}")  # a link to it, for a job that needs one
