"""A case, built in one mode, that can be run again and again from the same start."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import gc
from typing import Any, Callable, NamedTuple

from .keras_backends import backend
from .loaders.case import Case, load_case
from .recording import arrays
from .recording.recorder import Outputs
from .runners.runner import Runner, runner_class
from .server.job import Job, Restart
from .shared import names, push
from .shared.messages import Json
from .shared.scheme import Array
from .tf import guards, keras_2_ways, randomness, settings, shuffles
from .tf.draws import streams
from .tf.state import State, same_bits
from .tf.tracker import VariableTracker
from .tf.variables import Inventory

_READS_WEIGHTS = "the case reads weights that the fixture then overwrites; set `OWN_WEIGHTS = True` to compare them"
_SCRIPT_READS_WEIGHTS = "the script loads weights; every cell got those of the first, so the loading is not compared"
_SHUFFLES = "shuffled data was given one fixed order, so how it is shuffled is not compared"


class Variables(NamedTuple):
    values: dict[str, Array]
    changed: set[str]  # by the last run


def start_runner(job: Job, follows_graphs: bool) -> Runner:
    """Give this process the job's mode and settings."""
    runner = runner_class(job.mode)
    runner.choose_execution()
    settings.apply_axes(job.request.settings)
    settings.apply_grappler(job.mode.counterpart or job.mode)
    return runner(VariableTracker(follows_graphs))  # only now, since it asks whether execution is eager


