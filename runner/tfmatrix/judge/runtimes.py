"""Choose what to compare where the two arms are not both plain TensorFlow. Only what both sides compute counts."""

import dataclasses

from tfmatrix.judge import draws
from tfmatrix.store.documents import Tensor
from tfmatrix.store.results import LoadedArm

RANDOM_LAYERS_OFF = "random layers were off, since each back end of Keras draws in its own way"


def counterpart_of(arm: LoadedArm) -> LoadedArm | None:
    """Give the forward pass in TensorFlow that a converted model is held against."""
    if arm.evidence.counterpart is None:
        return None
    return draws.as_arm(arm.evidence.counterpart, arm)


def are_on_two_backends(a: LoadedArm, b: LoadedArm) -> bool:
    return a.evidence.keras_backend != b.evidence.keras_backend


def for_two_backends(a: LoadedArm, b: LoadedArm) -> tuple[LoadedArm, LoadedArm]:
    a = draws.without_random_layers(a)
    b = draws.without_random_layers(b)
    return _without_idle_gradients(a, b), _without_idle_gradients(b, a)


def _without_idle_gradients(arm: LoadedArm, other: LoadedArm) -> LoadedArm:
    """For a weight that the loss does not depend on, TensorFlow has no gradient, where JAX has one of zeros."""
    kept = {}
    for name, tensor in arm.evidence.tensors.items():
        is_idle = _is_nothing(tensor) and _is_nothing(other.evidence.tensors.get(name))
        if not (name.startswith("grads/") and is_idle):
            kept[name] = tensor
    return dataclasses.replace(arm, evidence=arm.evidence.model_copy(update={"tensors": kept}))


def _is_nothing(tensor: Tensor | None) -> bool:
    return tensor is None or all(not run.peak and not run.nonfinite for run in tensor.runs)
