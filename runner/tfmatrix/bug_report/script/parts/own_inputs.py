"""The case's own inputs, for a script that has no fixture or may have to do without it."""

from __future__ import annotations

from . import given
from .data import FROZEN_INPUTS
from .settings import set_seeds

if given.data.can_do_without_file:
    if FROZEN_INPUTS is None:
        print("reproduce.npz is not here, so the case's own seeded inputs and weights stand in.")
        set_seeds()
        FROZEN_INPUTS = globals().get("inputs", dict)()
elif not given.data.has_fixture:
    set_seeds()
    FROZEN_INPUTS = globals().get("inputs", dict)()
