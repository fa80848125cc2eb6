"""Unpack someone else's zip, within limits."""

import shutil
import zipfile
import zlib
from pathlib import Path, PurePosixPath

from tfmatrix import disk
from tfmatrix.errors import Problem

MOST_BYTES = 4 * 10**9
MOST_FILES = 200_000
_MOST_JSON_BYTES = 256 * 10**6  # these are read into memory whole
_MOST_GROWTH = 200  # past 100 MB; sketches and tensors hardly compress


def _check(path: Path, members: list[zipfile.ZipInfo]) -> None:
    size = sum(member.file_size for member in members)
    advice = "if you trust it, unpack it yourself and name the folder"
    if size > MOST_BYTES or len(members) > MOST_FILES:
        limits = f"{disk.size_words(MOST_BYTES)} and {MOST_FILES} files"
        raise Problem(
            f"{path} unpacks to {disk.size_words(size)} in {len(members)} files; the limits are {limits}; {advice}"
        )
    huge = any(member.filename.endswith(".json") and member.file_size > _MOST_JSON_BYTES for member in members)
    if huge or size > max(10**8, _MOST_GROWTH * path.stat().st_size):
        raise Problem(f"{path} unpacks to {disk.size_words(size)}, over the limit for a zip of its size; {advice}")
    for member in members:
        name = PurePosixPath(member.filename.replace("\\", "/"))
        if name.is_absolute() or ".." in name.parts:
            raise Problem(f"{path} is refused: its entry {member.filename!r} points outside its folder")


def unpack(path: Path, folder: Path) -> None:
    """Every entry becomes a plain file, so none can be a link."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = [member for member in archive.infolist() if not member.is_dir()]
            _check(path, members)
            for member in members:
                target = folder / member.filename.replace("\\", "/")
                target.parent.mkdir(parents=True, exist_ok=True)
                with archive.open(member) as source, target.open("wb") as file:
                    shutil.copyfileobj(source, file)
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, FileExistsError) as error:
        raise Problem(f"{path} is not a readable zip of results ({error}); get a fresh copy") from None
