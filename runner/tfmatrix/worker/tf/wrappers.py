"""See through the wrappers that Keras puts around a tf.Variable.

They are known by their names and attributes, since each version keeps their classes in another module.
"""

from __future__ import annotations

from typing import Any

import tensorflow as tf


def unwrap(value: Any) -> Any:
    """Return the tf.Variable inside a Keras 3 variable or a Keras 2 mixed-precision one, and anything else as it is."""
    if type(value).__name__ == "AutoCastVariable":
        return value._variable
    if type(value).__module__.startswith("keras") and hasattr(value, "_value") and hasattr(value, "path"):
        return value._value
    return value


def is_variable(value: Any) -> bool:
    return isinstance(unwrap(value), tf.Variable)
