"""What the process that `forked` forks from does once, so that no command has to."""

import gc

import tfmatrix.api  # noqa: F401
from pydantic import BaseModel


def _build_validators(model):
    for subclass in model.__subclasses__():
        if subclass.__module__.startswith("tfmatrix."):
            subclass.model_rebuild()
            _build_validators(subclass)


_build_validators(BaseModel)
gc.freeze()
