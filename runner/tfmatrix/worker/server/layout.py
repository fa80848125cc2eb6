"""Put a captured script's surroundings in its job's folders."""

from __future__ import annotations

import shutil
from pathlib import Path

from ..shared import wire
from ..shared.messages import Layout, Shelter
from .folders import JobFolders


def _path_of(place: str, folders: JobFolders) -> Path:
    if place.startswith("~/"):
        return folders.tmp / place[len("~/") :]
    return folders.work / place


def lay_out(shelter: Shelter, folders: JobFolders) -> None:
    layout: Layout = wire.decode((folders.blobs / shelter.layout).read_bytes())
    for place in layout.folders:
        if not place.startswith("/"):
            _path_of(place, folders).mkdir(parents=True, exist_ok=True)

    for place, digest in layout.copied.items():
        target = _path_of(place, folders)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(folders.blobs / digest, target)
