"""Give singular vectors, eigenvectors and the columns of a QR factor one sign, whichever a kernel chose.

Either sign is right for such a vector, if its partner in the other factor takes the same. Complex ones are left alone.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from typing import Any, Callable
from unittest import mock

import tensorflow as tf
from tensorflow.python.ops import gen_linalg_ops


def _signs_of(vectors: Any) -> Any:
    """Return a row with 1 or -1 for each column, by the side of a fixed, irregular direction on which it lies."""
    places = tf.cast(tf.range(tf.shape(vectors)[-2]), vectors.dtype)
    direction = tf.sin(places + 1)[:, None]
    along = tf.reduce_sum(vectors * direction, axis=-2, keepdims=True)
    return 1 - 2 * tf.cast(along < 0, vectors.dtype)


def _times(vectors: Any, signs: Any) -> Any:
    return tf.ensure_shape(vectors * signs, vectors.shape)


def _fix_svd(result: Any) -> Any:
    # With full matrices, the last columns of one factor have no partner in the other.
    paired = tf.shape(result.s)[-1]
    left_signs = _signs_of(result.u)
    right_signs = tf.concat([left_signs[..., :paired], _signs_of(result.v)[..., paired:]], axis=-1)
    return result._replace(u=_times(result.u, left_signs), v=_times(result.v, right_signs))


def _fix_eigenvectors(result: Any) -> Any:
    return result._replace(v=_times(result.v, _signs_of(result.v)))


def _fix_qr(result: Any) -> Any:
    signs = _signs_of(result.q)
    return result._replace(q=_times(result.q, signs), r=_times(result.r, tf.linalg.matrix_transpose(signs)))


_FIXES = (
    (gen_linalg_ops, "svd", _fix_svd),
    (gen_linalg_ops, "self_adjoint_eig_v2", _fix_eigenvectors),
    (tf.linalg, "qr", _fix_qr),
)


class SignFixer:
    def __init__(self) -> None:
        self.has_fixed_some = False

    @contextlib.contextmanager
    def at_work(self) -> Iterator[None]:
        """Fix the signs in all that is run or traced within the block."""
        with contextlib.ExitStack() as stack:
            for module, name, fix in _FIXES:
                fixed = functools.partial(self._call, getattr(module, name), fix)
                stack.enter_context(mock.patch.object(module, name, tf.autograph.experimental.do_not_convert(fixed)))
            yield

    def _call(self, decompose: Callable[..., Any], fix: Callable[[Any], Any], *args: Any, **kwargs: Any) -> Any:
        result = decompose(*args, **kwargs)
        wants_vectors = kwargs.get("compute_uv", True) and kwargs.get("compute_v", True)
        if not wants_vectors or result[-1].dtype.is_complex:
            return result

        self.has_fixed_some = True
        return fix(result)
