"""Where a script's numbers come from: its random draws, its literals and its starting weights.

They are the same in every cell. A nudge moves them as the script gets them.
"""

from __future__ import annotations

import collections
import functools
import random
from typing import Any, Callable

import numpy as np
import tensorflow as tf
from tensorflow.python.framework import ops

from ...recording import arrays
from ...server.job import Job
from ...shared import scheme
from ...shared.scheme import Array
from ...tf import randomness
from ...tf.draws import streams
from .. import hooks
from .graphs import Graphs

_RANDOM_INITIALIZERS = ("VarianceScaling", "Orthogonal", "RandomNormal", "RandomUniform", "TruncatedNormal")
# These give new numbers. Others, such as `choice` and `shuffle`, pass on numbers that were nudged already.
_DRAWS = {
    "rand", "randn", "random", "random_sample", "ranf", "sample", "normal", "standard_normal", "uniform",
    "truncated_normal", "gamma", "beta", "exponential", "lognormal", "laplace", "stateless_normal", "stateless_uniform",
    "stateless_truncated_normal", "random_normal", "random_uniform", "stateless_random_normal",
    "stateless_random_uniform",
}  # fmt: skip
_NUMPY_SOURCES = (np.linspace, np.logspace, np.geomspace, np.arange, np.load, np.loadtxt, np.genfromtxt)
_SEEDERS = ("set_seed", "set_random_seed")
_OTHER_WEIGHTS = "one cell makes random weights that the baseline does not, so the two may not start from the same"


