"""Messages survive the wire, and the wire makes nothing but messages."""

import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tfmatrix.worker.shared import messages, wire

# Users choose the names of files and inputs, and may well choose one that the wire itself uses.
NAMES = st.sampled_from(["dict", "Cause", "Failure", "x"]) | st.text(max_size=5)
PLAIN = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | NAMES,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=3),
    max_leaves=8,
)
JSON = st.dictionaries(NAMES, PLAIN, max_size=3)
MODES = st.builds(messages.ModeSpec, NAMES, st.booleans(), st.lists(NAMES, max_size=2))
CASES = st.builds(
    messages.CaseSpec, NAMES, NAMES, st.dictionaries(NAMES, NAMES), st.just(["."]), JSON, st.builds(messages.CaseFacts)
)
TASKS = st.just(messages.Probe()) | st.builds(messages.Freeze, st.lists(MODES, max_size=2))
REQUESTS = st.builds(messages.Request, TASKS, JSON, CASES, st.none(), MODES)
RESULTS = st.builds(messages.Failure, st.sampled_from(messages.Cause), NAMES) | st.builds(messages.Observation, JSON)


@settings(max_examples=40)
@given(REQUESTS | st.builds(messages.Answer, st.integers(), RESULTS), st.binary(max_size=9))
def test_a_message_arrives_as_it_was_sent(message, payload):
    stream = io.BytesIO()
    wire.send(stream.write, message, payload)
    stream.seek(0)
    assert wire.receive(stream.read) == (message, payload)


@pytest.mark.parametrize(
    "plain",
    [{"dataclass": {}}, {"Dict": {}}, {"Blob": {"size": 1}}, {"Blob": 1}, {"Cause": "whim"}, {}, {"a": {}, "b": {}}],
    ids=json.dumps,
)
def test_what_is_no_message_is_refused(plain):
    with pytest.raises(ValueError):
        wire.decode(json.dumps(plain).encode())


def test_every_cause_gives_a_status():
    statuses = {messages.Failure(cause, "").status for cause in messages.Cause}
    assert statuses == {"error", "crash", "unsupported", "not-run"}
