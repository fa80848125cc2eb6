"""The stages of a step, in their order. The JSON of `explain` has their values."""

import enum


class Stage(enum.Enum):
    LOADING = "loading"
    FORWARD = "forward"
    LOSS = "loss"
    GRADIENTS = "gradients"
    UPDATE = "update"
