"""Find the layers that draw random numbers differently in two arms, and the recordings that do without them."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass

from tfmatrix import digests
from tfmatrix.judge.verdicts import Finding
from tfmatrix.store.documents import Evidence, Tally
from tfmatrix.store.results import LoadedArm, load_values
from tfmatrix.worker.shared import names

_NO_DRAWS = Tally(draws=0, values=0)


@dataclass(frozen=True)
class UnlikeDraws:
    """A layer that took other random numbers on one side than on the other."""

    path: str
    ours: Tally
    theirs: Tally

    @property
    def name(self) -> str:
        """The name of its finding."""
        return names.of_draws(self.path)

    @property
    def is_recurrent(self) -> bool:
        return self.ours.is_recurrent or self.theirs.is_recurrent

    @property
    def can_be_off(self) -> bool:
        return self.ours.can_be_off and self.theirs.can_be_off


def unlike_draws(a: LoadedArm, b: LoadedArm) -> list[UnlikeDraws]:
    found = []
    for path in a.evidence.draws | b.evidence.draws:
        ours = a.evidence.draws.get(path, _NO_DRAWS)
        theirs = b.evidence.draws.get(path, _NO_DRAWS)
        if (ours.draws, ours.values) != (theirs.draws, theirs.values):
            found.append(UnlikeDraws(path, ours, theirs))
    return found


def without_unlike_layers(a: LoadedArm, b: LoadedArm) -> tuple[LoadedArm, LoadedArm]:
    """Give the recordings of two arms that keep the most layers on, and have those off that draw differently."""
    layers = [layer for layer in unlike_draws(a, b) if layer.can_be_off]
    if not layers:
        return a, b
    if all(layer.is_recurrent for layer in layers):
        return _first_without(a, _is_recurrent), _first_without(b, _is_recurrent)
    return without_random_layers(a), without_random_layers(b)


def without_random_layers(arm: LoadedArm) -> LoadedArm:
    return _first_without(arm, _can_be_off)


def _is_recurrent(tally: Tally) -> bool:
    return tally.is_recurrent


def _can_be_off(tally: Tally) -> bool:
    return tally.can_be_off


def _first_without(arm: LoadedArm, is_unwanted: Callable[[Tally], bool]) -> LoadedArm:
    """Find the first of an arm's recordings in which no unwanted layer drew. If it has none, the arm stays as it is."""
    whole = arm.evidence
    if not any(map(is_unwanted, whole.draws.values())):
        return arm

    for further in whole.further:
        if not any(map(is_unwanted, further.draws.values())):
            return as_arm(further, arm)
    return arm


def as_arm(further: Evidence, arm: LoadedArm) -> LoadedArm:
    """Put one of an arm's further recordings in the place of its first."""
    recorded = ("tensors", "values", "drift", "draws", "further", "layers_off", "sketches_only")
    update = {field: getattr(further, field) for field in recorded}
    evidence = arm.evidence.model_copy(update={**update, "counterpart": None, "runtime_keeps_state": False})
    return dataclasses.replace(
        arm,
        id=digests.of_data(arm.id, further.layers_off),
        evidence=evidence,
        values=load_values(arm.store, further, arm.id),
        look=None,
    )


def finding_for(layer: UnlikeDraws, layers_off: set[str]) -> Finding:
    """Word the difference. `layers_off` are the layers without which the tensors were judged."""
    why = f"draws its random numbers differently: {_in_words(layer.ours)} against {_in_words(layer.theirs)}"
    if layers_off == {layer.path}:
        why += "; the rest was judged with that layer off"
    elif layer.path in layers_off:
        why += f"; the rest was judged with {len(layers_off)} random layers off"
    return Finding(layer.name, "diverges", why)


def _in_words(tally: Tally) -> str:
    if not tally.draws:
        return "none"
    if tally.draws == 1:
        return f"{tally.values:,} at once"
    return f"{tally.values:,} in {tally.draws:,} draws"
