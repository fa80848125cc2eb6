"""The nudge and the sketch. If a golden vector changes, old evidence is no longer comparable: raise SCHEME."""

import hashlib

import numpy as np
import pytest
from tfmatrix.worker.shared import scheme

SEEDS = range(20)
GOLDEN = ["4a27d3c5773c60aa", "fce1dcc790215572", "369b534917fef5a8", "792eb6f304a26c61"]


def digest(array):
    return hashlib.sha256(array.tobytes()).hexdigest()[:16]


def test_golden_vectors():
    values = np.arange(1, 100_001) / 7
    single = values.astype(np.float32)
    assert (scheme.SCHEME, scheme.BUCKETS, scheme.NUDGES) == ("1", 509, (1, 2, 3))
    found = [
        scheme.nudge(single, 1, 1024),
        scheme.nudge(single, 3, 1),
        scheme.nudge(values, 2, 16),
        scheme.sketch(single),
    ]
    assert list(map(digest, found)) == GOLDEN


@pytest.mark.parametrize("units", [1, 16, 1024, 65536])
def test_a_nudge_is_bounded_unbiased_and_keeps_equal_values_equal(units):
    x = np.random.default_rng(units).standard_normal(50_000).astype(np.float32)
    moved = scheme.nudge(x, 1, units)
    steps = moved.view(np.int32) - x.view(np.int32)
    assert np.abs(steps).max() <= units and (steps != 0).mean() > 0.99 and abs(steps.mean()) < 0.02 * units
    assert np.array_equal(scheme.nudge(-x[::-1], 1, units), -moved[::-1])
    assert abs(np.corrcoef(steps, scheme.nudge(x, 2, units).view(np.int32) - x.view(np.int32))[0, 1]) < 0.35


def test_float64_moves_as_far_as_float32():
    x = np.random.default_rng(0).standard_normal(10_000)
    assert 2e-5 < np.abs(scheme.nudge(x, 1, 1024) / x - 1).mean() < 1.3e-4


def test_what_stays_put():
    still = np.array([0, -0.0, 1, -2.5, 255, np.nan, np.inf, 3.4e38, 1e-44], np.float32)
    for values in (still, still[:7].astype(np.float64), np.float16([0.1]), np.arange(9)):
        assert scheme.nudge(values, 1, 1024).tobytes() == values.tobytes()


@pytest.mark.parametrize("seed", SEEDS)
def test_sketches_are_linear_and_keep_distances(seed):
    rng = np.random.default_rng(seed)
    size = int(rng.integers(510, 400_000))
    a = rng.standard_normal(size)
    for difference in (rng.standard_normal(size), np.ones(size), np.arange(size) % 509 < 200, rng.random(size) < 0.01):
        between = scheme.sketch(a + difference) - scheme.sketch(a)
        assert np.allclose(between, scheme.sketch(difference * 1.0), atol=1e-6)
        assert np.linalg.norm(between) == pytest.approx(np.linalg.norm(difference), rel=0.2)
