"""See which dtypes a step computes in."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any


@contextlib.contextmanager
def dtypes_used() -> Iterator[set[str]]:
    """Collect the dtypes that ops produce within the block, run or traced. The oldest releases cannot tell."""
    seen: set[str] = set()
    try:
        from tensorflow.python.framework.op_callbacks import add_op_callback, remove_op_callback
    except ImportError:
        can_tell = False
    else:
        can_tell = True
    if not can_tell:
        yield seen
        return

    def watch(op: str, inputs: Any, attrs: Any, results: Any, op_name: Any = None, graph: Any = None) -> None:
        seen.update(result.dtype.name for result in results)

    add_op_callback(watch)
    try:
        yield seen
    finally:
        remove_op_callback(watch)
