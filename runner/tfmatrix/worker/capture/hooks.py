"""Get between a script and the libraries that it calls."""

from __future__ import annotations

import functools
import os
import sys
from types import FrameType
from typing import Any, Callable, TypeVar

from ..tf.own_code import is_own_file

_Function = TypeVar("_Function")


def unconverted(function: _Function) -> _Function:
    """Keep AutoGraph from rewriting a function. Unlike do_not_convert, this leaves it on for its callees."""
    vars(function)["autograph_info__"] = None
    return function


def replace(owner: Any, name: str, hook: Callable[..., Any]) -> None:
    """Have each call of `owner.name` go to `hook(original, *args, **kwargs)`, for the rest of the process."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def hooked(*args: Any, **kwargs: Any) -> Any:
        return hook(original, *args, **kwargs)

    setattr(owner, name, unconverted(hooked))


def all_frames() -> list[FrameType]:
    """List the frames that are running, the outermost first."""
    frames = []
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        frames.append(frame)
        frame = frame.f_back
    return frames[::-1]


def own_frames() -> list[FrameType]:
    """List the frames of the user's own code that are running, the outermost first."""
    return [frame for frame in all_frames() if is_own_file(frame.f_code.co_filename)]


def site_of(frames: list[FrameType], folder: str) -> str:
    """Write where frames stand, as in "train.py:40 > model.py:12". The text is equal in every process."""
    places = [f"{os.path.relpath(frame.f_code.co_filename, folder)}:{frame.f_lineno}" for frame in frames]
    return " > ".join(places)
