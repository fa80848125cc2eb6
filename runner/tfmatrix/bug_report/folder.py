"""Put a bug report into its folder, without losing a file that someone made or edited."""

import contextlib
import json
import os
import zipfile
import zlib
from pathlib import Path

from tfmatrix import digests, disk
from tfmatrix.bug_report.archive_contents import is_shareable
from tfmatrix.errors import Problem

ISSUE, SCRIPT, ZIP = "issue.md", "reproduce.py", "results.zip"
RECEIPT = "bug-report.json"  # in the zip: the digest of each file that was written beside it


def receipt(files: dict[str, bytes]) -> dict[str, bytes]:
    return {RECEIPT: json.dumps({name: digests.of_bytes(data) for name, data in files.items()}).encode()}


def _untouched(out: Path) -> set[str]:
    """The files of an earlier report that are still as it wrote them."""
    unreadable = (OSError, KeyError, ValueError, AttributeError, zipfile.BadZipFile, zlib.error)
    with contextlib.suppress(*unreadable), zipfile.ZipFile(out / ZIP) as archive:
        written = json.loads(archive.read(RECEIPT)).items()
        return {ZIP} | {
            n for n, d in written if is_shareable(n) and (out / n).is_file() and digests.of_file(out / n) == d
        }
    return set()


def check(out: Path, source: Path) -> None:
    if out.exists() and not out.is_dir():
        raise Problem(f"--out {out} is a file; name a folder")
    if (out / ZIP).exists() and source.exists() and (out / ZIP).samefile(source):
        raise Problem(f"--out {out} would overwrite the results that it reads; name another folder")


def write(out: Path, files: dict[str, bytes], archive: Path) -> None:
    """`archive` is the finished zip. Nothing is replaced until everything has been written."""
    earlier, contents = _untouched(out), {**files, ZIP: archive.read_bytes()}
    if foreign := [name for name in contents if os.path.lexists(out / name) and name not in earlier]:
        raise Problem(f"{out / foreign[0]} was edited, or is not from a bug report; move it, or name another --out")
    with contextlib.ExitStack() as stack:
        for name, data in contents.items():
            stack.enter_context(disk.replacing(out / name)).write_bytes(data)
    for name in earlier - contents.keys():
        (out / name).unlink()
