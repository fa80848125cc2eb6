"""Find the first stage of the first step at which two versions really part."""

import collections
import dataclasses
from dataclasses import dataclass

from tfmatrix.diagnose import layers
from tfmatrix.diagnose.context import Setup, Sides
from tfmatrix.diagnose.experiments import Answer, Question
from tfmatrix.diagnose.symptom import finite_or_none
from tfmatrix.judge.pairs import THEIRS, judge_pair
from tfmatrix.judge.verdicts import Finding
from tfmatrix.plan import modes
from tfmatrix.report.phrases import both, listed, ratio
from tfmatrix.worker.shared import names
from tfmatrix.worker.shared.messages import ArraySpec, FollowStages, Observation
from tfmatrix.worker.shared.stages import Stage

_OF_LAYERS = ("input", "layer")
_WORDS = {
    Stage.LOADING: "loading",
    Stage.FORWARD: "the forward pass",
    Stage.LOSS: "the loss",
    Stage.GRADIENTS: "the gradients",
    Stage.UPDATE: "the update",
}


@dataclass(frozen=True, kw_only=True)
class _Event:
    """Something that a stage gave. `worker/tasks/stages.py` lists them."""

    name: str
    stage: str
    kind: str  # input (of a layer), layer, target, gradient, applied (to an optimizer), variable, reported or output
    label: str
    optimizer: str = ""
    is_sparse: bool = False

    @property
    def follows_from_layers(self) -> bool:
        """An update or a reported loss that differs by itself has another cause."""
        return self.kind in ("target", "gradient") or self.stage == Stage.FORWARD.value


@dataclass(frozen=True)
class _Followed:
    events: list[_Event]
    findings: dict[str, Finding]

    def diverges(self, event: _Event) -> bool:
        return self.findings[event.name].verdict == "diverges"

    def diverging(self, stage: Stage) -> list[_Event]:
        return [event for event in self.events if event.stage == stage.value and self.diverges(event)]

    def first_lead(self) -> _Event | None:
        """A layer's difference is a lead only if it reaches something that the step goes on to use or return."""
        diverging = list(filter(self.diverges, self.events))
        beyond_layers = [event for event in diverging if event.kind not in _OF_LAYERS]
        takes_gradients = any(event.kind == "target" for event in self.events)
        if any(event.follows_from_layers or not takes_gradients for event in beyond_layers):
            return diverging[0]
        return next(iter(beyond_layers), None)


def applies(question: Question) -> bool:
    if not question.is_between_versions or not question.context.fixture or question.so_far.explains:
        return False
    if question.symptom.verdict == "error":
        return True
    return question.has_comparable_steps and question.symptom.verdict == "diverges"


def find(question: Question) -> Answer:
    if question.symptom.has_stopped:
        return _where_it_stops(question)

    loaded = [names.variable_path(name) for name in sorted(question.symptom.names) if names.is_loaded(name)]
    if loaded:
        return _answer(Stage.LOADING, f"These variables are loaded with other values: {listed(loaded)}.")

    followed = _follow(question, FollowStages())
    if followed is None:
        return Answer()
    first = followed.first_lead()
    if first is None:
        return _nothing_op_by_op(question, followed)

    stage = Stage(first.stage)
    if first.optimizer:
        found = _about_update(question, followed)
    else:
        found = _answer(stage, _what_differs(first, followed), agreeing=_agreeing_before(stage, followed))
    return dataclasses.replace(found, data={**_about_layers(followed, first), **found.data})


def _op_by_op(sides: Sides) -> Sides:
    return sides.each(lambda setup: Setup(setup.cell, modes.EAGER.name))


def _where_it_stops(question: Question) -> Answer:
    sides = _op_by_op(question.sides)
    stopping = sides.theirs if question.symptom.outcome.culprits == (THEIRS,) else sides.ours
    seen = question.context.run(stopping, FollowStages()).evidence.extra
    if "stopped_in" not in seen:
        return Answer()

    stage = Stage(seen["stopped_in"])
    if stage is Stage.LOADING:
        where = "before the first step, as the work is loaded or built"
    elif seen["is_inside"]:
        where = f"in {_WORDS[stage]}"
    elif stage is Stage.FORWARD:
        where = "in the forward pass, or before any gradient is taken"
    else:
        where = f"in the code that follows {_WORDS[stage]}"
    return Answer(f"The error comes {where}.", {"stage": stage.value}, explains=True)


def _follow(question: Question, task: FollowStages) -> _Followed | None:
    with question.context.executor.progress.doing("following the stages of the first step"):
        ours, theirs = question.context.run_all(_op_by_op(question.sides).both, task)
    if not all("events" in arm.evidence.extra for arm in (ours, theirs)):
        return None

    findings = {finding.name: finding for finding in judge_pair(ours, theirs).findings}
    our_events, their_events = ([_Event(**event) for event in arm.evidence.extra["events"]] for arm in (ours, theirs))
    events = [event for event in _merged(our_events, their_events) if event.name in findings]

    # A variable whose difference the matrix accepts is no lead, and neither is one that the row does not have.
    events = [event for event in events if event.kind != "variable" or event.name in question.symptom.names]
    return _Followed(events, findings)


