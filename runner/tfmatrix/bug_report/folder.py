"""Puts a bug report into its folder, without losing a file that someone made or edited."""

import contextlib
import io
import json
import os
import zipfile
import zlib
from pathlib import Path

from tfmatrix import digests, disk
from tfmatrix.bug_report.archive_contents import is_shareable
from tfmatrix.errors import Problem

ISSUE = "issue.md"
SCRIPT = "reproduce.py"
MINIMAL = "minimal.py"
SCRIPT_ZIP = "reproduce.zip"  # the script with all that goes beside it, since GitHub takes no folder and no .npz
ZIP = "results.zip"
RECEIPT = "bug-report.json"  # in the zip: the digest of each file that was written beside it

_UNREADABLE = (OSError, KeyError, ValueError, AttributeError, zipfile.BadZipFile, zlib.error)


def receipt(files: dict[str, bytes]) -> dict[str, bytes]:
    """Make the zip's entry by which a later report knows these files."""
    written = {name: digests.of_bytes(data) for name, data in files.items()}
    return {RECEIPT: json.dumps(written).encode()}


def zipped(files: dict[str, bytes]) -> bytes:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, data in files.items():
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    return packed.getvalue()


def _untouched(out: Path) -> set[str]:
    """Find the files of an earlier report that are still as it wrote them."""
    found = {ZIP}
    try:
        with zipfile.ZipFile(out / ZIP) as archive:
            written = json.loads(archive.read(RECEIPT))
        for name, digest in written.items():
            if is_shareable(name) and (out / name).is_file() and digests.of_file(out / name) == digest:
                found.add(name)
    except _UNREADABLE:
        return set()
    return found


def check(out: Path, source: Path) -> None:
    """Refuse a folder that cannot take a report on the results at `source`."""
    if out.exists() and not out.is_dir():
        raise Problem(f"--out {out} is a file; name a folder")
    if (out / ZIP).exists() and source.exists() and (out / ZIP).samefile(source):
        raise Problem(f"--out {out} would overwrite the results that it reads; name another folder")


def write(out: Path, files: dict[str, bytes], archive: Path | None) -> None:
    """Write the files and the finished zip `archive`. Nothing is replaced until everything has been written."""
    earlier = _untouched(out)
    contents = dict(files)
    if archive:
        contents[ZIP] = archive.read_bytes()
    for name, data in contents.items():
        is_unchanged = (out / name).is_file() and (out / name).read_bytes() == data
        if os.path.lexists(out / name) and name not in earlier and not is_unchanged:
            raise Problem(f"{out / name} was edited, or is not from a bug report; move it, or name another --out")

    with contextlib.ExitStack() as stack:
        for name, data in contents.items():
            partial = stack.enter_context(disk.replacing(out / name))
            partial.write_bytes(data)

    for name in earlier - contents.keys():
        (out / name).unlink()
