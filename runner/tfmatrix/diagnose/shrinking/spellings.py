"""How people write the common ops. Each spelling makes just that op. Any other is written with `tf.raw_ops`."""

from collections.abc import Mapping
from dataclasses import dataclass, field

OPERATORS = {"AddV2": "+", "Sub": "-", "Mul": "*", "RealDiv": "/"}


@dataclass(frozen=True)
class Spelling:
    function: str
    # The function's keyword for each attribute that it takes, and for each input that does not go by position.
    keywords: Mapping[str, str] = field(default_factory=dict)


def _same(*names: str) -> dict[str, str]:
    return {name: name for name in names}


_REDUCING = {"reduction_indices": "axis", "keep_dims": "keepdims"}
_SEARCHING = {"dimension": "axis", "output_type": "output_type"}
_WINDOWED = _same("ksize", "strides", "padding", "data_format", "dilations")

_WITHOUT_KEYWORDS = {
    "Abs": "tf.abs",
    "AddN": "tf.add_n",
    "BroadcastTo": "tf.broadcast_to",
    "Cos": "tf.cos",
    "Elu": "tf.nn.elu",
    "Equal": "tf.equal",
    "Erf": "tf.math.erf",
    "Erfc": "tf.math.erfc",
    "Exp": "tf.exp",
    "ExpandDims": "tf.expand_dims",
    "Fill": "tf.fill",
    "Floor": "tf.floor",
    "FloorMod": "tf.math.floormod",
    "Greater": "tf.greater",
    "GreaterEqual": "tf.greater_equal",
    "Less": "tf.less",
    "LessEqual": "tf.less_equal",
    "Log": "tf.math.log",
    "Log1p": "tf.math.log1p",
    "LogSoftmax": "tf.nn.log_softmax",
    "Maximum": "tf.maximum",
    "Minimum": "tf.minimum",
    "Neg": "tf.negative",
    "Pow": "tf.pow",
    "Reciprocal": "tf.math.reciprocal",
    "Relu": "tf.nn.relu",
    "Relu6": "tf.nn.relu6",
    "Reshape": "tf.reshape",
    "Round": "tf.round",
    "Rsqrt": "tf.math.rsqrt",
    "SelectV2": "tf.where",
    "Sigmoid": "tf.sigmoid",
    "Sign": "tf.sign",
    "Sin": "tf.sin",
    "Softmax": "tf.nn.softmax",
    "Softplus": "tf.math.softplus",
    "Sqrt": "tf.sqrt",
    "Square": "tf.square",
    "SquaredDifference": "tf.math.squared_difference",
    "Tanh": "tf.tanh",
    "Tile": "tf.tile",
    "Transpose": "tf.transpose",
    "Where": "tf.where",
}

SPELLINGS = {
    **{op: Spelling(function) for op, function in _WITHOUT_KEYWORDS.items()},
    "ArgMax": Spelling("tf.argmax", _SEARCHING),
    "ArgMin": Spelling("tf.argmin", _SEARCHING),
    "AvgPool": Spelling("tf.nn.avg_pool2d", _WINDOWED),
    "BiasAdd": Spelling("tf.nn.bias_add", _same("data_format")),
    "Cast": Spelling("tf.cast", {"DstT": "dtype"}),
    "ConcatV2": Spelling("tf.concat", _same("axis")),
    "Conv2D": Spelling("tf.nn.conv2d", _WINDOWED),
    "Cumsum": Spelling("tf.cumsum", _same("axis", "exclusive", "reverse")),
    "GatherV2": Spelling("tf.gather", _same("axis")),
    "LeakyRelu": Spelling("tf.nn.leaky_relu", _same("alpha")),
    "MatMul": Spelling("tf.matmul", _same("transpose_a", "transpose_b")),
    "Max": Spelling("tf.reduce_max", _REDUCING),
    "MaxPool": Spelling("tf.nn.max_pool2d", _WINDOWED),
    "Mean": Spelling("tf.reduce_mean", _REDUCING),
    "Min": Spelling("tf.reduce_min", _REDUCING),
    "Pack": Spelling("tf.stack", _same("axis")),
    "Prod": Spelling("tf.reduce_prod", _REDUCING),
    "Squeeze": Spelling("tf.squeeze", {"squeeze_dims": "axis"}),
    "Sum": Spelling("tf.reduce_sum", _REDUCING),
}