class Trial:
    """Making one imports the case, `build` builds it, and `run` runs it under one nudge.

    An experiment may give `adapt`, which changes the case before it is built.
    """

    def __init__(self, job: Job, adapt: Callable[[Case], Case] | None = None) -> None:
        self.job = job
        self.fixture = job.request.fixture  # None while it is being frozen
        self.random_layers: set[str] = set()  # the kinds that were switched off
        self.layers_off: list[str] = []  # the paths of the random layers that runs are to go without
        self.tallies: dict[str, Json] = {}  # of the other layers' draws, in the last unnudged run
        self.has_fixed_shuffles = False
        self._has_read_weights = False
        self._has_run = False
        self.before_run: dict[str, Array] = {}

        self._set_up_process()
        self.case = self._load()
        if adapt:
            self.case = adapt(self.case)
        if self.case.supervisor:
            self.case.supervisor.take_mode(self.runner.traces, self.runner.compiles)

        self.inputs: dict[str, Array] = {}
        self.units = 1
        self.pushed: list[str] = []
        if self.fixture:
            self.inputs = arrays.load_all(job, self.fixture.inputs)
            self.units = self.fixture.nudge
            self.pushed = self.fixture.pushed

    def _set_up_process(self) -> None:
        if backend.name_in_use():
            self._set_up_other_backend()
        else:
            self._set_up_tensorflow()
        if self.job.scheme.fixes_draws:
            shuffles.fix_shuffles(self._notice_shuffle)
            randomness.switch_off_augmentation(self.random_layers.add)

    def _set_up_other_backend(self) -> None:
        from .keras_backends.variables import KerasTracker  # these need Keras 3
        from .runners.keras_backend import BackendRunner, CompilingBackendRunner

        backend.in_use().apply_axes(self.job.request.settings)
        runner = CompilingBackendRunner if runner_class(self.job.mode).traces else BackendRunner
        self.runner: Runner = runner(KerasTracker())

    def _set_up_tensorflow(self) -> None:
        self.runner = start_runner(self.job, follows_graphs=self.job.scheme.fixes_draws)
        if self.job.scheme.fixes_draws:
            streams.fix_draws()

    def _notice_shuffle(self) -> None:
        self.has_fixed_shuffles = True
        self.job.note(_SHUFFLES)

    def _notice_weights(self) -> None:
        self._has_read_weights = True

    def _load(self) -> Case:
        # Importing the case applies its decorators, so a mode must take charge of its own graphs before that.
        facts = self.job.case.facts
        expects_own_graphs = facts is not None and not facts.wrap
        if expects_own_graphs:
            self.runner.govern_own_graphs()

        with guards.noticing_checkpoints(self._notice_weights):
            randomness.seed()
            case = load_case(self.job)

        if not case.wrap and not expects_own_graphs:  # going on would leave its graphs outside the mode
            described = dataclasses.replace(self.job.case, facts=case.facts())
            raise Restart(dataclasses.replace(self.job.request, case=described))
        return case

    def build(self) -> None:
        self.runner.check(self.case.facts(), self.fixture)
        self.model = self._build_model()
        self.state = State(self.runner.tracker, self._frozen_variables())
        self._find_variables()
        self._switch_off_random_layers()
        if not self.case.wrap:
            self.runner.govern_own_models(self.inventory)

        self.runner.tracker.remember_values = True
        self._prepare_step()
        self.state.take_stock(self.inventory, self.runner.read)

    def _build_model(self) -> Any:
        randomness.seed()
        model = None
        if self.case.build:
            with guards.noticing_checkpoints(self._notice_weights):
                model = self.case.build()
        if self._has_read_weights and self.case.first_step:
            self.job.note(_SCRIPT_READS_WEIGHTS)
        elif self._has_read_weights and not self.case.own_weights:
            self.job.note(_READS_WEIGHTS)
        return model

    def _frozen_variables(self) -> dict[str, Array] | None:
        if self.fixture is None or self.case.own_weights:
            return None
        return arrays.load_all(self.job, self.fixture.variables)

    def _find_variables(self) -> None:
        """Look from the model and the file's top level. Trainable variables out of their reach count too."""
        self._loose: list[Any] = []
        self.inventory = self._take_inventory()
        if self._has_unnamed_weights():
            gc.collect()  # what build() threw away must not count
            alive = self.runner.tracker.alive()
            self._loose = [variable for variable in alive if variable.trainable and variable.dtype.is_floating]
            self.inventory = self._take_inventory()

    def _has_unnamed_weights(self) -> bool:
        named = set(map(id, self.inventory.variables.values()))
        return any(variable.trainable and id(variable) not in named for variable in self.runner.tracker.alive())

    def _take_inventory(self) -> Inventory:
        roots = {"": self.model}
        for name, value in self.case.namespace.items():
            if not name.startswith("__"):
                roots[name] = value
        frozen = self.state.frozen or {}
        return Inventory(roots, self._loose, {name: value.shape for name, value in frozen.items()})

    def _current_inventory(self) -> Inventory:
        if not self._has_run:  # the first run may still make variables
            self.inventory = self._take_inventory()
        return self.inventory

    def _switch_off_random_layers(self) -> bool:
        """Returns whether any were on."""
        kinds = randomness.switch_off(self.inventory.layers.values(), keeps_dropout=self.job.scheme.fixes_draws)
        self.random_layers |= kinds
        return bool(kinds)

    def _prepare_step(self) -> None:
        arguments = [self.model] if self.case.build else []
        step = guards.BoundStep(self.case.step, *arguments)
        self.runner.prepare(step, self.case.wrap, self.inputs, self._current_inventory)

    def trace_again(self) -> None:
        """Make the step, and every function that it calls, take up a change to the code behind it."""
        keras_2_ways.forget_traces()
        self._prepare_step()

    def begin(self, nudge: int, units: int) -> dict[str, Array]:
        """Put every variable back to its start under a nudge. Returns the inputs under the same nudge."""
        self.before_run.clear()  # first, so that the new values take the old ones' memory
        self.before_run = push.nudge_variables(self.state.start, nudge, units, self.pushed)
        self.runner.write(self.state.assignments(self.before_run))
        self.runner.write(streams.starting_states(self.layers_off))
        if self.case.supervisor:
            self.case.supervisor.begin(nudge, units)
        if self.case.reseed:
            randomness.reseed()
        return push.nudge_inputs(self.inputs, nudge, units, self.pushed)

    def call(self, inputs: dict[str, Array]) -> Outputs:
        """Run the step once, from the variables as they are."""
        run = functools.partial(self.runner.call, inputs, self._current_inventory)
        if self.case.supervisor:
            return self.case.supervisor.supervise(run, self._current_inventory)
        return run()

    def bare_call(self, inputs: dict[str, Array]) -> Callable[[], Any]:
        """Give a function that runs the step once, with as little of our own work around it as can be."""
        is_whole_script = self.case.supervisor is not None and self.case.first_step is None
        if is_whole_script:
            return functools.partial(self.call, inputs)
        return self.runner.bare_call(inputs, self._current_inventory)

    def run(self, nudge: int, units: int | None = None) -> Outputs:
        """Return the outputs of the judged steps under one nudge. Nudge 0 is the fixture itself."""
        outputs = None
        if not self._has_run:
            outputs = self._first_run()
        if outputs is None or nudge != 0:
            outputs = self._judged_steps(self.begin(nudge, units or self.units))

        if nudge == 0:
            self.tallies = self._count_draws()
        return outputs

    def _count_draws(self) -> dict[str, Json]:
        """Returns the fields of a stored `Tally` for each stream of random numbers that is on."""
        tallies = {}
        for name, stream in streams.STREAMS.items():
            draws, values, *_ = self.runner.read(stream.variable).tolist()
            if draws and name not in self.layers_off:
                tallies[name] = {"draws": draws, "values": values, **stream.facts}
        return tallies

    def _judged_steps(self, inputs: dict[str, Array]) -> Outputs:
        outputs = {}
        for step in range(1, min(self.case.steps, names.JUDGED_STEPS) + 1):
            for name, value in self.call(inputs).items():
                outputs[names.at_step(name, step)] = value
        return outputs

    def _first_run(self) -> Outputs | None:
        """The first run may make variables and layers. Then it only served to find them, and returns None."""
        with contextlib.ExitStack() as stack:
            if self.case.wrap and not self.case.supervisor:
                stack.enter_context(guards.no_graphs_of_its_own())
            outputs = self._judged_steps(self.begin(0, 1))

        made_variables = self.state.take_stock(self.inventory, self.runner.read)
        self.runner.tracker.remember_values = False
        made_random_layers = self._switch_off_random_layers()
        if made_random_layers:
            self._prepare_step()  # the trace still has them on
        if self.random_layers:
            self.job.note(f"random layers were switched off: {', '.join(sorted(self.random_layers))}")

        self._note_other_constants()

        self._has_run = True
        if made_variables or made_random_layers:
            return None
        return outputs

    def _note_other_constants(self) -> None:
        """A script's fixture is frozen after a step, so what that step changes has no starting value to compare."""
        after_a_step = self.fixture.changed if self.fixture and self.case.first_step else []
        for name, (own, frozen) in self.state.other_constants.items():
            if name not in after_a_step:
                self.job.note(
                    f"{name} starts at {own:g} here, but was given the fixture's {frozen:g}; "
                    "starting values are not compared"
                )
                return

    def unmatched(self) -> dict[str, str]:
        """A script has all sorts of variables in reach. If one that a version lacks matters, the outputs show it."""
        if self.case.first_step and self.state.differs_only_by_extras():
            return {}
        return self.state.unmatched()

    def variables(self) -> Variables:
        """Read the named variables as they are now."""
        values = {name: self.runner.read(variable) for name, variable in self.state.named.items()}
        changed = {name for name, value in values.items() if not same_bits(value, self.before_run[name])}
        return Variables(values, changed)
