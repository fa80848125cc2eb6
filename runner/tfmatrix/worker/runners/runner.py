"""What every mode's runner does: prepare and call a step, and read and write variables."""

from __future__ import annotations

import abc
import functools
import importlib
from collections.abc import Iterable
from typing import Any, Callable, ClassVar

from ..recording.recorder import Outputs
from ..shared.messages import CaseFacts, FixtureSpec, ModeSpec
from ..shared.scheme import Array
from ..tf.tracker import Tracker
from ..tf.variables import Inventory

Step = Callable[..., Any]
# A step may make variables, which name its gradients, so a runner asks for the inventory after it has called the step.
GetInventory = Callable[[], Inventory]


class Runner(abc.ABC):
    """The methods stand in the order in which a `Trial` first calls them."""

    traces: ClassVar[bool] = True  # whether the step becomes a graph
    compiles: ClassVar[bool] = False  # whether XLA compiles that

    @staticmethod
    @abc.abstractmethod
    def choose_execution() -> None:
        """Switch eager execution on or off. This comes before all other settings."""

    def __init__(self, tracker: Tracker) -> None:
        self.tracker = tracker

    @abc.abstractmethod
    def govern_own_graphs(self) -> None:
        """Make this mode apply to the graphs that a case with `WRAP = False` makes. This comes before its import.

        A runner that cannot must refuse such a case in `check`, or its arm would pass without having been in the mode.
        """

    def check(self, facts: CaseFacts, fixture: FixtureSpec | None) -> None:  # noqa: B027 - it is optional
        """Raise Unsupported if the case cannot run in this mode."""

    def govern_own_models(self, inventory: Inventory) -> None:  # noqa: B027
        """Make this mode apply to the models that a case with `WRAP = False` has built."""

    @abc.abstractmethod
    def prepare(self, step: Step, wrap: bool, inputs: dict[str, Array], inventory: GetInventory) -> None:
        """Take the step that `call` is to run. Without `wrap`, the step makes its own graphs."""

    @abc.abstractmethod
    def read(self, variable: Any) -> Array: ...

    @abc.abstractmethod
    def write(self, values: Iterable[tuple[Any, Array]]) -> None:
        """Give each variable its value."""

    @abc.abstractmethod
    def call(self, inputs: dict[str, Array], inventory: GetInventory) -> Outputs:
        """Run the step once."""

    def bare_call(self, inputs: dict[str, Array], inventory: GetInventory) -> Callable[[], Any]:
        """Give a function that does the step's own part of `call`, for timing."""
        return functools.partial(self.call, inputs, inventory)

    @abc.abstractmethod
    def evaluate(self, function: Callable[..., Any], *arguments: Array) -> Array:
        """Run a function of our own in this mode. It returns one tensor, and uses no variables."""


def named(module: str) -> type[Runner]:
    """Find the `RUNNER` in a module of this folder."""
    return importlib.import_module(f".{module}", __package__).RUNNER


def runner_class(mode: ModeSpec) -> type[Runner]:
    if mode.only_infers:  # the case is built and watched op by op, and only then does its forward pass meet the mode
        return named("eager")
    return named(mode.runner)
