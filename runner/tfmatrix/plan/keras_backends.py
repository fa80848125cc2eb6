"""The back ends on which Keras 3 can compute, and what each of them has."""

from dataclasses import dataclass

from tfmatrix.plan import modes

VARIABLE = "KERAS_BACKEND"


@dataclass(frozen=True, kw_only=True)
class KerasBackend:
    name: str
    title: str
    # What its environment needs beside TensorFlow and Keras.
    packages: tuple[str, ...] = ()
    # The modes that it has. None stands for all.
    modes: tuple[str, ...] | None = None

    def has_mode(self, mode: str) -> bool:
        return self.modes is None or mode in self.modes


TENSORFLOW = KerasBackend(name="tensorflow", title="TensorFlow")
JAX = KerasBackend(
    name="jax",
    title="JAX",
    packages=("jax",),
    modes=(modes.EAGER.name, modes.GRAPH.name, modes.XLA.name),  # its only kind of graph is compiled by XLA
)
TORCH = KerasBackend(name="torch", title="PyTorch", packages=("torch",), modes=(modes.EAGER.name,))

KERAS_BACKENDS: dict[str, KerasBackend] = {backend.name: backend for backend in (TENSORFLOW, JAX, TORCH)}


def title_of(name: str) -> str:
    """Results of a later release may have a back end that this one lacks."""
    return KERAS_BACKENDS[name].title if name in KERAS_BACKENDS else name
