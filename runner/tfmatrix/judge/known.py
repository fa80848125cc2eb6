"""The proven differences between Keras 2 and Keras 3, and which of the failing tensors each accounts for.

Each is proven anew for each row. An arm on Keras 3 also records what its step gives in Keras 2's way. A difference
accounts for a tensor only if the rule then finds no fault in it, so a second fault in the same tensor still shows.
"""

import dataclasses
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

from tfmatrix.judge.draws import UnlikeDraws
from tfmatrix.judge.pairs import Outcome, judge_pair
from tfmatrix.judge.verdicts import AGREEING, Finding
from tfmatrix.plan import axes
from tfmatrix.store.documents import Accept, CellRecord, Evidence, Replay
from tfmatrix.store.results import LoadedArm, load_values
from tfmatrix.worker.shared.keras_changes import KerasChange

# In the `outputs` of an [[accept]] entry, this and a difference's name stand for the tensors that it accounts for.
_PREFIX = "known:"
# A difference that only a second look showed is gone if less than this share of it is left.
_SHARE_THAT_IS_LEFT = 0.25


@dataclass(frozen=True, kw_only=True)
class KnownDifference:
    name: str
    title: str
    meaning: str
    advice: str
    is_harmless: bool = False


MOVING_VARIANCE = KnownDifference(
    name=KerasChange.MOVING_VARIANCE.value,
    title="the moving variance of batch normalisation",
    meaning="On images, Keras 2 stores a variance that is n/(n-1) times Keras 3's, where a batch has n values for "
    "each channel. Training is the same, and only inference sees that factor.",
    advice="It is harmless, so there is nothing to do.",
    is_harmless=True,
)
REPEATED_ROWS = KnownDifference(
    name=KerasChange.REPEATED_ROWS.value,
    title="the optimizer's update of repeated rows",
    meaning="When a batch uses a row of an embedding several times, Keras 2 sums its gradients and then squares "
    "them. Keras 3's Adam, RMSprop and Adagrad square first, so frequent tokens take other steps.",
    advice="To train as before, give the optimizer `tf.convert_to_tensor(gradient)`, or use legacy Keras. "
    "Otherwise check the learning rate again.",
)
HARD_SIGMOID = KnownDifference(
    name=KerasChange.HARD_SIGMOID.value,
    title="the slope of hard_sigmoid",
    meaning="It is 1/5 in Keras 2 and 1/6 in Keras 3, so weights that were trained with one give other results with "
    "the other.",
    advice="Use `tf.clip_by_value(0.2 * x + 0.5, 0, 1)` in its place, or train again.",
)
LSTM_DROPOUT = KnownDifference(
    name=KerasChange.LSTM_DROPOUT.value,
    title="the dropout of an LSTM or GRU",
    meaning="Keras 2 draws a new mask at each time step, and Keras 3 one for the whole sequence. Inference is the "
    "same, but training is regularised in another way.",
    advice="To train as before, move `dropout` into a Dropout layer in front of it, or use legacy Keras. "
    "Otherwise check the rates again.",
)
REPORTED_LOSS = KnownDifference(
    name=KerasChange.REPORTED_LOSS.value,
    title="the loss that an old train_step reports",
    meaning="In Keras 3, computing the loss no longer updates the metric `loss`, and `compiled_metrics` fills it "
    "with the predictions. The weights train as before, but logs and callbacks such as EarlyStopping get a wrong loss.",
    advice="In `train_step`, call `update_state(loss)` on that metric, and `update_state(y, y_pred)` on the others.",
)

KNOWN_DIFFERENCES = {
    difference.name: difference
    for difference in (REPEATED_ROWS, HARD_SIGMOID, LSTM_DROPOUT, REPORTED_LOSS, MOVING_VARIANCE)
}


def among(findings: Iterable[Finding]) -> list[KnownDifference]:
    """List the known differences that account for some of these tensors."""
    found = {finding.known for finding in findings}
    return [difference for name, difference in KNOWN_DIFFERENCES.items() if name in found]


# ---- In [[accept]]


def as_output(name: str) -> str:
    """Spell a known difference as an entry's `outputs` do."""
    return _PREFIX + name


def harmless_entry() -> dict[str, Any]:
    """Give the [[accept]] table that `check` puts in its matrix."""
    return {
        "case": "*",
        "against": "baseline",
        "outputs": [as_output(MOVING_VARIANCE.name)],
        "reason": "a moving variance that is off by exactly n/(n-1) is harmless",
    }


def is_only_for_harmless(accept: Accept) -> bool:
    return accept.outputs == [as_output(MOVING_VARIANCE.name)]


# ---- Recognising them


@dataclass(frozen=True)
class ArmInCell:
    arm: LoadedArm
    cell: CellRecord

    @property
    def keras_major(self) -> str:
        version = self.cell.in_effect.get(axes.KERAS.name) or ""
        return version.partition(".")[0]


def recognise(outcome: Outcome, ours: ArmInCell, theirs: ArmInCell, limit: float | None) -> Outcome:
    """Mark the findings that a known difference accounts for. No verdict changes."""
    keras_2, keras_3 = sorted((ours, theirs), key=lambda side: side.keras_major)
    if (keras_2.keras_major, keras_3.keras_major) != ("2", "3"):
        return outcome

    causes = {layer.name: LSTM_DROPOUT.name for layer in outcome.unlike_draws if _is_dropout_of_both(layer)}

    unexplained = {finding.name: finding for finding in outcome.findings if finding.verdict == "diverges"}
    for replay in keras_3.arm.evidence.replays:
        if not unexplained.keys() - causes.keys():
            break
        for in_replay in _judge_replay(replay, keras_3.arm, keras_2.arm, limit):
            if in_replay.name in unexplained and _is_gone(unexplained[in_replay.name], in_replay):
                causes.setdefault(in_replay.name, replay.change)

    findings = []
    for finding in outcome.findings:
        cause = causes.get(finding.name)
        if cause in KNOWN_DIFFERENCES:  # a later release may know more
            finding = dataclasses.replace(finding, known=cause)
        findings.append(finding)
    return dataclasses.replace(outcome, findings=findings)


def _is_dropout_of_both(layer: UnlikeDraws) -> bool:
    """A recurrent layer that draws on one side only has lost or gained its dropout, which is another matter."""
    return layer.ours.is_recurrent and layer.theirs.is_recurrent


def _is_gone(finding: Finding, in_replay: Finding) -> bool:
    if in_replay.verdict not in AGREEING:
        return False
    if finding.is_pinned:  # a replay has no second look, so it would agree even if the difference were still there
        return in_replay.distance < _SHARE_THAT_IS_LEFT * finding.distance
    return True


def _judge_replay(replay: Replay, keras_3: LoadedArm, keras_2: LoadedArm, limit: float | None) -> list[Finding]:
    """Compare a replay of the arm `keras_3` with the arm `keras_2`."""
    evidence = replay.evidence.model_copy(update={"start": keras_3.evidence.start})
    replayed = dataclasses.replace(keras_3, evidence=evidence, values=load_values(keras_3.store, evidence, keras_3.id))
    if replay.is_partial:
        keras_2 = _with_only(evidence.tensors, keras_2)
    return judge_pair(replayed, keras_2, limit).findings


def _with_only(names: Collection[str], arm: LoadedArm) -> LoadedArm:
    whole = arm.evidence
    tensors = {name: tensor for name, tensor in whole.tensors.items() if name in names}
    part = Evidence(status=whole.status, scheme=whole.scheme, start=whole.start, tensors=tensors)
    return dataclasses.replace(arm, evidence=part)