def _merged(ours: list[_Event], theirs: list[_Event]) -> list[_Event]:
    """List what can be compared, in the order in which it happens.

    Versions may call a layer's parts a different number of times, and report other metrics. But a gradient that one
    side lacks is a difference.
    """
    our_calls, their_calls = (collections.Counter((each.kind, each.label) for each in side) for side in (ours, theirs))

    events = []
    for event in ours:
        is_paired = our_calls[event.kind, event.label] == their_calls[event.kind, event.label]
        if is_paired or event.kind in ("gradient", "output"):
            events.append(event)

    our_names = {event.name for event in ours}
    lost = [event for event in theirs if event.kind == "gradient" and event.name not in our_names]
    reported_loss = [event for event in events if (event.kind, event.label) == ("reported", "loss")]
    events = [event for event in events if event not in reported_loss]

    # What a step returns is heard of only at its end, though it may be from its forward pass.
    early = [event for event in events if event.kind == "output" and event.stage == Stage.FORWARD.value]
    events = [event for event in events if event not in early]
    targets = [place for place, event in enumerate(events) if event.kind == "target"]
    first = targets[0] if targets else sum(event.kind in _OF_LAYERS for event in events)
    return events[:first] + early + events[first : first + 1] + reported_loss + lost + events[first + 1 :]


def _nothing_op_by_op(question: Question, followed: _Followed) -> Answer:
    if all(setup.mode == modes.EAGER.name for setup in question.sides.both):
        return Answer("The first step agrees in every stage, so the difference comes later.")

    text = "Run op by op, the first step agrees in every stage."
    only_infers = all(event.stage == Stage.FORWARD.value for event in followed.events)
    if only_infers and not any(map(names.is_of_later_step, question.symptom.names)):
        return Answer(f"{text} The step is a forward pass alone.", {"stage": Stage.FORWARD.value})
    return Answer(text)


def _about_update(question: Question, followed: _Followed) -> Answer:
    """Give both optimizers the same gradients, so that a small difference in those is not blamed on them."""
    handed = question.context.perform(_op_by_op(question.sides).theirs, FollowStages(hands_back_gradients=True))
    stored = handed.extra.get("gradients", {}) if isinstance(handed, Observation) else {}
    task = FollowStages(gradients={key: ArraySpec(**array) for key, array in stored.items()})

    again = _follow(question, task) or followed
    updated = [event for event in again.diverging(Stage.UPDATE) if event.optimizer]
    if not updated:
        text = "They differ too little to fail by themselves, but from the same gradients the update agrees."
        return _answer(Stage.GRADIENTS, text, agreeing=_agreeing_before(Stage.GRADIENTS, followed))

    first = updated[0]
    text = f"From the same gradients, {first.optimizer} changes {first.label} in another way{_by(again, first)}"
    if len(updated) > 1:
        text += f", and so {listed([event.label for event in updated[1:]])}"
    text += "."
    data: dict[str, object] = {"optimizer": first.optimizer, "variables": [event.label for event in updated]}

    dense = None
    if any(event.is_sparse for event in updated):
        dense = _follow(question, dataclasses.replace(task, makes_dense=True))
    if dense:
        data["dense_gradients_end_it"] = not any(event.optimizer for event in dense.diverging(Stage.UPDATE))
        if data["dense_gradients_end_it"]:
            text += " Dense gradients end the difference: give the optimizer `tf.convert_to_tensor(gradient)`."
        else:
            text += " Dense gradients do not end the difference."

    found = _answer(Stage.UPDATE, text, agreeing=_agreeing_before(Stage.UPDATE, followed))
    return dataclasses.replace(found, data={**found.data, **data})


def _about_layers(followed: _Followed, first: _Event) -> dict[str, object]:
    entries = []
    for event in followed.events:
        if event.kind == "layer":
            difference = finite_or_none(layers.size_of_finding(followed.findings[event.name]))
            entries.append({"layer": event.label, "difference": difference})
    first_layer = first.label if first.kind == "layer" else None
    return {"first_layer": first_layer, "jump_layer": None, "layers": entries, "survives_looking": True}


# ---- Words


def _answer(stage: Stage, text: str, agreeing: str = "") -> Answer:
    parts = [f"The first stage that diverges is {_WORDS[stage]}.", text, agreeing]
    return Answer(" ".join(filter(None, parts)), {"stage": stage.value}, explains=True)


def _agreeing_before(stage: Stage, followed: _Followed) -> str:
    earlier = list(Stage)[: list(Stage).index(stage)]
    seen = [each for each in earlier if any(event.stage == each.value for event in followed.events)]
    agreeing = [_WORDS[each] for each in seen if not followed.diverging(each)]
    return f"There is no more than round-off in {both(agreeing)}." if agreeing else ""


def _by(followed: _Followed, event: _Event) -> str:
    finding = followed.findings[event.name]
    if finding.difference is None:
        return f": it {finding.why}"
    return f", by {ratio(finding.difference)}"


def _what_differs(event: _Event, followed: _Followed) -> str:
    by = _by(followed, event)
    if event.kind == "layer":
        return f"The first layer whose output diverges is {event.label}{by}."
    if event.kind == "input":
        return f"What goes into the layer {event.label} differs already{by}, so look at the code before that layer."
    if event.kind == "applied":
        return f"The tape's own agree, but that of {event.label} differs when it reaches the optimizer{by}."
    if event.kind == "target":
        return f"The value whose gradient is taken differs{by}."
    if event.kind == "gradient":
        labels = [each.label for each in followed.diverging(Stage.GRADIENTS) if each.kind == "gradient"]
        others = f" So it is with {listed(labels[1:])}." if len(labels) > 1 else ""
        return f"The gradient of {event.label} differs{by}.{others}"
    if event.kind == "variable":
        return f"The step changes {event.label} in another way{by}."
    if event.kind == "reported":
        text = f"The {event.label} that train_step reports differs{by}"
        trains_alike = not followed.diverging(Stage.GRADIENTS) and not followed.diverging(Stage.UPDATE)
        return f"{text}, though the gradients and the update agree." if trains_alike else f"{text}."
    return f"The output {event.label} differs{by}."
