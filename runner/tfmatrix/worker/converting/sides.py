"""Run one forward pass in TensorFlow, or converted. Both give their outputs the same names."""

from __future__ import annotations

import abc
from typing import Any

import tensorflow as tf

from ..recording import arrays
from ..recording.recorder import Outputs
from ..runners import runner
from ..runners.direct import DirectRunner
from ..server.failure import CaseError, Unsupported
from ..shared import names
from ..shared.messages import ModeSpec
from ..shared.scheme import Array
from ..tf import outputs
from ..tf.draws import streams
from ..tf.taps import Taps
from ..trial import Trial
from .inference import Inference
from .runtime import Runtime, input_name, runtime_class

_OTHER_PRECISIONS = ("float16", "bfloat16", "float64", "int8", "float8")


class NamedForward:
    """A forward pass that returns a flat dict. With `taps`, that has the layers' outputs too."""

    def __init__(self, trial: Trial, inference: Inference, taps: Taps | None = None) -> None:
        self.trial = trial
        self.inference = inference
        self._taps = taps

    def function(self) -> Any:
        begin_taps = tf.autograph.experimental.do_not_convert(self._begin_taps)
        name_outputs = tf.autograph.experimental.do_not_convert(self._named)
        infer = self.inference.function

        def forward(*tensors: Any) -> Any:
            begin_taps()
            return name_outputs(infer(*tensors))

        return forward

    def _begin_taps(self) -> None:
        if self._taps:
            self._taps.begin(self.inference.layers)

    def _named(self, returned: Any) -> dict[str, Any]:
        leaves = outputs.flatten(returned, self.trial.inventory)
        named = {name: outputs.as_tensor(name, leaf) for name, leaf in leaves.items() if leaf is not None}
        if not named:
            raise CaseError("the step returns no tensor, so there is nothing to convert")
        if self._taps:
            for site, tensor in self._taps.outputs.items():
                named[names.of_layer_output(site)] = tensor
        return named


class Side(abc.ABC):
    @abc.abstractmethod
    def run(self, nudge: int) -> Outputs: ...


class InTensorFlow(Side):
    def __init__(self, forward: NamedForward, mode: ModeSpec) -> None:
        mode_runner = runner.named(mode.runner)
        assert issubclass(mode_runner, DirectRunner)
        self._traces = mode_runner.traces
        self._inference = forward.inference
        self._function = mode_runner.wrapped(forward.function())

    def run(self, nudge: int) -> Outputs:
        tf.config.run_functions_eagerly(not self._traces)
        inputs = self._inference.begin(nudge)
        streams.restart()
        returned = self._function(*map(tf.convert_to_tensor, inputs))

        drawing = [name for name, stream in streams.STREAMS.items() if stream.variable.numpy()[0]]
        if drawing:
            raise Unsupported(f"{drawing[0]} draws random numbers even in inference, so no two runtimes would agree")
        return {name: arrays.as_array(tensor) for name, tensor in returned.items()}


def _refuse_other_precisions(traced: Any) -> None:
    dtypes = {tensor.dtype.name for tensor in (*traced.variables, *traced.outputs)}
    for op in traced.graph.get_operations():
        dtypes.update(tensor.dtype.name for tensor in op.outputs if tensor.dtype in (tf.float16, tf.bfloat16))

    others = sorted(dtype for dtype in dtypes if dtype.startswith(_OTHER_PRECISIONS))
    if others:
        raise Unsupported(f"only float32 models are converted, and this one computes in {others[0]}")


class Converted(Side):
    """The weights are part of a converted model, so each nudge converts again. A repeat calls the same model."""

    def __init__(self, forward: NamedForward, mode: ModeSpec) -> None:
        self.runtime_class = runtime_class(mode.runner)
        self._inference = forward.inference
        self._runtime: Runtime | None = None
        self._nudge = 0

        tf.config.run_functions_eagerly(False)
        inputs = self._inference.begin(0)
        specs = [_spec_of(value, place) for place, value in enumerate(inputs)]
        traced = tf.function(forward.function()).get_concrete_function(*specs)
        _refuse_other_precisions(traced)

        self.output_names = list(traced.structured_outputs)
        self._function = tf.function(
            lambda *tensors: list(traced(*tensors).values()), input_signature=specs, autograph=False
        )

    def run(self, nudge: int) -> Outputs:
        tf.config.run_functions_eagerly(False)
        inputs = self._inference.begin(nudge)
        if self._runtime is None or nudge != self._nudge:
            self._runtime = self.runtime_class(self._function)
            self._nudge = nudge
        return dict(zip(self.output_names, map(arrays.as_array, self._runtime.run(inputs))))

    def load_afresh(self) -> None:
        self._runtime = None

    def listed_names(self) -> list[str]:
        """Name the outputs in the order in which the runtime lists them. This comes after a run."""
        assert self._runtime
        return [self.output_names[place] for place in self._runtime.listed_order()]


def _spec_of(value: Array, place: int) -> Any:
    """The batch size is fixed too, since a recurrent layer does not convert without one."""
    return tf.TensorSpec(value.shape, tf.as_dtype(value.dtype), name=input_name(place))
