"""The judge's laws, on seeded random tensors. test_rule.py tests each clause of the rule."""

import numpy as np
import pytest
from arms import arm
from tfmatrix.judge.comparison import describe
from tfmatrix.judge.pairs import judge_pair
from tfmatrix.judge.verdicts import AGREEING
from tfmatrix.store.content import ContentStore
from tfmatrix.store.documents import Accept, Evidence
from tfmatrix.store.results import load_evidence

SEEDS = range(25)
DTYPES = [np.float32, np.float64, np.float16, np.complex64, np.int32, np.uint8, np.bool_]


@pytest.fixture
def store(tmp_path):
    return ContentStore(tmp_path)


def sample(rng):
    """Draw a tensor of a random size and magnitude."""
    size = int(10 ** rng.uniform(0.5, 4.5))
    values = rng.standard_normal(size)
    magnitude = 10 ** rng.uniform(-6, 6)
    return (values * magnitude).astype(np.float32)


def verdict(store, first, second, x, **options):
    """Judge two functions of `x` against each other."""
    a = arm(store, lambda x: {"y": first(x)}, x, **options)
    b = arm(store, lambda x: {"y": second(x)}, x, **options)

    forward = judge_pair(a, b)
    backward = judge_pair(b, a)
    assert forward.verdict == backward.verdict  # swapping the sides changes nothing
    assert forward.findings[0].visible == backward.findings[0].visible
    return forward.verdict


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("seed", SEEDS)
def test_an_arm_agrees_with_itself(store, seed):
    x = sample(np.random.default_rng(seed))
    x[0] = (np.nan, np.inf, 0)[seed % 3]
    dtype = DTYPES[seed % len(DTYPES)]
    assert verdict(store, lambda x: x.astype(dtype), lambda x: x.astype(dtype), x) == "identical"


@pytest.mark.parametrize("seed", SEEDS)
def test_round_off_passes_and_a_fault_does_not(store, seed):
    x = sample(np.random.default_rng(seed))
    seventh = np.float32(1 / 7)
    assert verdict(store, lambda x: x / 7, lambda x: x * seventh, x) in AGREEING
    assert verdict(store, lambda x: x / 7, lambda x: x * seventh * np.float32(1.0001), x) == "diverges"


@pytest.mark.parametrize("seed", SEEDS)
def test_a_moved_nan_never_passes(store, seed):
    rng = np.random.default_rng(seed)
    x = sample(rng)
    here, there = rng.choice(x.size, 2, replace=False)

    def with_nan_at(place):
        return lambda x: np.where(np.arange(x.size) == place, np.nan, x * 0)

    assert verdict(store, with_nan_at(here), with_nan_at(there), x) == "diverges"


@pytest.mark.parametrize("seed", range(5))
def test_magnified_round_off_is_amplified(store, seed):
    x = np.random.default_rng(seed).uniform(1, 2, 2000).astype(np.float32)
    found = verdict(store, lambda x: np.sin(x / 7 * 1e5), lambda x: np.sin(x * np.float32(1e5 / 7)), x, units=16)
    assert found == "amplified"


def test_huge_values_hide_nothing(store):
    x = np.random.default_rng(0).standard_normal(5000).astype(np.float32)
    mask = np.float32(-1e9) * (np.arange(5000) % 2).astype(np.float32)
    assert verdict(store, lambda x: x + mask, lambda x: mask - x, x) == "diverges"
    ids = np.arange(5000) + 2**60
    assert verdict(store, lambda x: ids, lambda x: ids + (np.arange(5000) == 7), x) == "diverges"
    assert verdict(store, lambda x: x * np.float64(1e300), lambda x: x * np.float64(1.1e300), x) == "diverges"


@pytest.mark.parametrize(("every", "by", "agrees"), [(100, 1, True), (10, 1, False), (5000, 9, False), (200, 2, False)])
def test_8_bit_values_may_be_off_by_one_in_a_few_places(store, every, by, agrees):
    pixels = np.random.default_rng(0).integers(0, 200, 20_000).astype(np.uint8)
    off = (by * (np.arange(pixels.size) % every == 0)).astype(np.uint8)
    assert (verdict(store, lambda x: x, lambda x: x + off, pixels, nudges=()) in AGREEING) == agrees


def test_no_verdict_depends_on_the_full_tensors(store):
    x = np.random.default_rng(0).standard_normal(5000).astype(np.float32)
    a = arm(store, lambda x: {"y": x}, x)
    b = arm(store, lambda x: {"y": x * np.float32(1.01)}, x)

    whole = describe(judge_pair(a, b), a, b, "mode")
    for digest in a.evidence.full_tensors():
        store.blob_path(digest).unlink()
    bare = describe(judge_pair(a, b), a, b, "mode")

    assert whole.findings == bare.findings
    assert whole.measures.share_over_tolerance > 0.99
    assert bare.measures.share_over_tolerance is None


@pytest.mark.parametrize(
    ("accept", "fails"),
    [
        ({}, False),
        ({"outputs": ["*/a"]}, True),
        ({"outputs": ["v"]}, False),
        ({"limit": 0.1}, True),
        ({"limit": 1}, False),
    ],
)
def test_accept_covers_only_what_it_names(store, accept, fails):
    x = np.float32([0.1, 0.7])
    a = arm(store, lambda x: {"v/a": x, "v/b": x}, x)
    b = arm(store, lambda x: {"v/a": x * 1.01, "v/b": x * 2}, x)
    assert describe(judge_pair(a, b), a, b, "mode", [Accept(case="*", reason="known", **accept)]).fails == fails


def test_what_did_not_run_is_never_accepted(store):
    ran = arm(store, lambda x: {"y": x}, np.float32([0.1]))
    missing = load_evidence(store, store.put(Evidence(status="not-run")), None)
    assert describe(judge_pair(ran, missing), ran, missing, "mode", [Accept(case="*", reason="all")]).fails
