"""See through the wrappers that Keras puts around a tf.Variable.

They are known by their names and attributes, since each version keeps their classes in another module.
"""

from __future__ import annotations

from typing import Any

import tensorflow as tf

# On another back end, a Keras variable has no tf.Variable inside. We give it a stand-in, under this attribute.
STAND_IN = "_tfmatrix_stand_in"


def unwrap(value: Any) -> Any:
    """Return the tf.Variable inside a Keras 3 variable or a Keras 2 mixed-precision one, and anything else as it is."""
    if type(value).__name__ == "AutoCastVariable":
        return value._variable
    if type(value).__module__.startswith("keras") and hasattr(value, "_value") and hasattr(value, "path"):
        return vars(value).get(STAND_IN, value._value)
    return value


def is_variable(value: Any) -> bool:
    return isinstance(unwrap(value), tf.Variable)
