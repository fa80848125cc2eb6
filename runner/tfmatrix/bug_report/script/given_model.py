"""What a script has to do about the case's variables: find them, restore them and read the watched ones."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from tfmatrix.bug_report.reported_row import Check, Subject
from tfmatrix.bug_report.script import variables, watching
from tfmatrix.bug_report.script.case_code import CaseCode
from tfmatrix.bug_report.script.given_mode import is_session
from tfmatrix.bug_report.script.literals import Code
from tfmatrix.bug_report.script.watching import Watch
from tfmatrix.plan.modes import Mode
from tfmatrix.store.documents import CaseRecord
from tfmatrix.worker.shared import names

_UNTRACKED = re.compile(r"untracked(_\d+)?")  # the worker's name for a variable that no attribute holds
_AUGMENTING_LAYERS = ("Rand", "MixUp", "CutMix", "AugMix")  # how the names of their classes start


@dataclass(frozen=True, kw_only=True)
class GivenModel:
    is_stateful: bool
    weight_count: int

    # Finding the variables
    holders: list[str]  # the case's global names that may hold some
    own_packages: list[str | Code]  # their classes may hold some, though they are no tf.Module
    has_untracked_variables: bool
    traces_to_make_variables: bool
    counts_variables: bool  # whether to make sure that they are as many as were recorded

    # Starting each run alike
    tracks_new_variables: bool
    restores_first_values: bool
    random_layers: list[str]
    has_augmenting_layers: bool
    fixes_draws: bool
    layers_off: list[str]  # the paths of the layers that draw no numbers
    fixes_shuffles: bool

    # The watched variables, each with the code that reads it
    loaded_variables: dict[str, Code]
    changed_variables: dict[str, Code]
    watches_optimizers: bool


def work_out(subject: Subject, case: CaseCode, watches: Sequence[Watch], modes: Sequence[Mode]) -> GivenModel:
    arm = subject.arm
    loaded = {}
    changed = {}
    watches_optimizers = False
    for name in watching.tensor_names(watches):
        place = variables.place_of(arm, name)
        if place is None:
            continue
        if place.is_in_optimizer:
            watches_optimizers = True
        if names.is_loaded(name):
            loaded[name] = Code(f"value_of({place.code})")
        else:
            changed[name] = Code(f"value_of({place.code})")

    weights = variables.weight_paths(arm)
    random_layers = arm.evidence.random_layers
    is_stateful = case.facts.has_build or bool(weights or random_layers)
    has_untracked = any(_UNTRACKED.fullmatch(path) for path in weights)
    runs_twice = subject.check is Check.REPEAT

    # Only with eager execution on can a script read a variable at the moment when it is made.
    can_track = is_stateful and not any(map(is_session, modes))
    tracks = can_track and (not case.facts.wrap or runs_twice or has_untracked)
    can_trace = case.facts.wrap and not all(map(is_session, modes))

    sides = (arm.evidence, subject.other.evidence)
    return GivenModel(
        is_stateful=is_stateful,
        weight_count=len(weights),
        holders=case.source.holders,
        own_packages=[Code("__name__"), "types", *_own_packages(case.record)],
        has_untracked_variables=has_untracked and tracks,
        traces_to_make_variables=bool(weights) and can_trace and not tracks,
        counts_variables=bool(weights) and bool(loaded or changed),
        tracks_new_variables=tracks,
        restores_first_values=tracks or (is_stateful and runs_twice),
        random_layers=random_layers,
        has_augmenting_layers=any(kind.startswith(_AUGMENTING_LAYERS) for kind in random_layers),
        fixes_draws=any(side.draws or side.layers_off for side in sides),
        layers_off=sorted({*arm.evidence.layers_off, *subject.other.evidence.layers_off}),
        fixes_shuffles=any(side.has_fixed_shuffles for side in sides),
        loaded_variables=loaded,
        changed_variables=changed,
        watches_optimizers=watches_optimizers,
    )


def _own_packages(case: CaseRecord) -> list[str]:
    """List the top-level modules and packages among a case's files."""
    found = set()
    for place in case.files:
        if place == case.entry or not place.endswith(".py"):
            continue
        path = PurePosixPath(place)
        for folder in case.import_path:
            if path.is_relative_to(folder):
                found.add(path.relative_to(folder).parts[0].removesuffix(".py"))
    return sorted(found - {"__init__"})
