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
# A zip that unpacks to more than _ALWAYS_FINE_BYTES may grow only so many times. Sketches and tensors hardly compress.
_MOST_GROWTH = 200
_ALWAYS_FINE_BYTES = 100 * 10**6

_ADVICE = "if you trust it, unpack it yourself and name the folder"
_UNREADABLE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, FileExistsError)


def unpack(path: Path, folder: Path) -> None:
    """Write each entry of the zip into `folder` as a plain file, so that none can be a link."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = [member for member in archive.infolist() if not member.is_dir()]
            _check_size(path, members)
            _check_names(path, members)

            for member in members:
                target = folder / _name_of(member)
                target.parent.mkdir(parents=True, exist_ok=True)
                with archive.open(member) as source, target.open("wb") as file:
                    shutil.copyfileobj(source, file)
    except _UNREADABLE as error:
        raise Problem(f"{path} is not a readable zip of results ({error}); get a fresh copy") from None


def _name_of(member: zipfile.ZipInfo) -> PurePosixPath:
    return PurePosixPath(member.filename.replace("\\", "/"))


def _check_size(path: Path, members: list[zipfile.ZipInfo]) -> None:
    size = sum(member.file_size for member in members)
    unpacks = f"{path} unpacks to {disk.size_words(size)}"

    if size > MOST_BYTES or len(members) > MOST_FILES:
        limits = f"{disk.size_words(MOST_BYTES)} and {MOST_FILES} files"
        raise Problem(f"{unpacks} in {len(members)} files; the limits are {limits}; {_ADVICE}")

    grows_too_much = size > _ALWAYS_FINE_BYTES and size > _MOST_GROWTH * path.stat().st_size
    if grows_too_much or any(map(_is_huge_json, members)):
        raise Problem(f"{unpacks}, over the limit for a zip of its size; {_ADVICE}")


def _is_huge_json(member: zipfile.ZipInfo) -> bool:
    return member.filename.endswith(".json") and member.file_size > _MOST_JSON_BYTES


def _check_names(path: Path, members: list[zipfile.ZipInfo]) -> None:
    for member in members:
        name = _name_of(member)
        if name.is_absolute() or ".." in name.parts:
            raise Problem(f"{path} is refused: its entry {member.filename!r} points outside its folder")
