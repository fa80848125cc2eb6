"""What every loader makes of its file: a `Case`."""

from __future__ import annotations

import abc
import dataclasses
import importlib
import os
from typing import Any, Callable

from ..recording.recorder import Outputs
from ..server.job import Job
from ..shared.messages import CaseFacts, StepPlace


class Supervisor(abc.ABC):
    """Stands around each run of a step that was taken out of a script. It sees to the script's own graphs too."""

    def take_mode(self, traces: bool, compiles: bool) -> None:  # noqa: B027 - it is optional
        """Learn whether the arm's mode makes a graph, and whether XLA compiles that."""

    def begin(self, nudge: int, units: int) -> None:  # noqa: B027 - it is optional
        """Learn the nudge of the next run."""

    def moves_values_itself(self) -> bool:
        """Say whether it nudges values that are neither inputs nor variables."""
        return False

    @abc.abstractmethod
    def supervise(self, run: Callable[[], Outputs], inventory: Callable[[], Any]) -> Outputs:
        """Call `run`, and return its outputs with any others."""


@dataclasses.dataclass(frozen=True)
class Case:
    """The fields are the functions and constants of docs/cases.md."""

    step: Callable[..., Any]
    inputs: Callable[[], Any] = dict
    build: Callable[[], Any] | None = None
    reference: Callable[..., Any] | None = None
    infer: Callable[..., Any] | None = None  # of a saved model: the step without its gradients
    steps: int = 1
    same: list[list[str]] = dataclasses.field(default_factory=list)
    wrap: bool = True
    own_weights: bool = False
    reseed: bool = False
    namespace: dict[str, Any] = dataclasses.field(default_factory=dict)  # the top level of its file
    first_step: StepPlace | None = None  # of a captured script that trains
    supervisor: Supervisor | None = None
    loading_needs: list[str] = dataclasses.field(default_factory=list)  # of a saved model

    def facts(self) -> CaseFacts:
        return CaseFacts(
            has_build=bool(self.build),
            has_reference=self.reference is not None,
            steps=self.steps,
            wrap=self.wrap,
            own_weights=self.own_weights,
            reseed=self.reseed,
            first_step=self.first_step,
            loading_needs=self.loading_needs,
        )


def say_notes(job: Job) -> None:
    """Pass on what the controller found as it read the case, such as the lines of a notebook that it left out."""
    for note in job.case.options.get("notes", []):
        job.note(note)


def load_case(job: Job) -> Case:
    """Call `load(job)` in the module of this folder that the request names."""
    say_notes(job)
    if os.environ.get("KERAS_BACKEND", "tensorflow") != "tensorflow":
        from ..keras_backends import backend  # it imports TensorFlow, which a plain script must be the first to do

        backend.keep_whole_tracebacks()

    loader = importlib.import_module(f".{job.case.loader}", __package__)
    return loader.load(job)
