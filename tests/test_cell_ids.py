"""A cell's id is stored in results, so it depends on the values of the axes and on nothing else."""

import hashlib
import json
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st
from tfmatrix.plan.matrix import plan
from tfmatrix.plan.schema import Config
from tfmatrix.plan.values import ISAS, PLATFORMS

THREADS = st.just("default") | st.integers(1, 64)
VALUES = {
    "tensorflow": st.sampled_from(["2.15.1", "2.21", "2.21.0", "2.22.0rc1", "nightly"]),
    "keras": st.sampled_from(["default", "legacy", "3.15.1"]),
    "python": st.sampled_from(["3.10", "3.11", "3.11.7"]),
    "packages": st.lists(st.sampled_from(["pandas==2.2.3", "scipy", "six>=1"]), unique=True).map(sorted),
    "host": st.sampled_from(["local", "other"]),
    "platform": st.sampled_from(PLATFORMS),
    "onednn": st.sampled_from(["default", True, False]),
    "determinism": st.booleans(),
    "threads": THREADS,
    "inter_threads": THREADS,
    "isa": st.sampled_from(["default", *ISAS]),
    "env": st.dictionaries(st.sampled_from(["A", "B", "OMP_NUM_THREADS"]), st.text("01 =é", max_size=3)),
}
CELLS = st.fixed_dictionaries(VALUES)
DEFAULTS = {
    "keras": "default",
    "python": "3.11",
    "packages": [],
    "onednn": "default",
    "determinism": False,
    "threads": "default",
    "inter_threads": "default",
    "isa": "default",
    "env": {},
}
A_POSSIBLE_CELL = {
    **DEFAULTS,
    "name": "possible",
    "tensorflow": "2.20.0",
    "host": "local",
    "platform": "linux/amd64",
}


def planned_id(values):
    """Plan a cell with these values. It need not be able to exist, since another cell is the baseline."""
    config = {
        "cases": "resnet50",
        "matrix": values,
        "cell": A_POSSIBLE_CELL,
        "baseline": {"name": "possible"},
        "hosts": {"other": {"ssh": "other"}},
    }
    return plan(Config.model_validate(config), Path(), "linux/amd64").cells[0].id


def respelt(axis, value):
    if isinstance(value, bool):
        return "On" if value else " no"
    if isinstance(value, int):
        return str(value)
    if isinstance(value, list):
        return [requirement.replace("==", " == ") for requirement in reversed(value)]
    if isinstance(value, dict):
        return dict(reversed(value.items()))
    if axis == "host":
        return value
    return [f" {value.swapcase()} "]


@settings(max_examples=50)
@given(CELLS)
def test_an_id_is_what_the_first_release_computed(values):
    no_wheel = ""
    text = json.dumps([values, no_wheel], sort_keys=True)
    assert planned_id(values) == hashlib.sha256(text.encode()).hexdigest()[:12]


@settings(max_examples=50)
@given(CELLS, st.permutations(list(VALUES)))
def test_order_and_spelling_do_not_change_an_id(values, order):
    assert planned_id({axis: respelt(axis, values[axis]) for axis in order}) == planned_id(values)


@settings(max_examples=50)
@given(CELLS, st.sampled_from(list(DEFAULTS)))
def test_leaving_an_axis_out_is_the_same_as_writing_its_default(values, axis):
    written = {**values, axis: DEFAULTS[axis]}
    del values[axis]
    assert planned_id(values) == planned_id(written)


@settings(max_examples=20)
@given(CELLS, CELLS)
def test_a_change_of_any_one_axis_changes_the_id(values, others):
    original = planned_id(values)
    for axis, other in others.items():
        keeps_id = planned_id({**values, axis: other}) == original
        assert keeps_id == (other == values[axis]), axis
