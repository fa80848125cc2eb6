"""Tell whether a place at which a script trains is part of the step that was captured."""

from __future__ import annotations

import os

from ...shared.messages import StepPlace
from . import blocks


def is_captured(site: str, place: StepPlace, folder: str) -> bool:
    if place.last_line is None:
        return site == place.site

    ours = site.split(" > ")
    theirs = place.site.split(" > ")
    if len(ours) <= place.depth or ours[: place.depth] != theirs[: place.depth]:
        return False

    file, _, line = ours[place.depth].rpartition(":")
    captured_file, _, first_line = theirs[place.depth].rpartition(":")
    stretch = blocks.between(os.path.join(folder, captured_file), int(first_line), place.last_line)
    if file != captured_file or stretch is None:
        return False
    return blocks.place_in(stretch.statements, int(line)) is not None
