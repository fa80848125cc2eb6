"""Decide, in the main loop, what keeps a captured script's writes from the machine and from later jobs."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from ..shared.messages import IN_PLACE_ROOT, Request, Shelter
from . import overlay, processes

# A container's folders that are too large to look through before each job, or that are not its own.
_NOT_SWEPT = ("/proc", "/sys", "/dev", "/usr", "/opt/tfmatrix", IN_PLACE_ROOT)


class Shelters:
    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._overlay: str | None = None  # its kind, once it has been tried
        self._paths_of_image: set[str] = set()

    def prepare(self, request: Request) -> Request | None:
        """Return the request as the job is to get it, or None if the user has to be asked first."""
        shelter = request.shelter
        if shelter is None:
            return request
        if shelter.is_container:
            self._sweep_container()
            return request

        shelter = self._with_overlay(shelter)
        if not shelter.overlay and not shelter.may_be_unprotected:
            return None
        return dataclasses.replace(request, shelter=shelter)

    def _with_overlay(self, shelter: Shelter) -> Shelter:
        if self._overlay is None:
            self._overlay = overlay.working_kind(self._scratch) if processes.LINUX else ""
        return dataclasses.replace(shelter, overlay=self._overlay)

    def _sweep_container(self) -> None:
        """Remove what earlier jobs left, such as a checkpoint to resume from. The controller runs one at a time."""
        if not self._paths_of_image:
            self._paths_of_image = {entry.path for entry in self._walk("/")}
            return

        for entry in self._walk("/"):
            if entry.path in self._paths_of_image:
                continue
            if entry.is_dir(follow_symlinks=False):
                shutil.rmtree(entry.path, ignore_errors=True)
            else:
                with contextlib.suppress(OSError):
                    os.unlink(entry.path)

    def _walk(self, folder: str) -> Iterator[os.DirEntry[str]]:
        try:
            entries = list(os.scandir(folder))
        except OSError:
            return
        for entry in entries:
            yield entry
            is_skipped = entry.path in _NOT_SWEPT or entry.path == str(self._scratch.parent)
            if entry.is_dir(follow_symlinks=False) and not is_skipped:
                yield from self._walk(entry.path)