class Sources:
    def __init__(self, job: Job, graphs: Graphs) -> None:
        self.nudge = 0
        self.units = 1
        self.can_move = False
        # By a name that has their shape, and how many of that shape came before.
        self.weights: dict[str, Array] = {}
        if job.request.fixture:
            self.weights = arrays.load_all(job, job.fixture.inputs)

        self._job = job
        self._graphs = graphs
        self._is_called_by_script = False
        # Keras 3 takes its seeds from Python's generator, and Keras 2 does not. So the script gets one of its own.
        self._random = random.Random()
        self._shapes_seen: collections.Counter[str] = collections.Counter()
        self._states_by_seed: dict[Any, Any] = {}
        self._seeds_of_keras: set[int] = set()

        for name in _RANDOM_INITIALIZERS:
            initializer_class = getattr(tf.keras.initializers, name)
            hooks.replace(initializer_class, "__init__", self._make_initializer)
            hooks.replace(initializer_class, "__call__", self._initialise)

    def begin(self) -> None:
        self._random.seed(randomness.SEED)
        self._shapes_seen.clear()
        self._states_by_seed.clear()
        for variable, state in streams.starting_states(streams.DRAWS.off):
            variable.assign(state)

    def stand_in_for(self, function: Any, owner: Any, name: str, package: str) -> Callable[..., Any] | None:
        """`owner` is the object that the function is a method of, and `package` is where either comes from."""
        if owner is random.random.__self__:  # type: ignore[attr-defined]
            return self._seed_python if name == "seed" else getattr(self._random, name)
        if package == "numpy" and name == "seed":
            return functools.partial(self._seed_numpy, function)
        if package == "tensorflow" and name in _SEEDERS:
            return functools.partial(self._seed_tensorflow, function)
        if isinstance(function, tf.keras.initializers.Initializer):
            return functools.partial(self._call_initializer, function)

        is_draw = package in ("numpy", "tensorflow") and name in _DRAWS
        if is_draw or any(function is source for source in _NUMPY_SOURCES):
            return functools.partial(self._call_source, function)
        return None

    # ---- Nudging

    def _call_source(self, function: Any, *args: Any, **kwargs: Any) -> Any:
        return self.nudged(function(*args, **kwargs))

    def nudged(self, value: Any) -> Any:
        if type(value) is np.ndarray:
            return self._nudged_array(value)
        if not isinstance(value, ops.EagerTensor):
            return value

        if value.dtype.is_floating or value.dtype.is_complex:
            array = arrays.as_array(value)
            moved = self._nudged_array(array)
            if moved is not array:
                value = tf.constant(moved)
        self._graphs.treat_as_data(value)
        return value

    def _nudged_array(self, array: Array) -> Array:
        if not self.can_move and array.dtype.kind in "fc":
            self.can_move = scheme.nudge(array, 1, 1).tobytes() != array.tobytes()
        return scheme.nudge(array, self.nudge, self.units)

    # ---- Seeds

    def _seed_python(self, a: Any = None, version: int = 2) -> None:
        seed = randomness.SEED if a is None else a
        random.seed(seed, version)
        self._random.seed(seed, version)

    def _seed_numpy(self, function: Any, seed: Any = None) -> None:
        function(randomness.SEED if seed is None else seed)

    def _seed_tensorflow(self, function: Any, seed: Any) -> None:
        """A script sets one seed twice to get the same numbers twice, as for two equal models."""
        function(randomness.SEED if seed is None else seed)
        if "keras" in function.__module__:  # Keras's function seeds Python too
            self._random.seed(seed)
        if not tf.executing_eagerly():
            return

        if repr(seed) not in self._states_by_seed:
            states = {name: stream.variable.numpy() for name, stream in streams.STREAMS.items()}
            self._states_by_seed[repr(seed)] = (states, dict(streams.WEIGHTS_DRAWN), self._shapes_seen.copy())
            return

        states, weights_drawn, shapes_seen = self._states_by_seed[repr(seed)]
        first_states = streams.starting_states(streams.DRAWS.off)
        for name, (variable, first_state) in zip(streams.STREAMS, first_states):
            variable.assign(states.get(name, first_state))
        streams.WEIGHTS_DRAWN.update(weights_drawn)
        self._shapes_seen = shapes_seen.copy()

    # ---- Starting weights

    def _make_initializer(self, original: Any, initializer: Any, *args: Any, **kwargs: Any) -> None:
        """Keras 3 makes up a seed for an initializer without one, and its copies then look seeded."""
        original(initializer, *args, **kwargs)
        if vars(initializer).get("_init_seed", "absent") is None:
            self._seeds_of_keras.add(initializer.seed)

    def _call_initializer(self, initializer: Any, *args: Any, **kwargs: Any) -> Any:
        """The script may be about the initializer itself, so its result is not replaced by another cell's."""
        self._is_called_by_script = True
        try:
            return self.nudged(initializer(*args, **kwargs))
        finally:
            self._is_called_by_script = False

    def _initialise(self, original: Any, initializer: Any, shape: Any, *args: Any, **kwargs: Any) -> Any:
        """Versions scale some weights differently, so the same draws are not enough."""
        if self._is_called_by_script or not ops.executing_eagerly_outside_functions():
            return original(initializer, shape, *args, **kwargs)

        with tf.init_scope():
            own = arrays.as_array(original(initializer, shape, *args, **kwargs))
        name = self._name_for(own, initializer)
        if self._job.request.fixture and name not in self.weights:
            self._job.note(_OTHER_WEIGHTS)
        frozen = self.weights.setdefault(name, own)
        return tf.constant(self._nudged_array(frozen))

    def _name_for(self, weight: Array, initializer: Any) -> str:
        """Keras 2 and 3 do not always make weights in the same order, so each shape is counted apart."""
        name = f"weights {weight.dtype.name}{list(weight.shape)}"
        config = initializer.get_config()
        seed = config.get("seed")
        if isinstance(seed, int) and seed not in self._seeds_of_keras:  # it gives the same weights each time
            numbers = [value for _, value in sorted(config.items()) if isinstance(value, (int, float))]
            return f"{name} from {type(initializer).__name__}{numbers}"

        self._shapes_seen[name] += 1
        return f"{name} #{self._shapes_seen[name]}"
