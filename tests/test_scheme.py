"""The nudge and the sketch. If a golden vector changes, old evidence is no longer comparable: raise SCHEME."""

import hashlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as st_numpy
from tfmatrix.worker.shared import scheme

SEEDS = range(20)
GOLDEN = ["4a27d3c5773c60aa", "fce1dcc790215572", "369b534917fef5a8", "792eb6f304a26c61"]

# The scheme works through a tensor in blocks of this many values.
BLOCK = scheme._BLOCK
SIZES_AT_EDGES = [scheme.BUCKETS + 1, 2 * scheme.BUCKETS, BLOCK - 1, BLOCK, BLOCK + 1, 2 * BLOCK + scheme.BUCKETS]

numbers = st.sampled_from(scheme.NUDGES)
nudge_sizes = st.sampled_from([1, 16, 128, 1024, 65536])
seeds = st.integers(0, 2**32 - 1)
float_dtypes = st.sampled_from([np.float32, np.float64])
large_sizes = st.sampled_from(SIZES_AT_EDGES) | st.integers(scheme.BUCKETS + 1, 3 * BLOCK)


@st.composite
def float_arrays(draw):
    """Flat arrays that mix awkward floats, such as NaNs, subnormals and the largest, with ordinary ones."""
    dtype = draw(float_dtypes)
    awkward = draw(st_numpy.arrays(dtype, st.integers(0, 12)))
    ordinary = normal(draw(seeds), 12, dtype)
    return np.concatenate([awkward, ordinary])


def normal(seed, size, dtype=np.float64):
    return np.random.default_rng(seed).standard_normal(size).astype(dtype)


def assert_same_bits(found, expected):
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    assert found.tobytes() == expected.tobytes()


def digest(array):
    return hashlib.sha256(array.tobytes()).hexdigest()[:16]


def test_golden_vectors():
    values = np.arange(1, 100_001) / 7
    single = values.astype(np.float32)
    assert (scheme.SCHEME, scheme.BUCKETS, scheme.NUDGES) == ("2", 509, (1, 2, 3))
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


@given(float_arrays(), numbers, nudge_sizes)
def test_a_nudge_moves_no_value_further_than_its_units(values, number, units):
    finite = values[np.isfinite(values)]
    moved = scheme.nudge(finite, number, units)

    assert np.isfinite(moved).all()
    assert np.array_equal(np.sign(moved), np.sign(finite))
    # A value that crosses a power of two takes the rest of its steps in the larger one's last place.
    larger = np.maximum(np.abs(finite), np.abs(moved)).astype(np.float64)
    assert (np.abs(moved - finite) <= larger * (units * float(np.finfo(np.float32).eps))).all()


@given(seeds, float_dtypes, numbers, nudge_sizes)
def test_a_nudge_moves_nearly_every_ordinary_value(seed, dtype, number, units):
    values = normal(seed, 1000, dtype)
    assert (scheme.nudge(values, number, units) != values).mean() > 0.97


@given(float_arrays(), numbers, nudge_sizes)
def test_equal_values_stay_equal_and_opposite_ones_opposite(values, number, units):
    together = np.concatenate([values, values, -values])
    moved, equal, opposite = np.split(scheme.nudge(together, number, units), 3)
    assert_same_bits(equal, moved)
    assert_same_bits(opposite, -moved)


@given(st.integers(-(2**16), 2**16), st.integers(-100, 100), float_dtypes, numbers, nudge_sizes)
def test_round_and_nonfinite_values_stay_put(whole, exponent, dtype, number, units):
    values = np.array([whole, whole * 2.0**exponent, np.nan, np.inf, -np.inf], dtype)
    assert_same_bits(scheme.nudge(values, number, units), values)


@given(float_dtypes, numbers, nudge_sizes)
def test_the_tiniest_and_hugest_values_stay_put(dtype, number, units):
    limits = np.finfo(dtype)
    values = np.array([limits.smallest_subnormal, limits.tiny * 0.7, limits.max * 0.7, limits.max], dtype)
    assert_same_bits(scheme.nudge(values, number, units), values)


@given(float_arrays(), seeds, numbers, nudge_sizes)
def test_a_nudge_does_not_depend_on_shape_or_order(values, seed, number, units):
    moved = scheme.nudge(values, number, units)

    order = np.random.default_rng(seed).permutation(values.size)
    assert_same_bits(scheme.nudge(values[order], number, units), moved[order])
    assert_same_bits(scheme.nudge(values[::-2], number, units), moved[::-2])
    assert_same_bits(scheme.nudge(values[-12:].reshape(3, 4).T, number, units), moved[-12:].reshape(3, 4).T)
    assert_same_bits(scheme.nudge(values[-1:].reshape(()), number, units), moved[-1:].reshape(()))


@given(seeds, large_sizes, st.integers(1, scheme.BUCKETS), float_dtypes, numbers, nudge_sizes)
def test_a_nudge_does_not_depend_on_where_blocks_end(seed, size, shift, dtype, number, units):
    values = normal(seed, size, dtype)
    assert_same_bits(scheme.nudge(values[shift:], number, units), scheme.nudge(values, number, units)[shift:])


@given(seeds, st.sampled_from([np.complex64, np.complex128]), numbers, nudge_sizes)
def test_a_complex_value_is_nudged_as_its_two_parts(seed, dtype, number, units):
    values = normal(seed, 20).view(np.complex128).astype(dtype)
    moved = scheme.nudge(values, number, units)
    assert_same_bits(moved.real, scheme.nudge(values.real, number, units))
    assert_same_bits(moved.imag, scheme.nudge(values.imag, number, units))


@given(float_arrays(), numbers, nudge_sizes)
def test_a_nudge_leaves_its_input_alone_and_number_0_moves_nothing(values, number, units):
    before = values.copy()
    scheme.nudge(values, number, units)
    assert_same_bits(values, before)
    assert_same_bits(scheme.nudge(values, 0, units), before)


@given(seeds, st.integers(0, scheme.BUCKETS) | st.just(scheme.BUCKETS), float_dtypes)
def test_a_small_tensor_is_its_own_sketch(seed, size, dtype):
    values = normal(seed, size, dtype)
    assert_same_bits(scheme.sketch(values), values.astype(np.float64))


@given(seeds, large_sizes, st.floats(-100, 100))
def test_the_sketch_is_linear(seed, size, factor):
    a, b = normal(seed, (2, size))
    combined = scheme.sketch(factor * a + b)
    assert combined.shape == (scheme.BUCKETS,)
    assert np.allclose(combined, factor * scheme.sketch(a) + scheme.sketch(b), rtol=0, atol=1e-9)


@given(large_sizes, st.data())
def test_the_sketch_keeps_the_size_of_a_single_value_wherever_it_is(size, data):
    values = np.zeros(size, np.float32)
    values[data.draw(st.integers(0, size - 1) | st.just(size - 1))] = 3
    assert np.linalg.norm(scheme.sketch(values)) == 3


@given(seeds, large_sizes, st.floats(-2, 2), st.integers(-6, 6))
def test_the_sketch_keeps_distances(seed, size, bias, exponent):
    values, noise = normal(seed, (2, size))
    difference = (noise + bias) * 10.0**exponent
    between = scheme.sketch(values + difference) - scheme.sketch(values)
    assert np.linalg.norm(between) == pytest.approx(np.linalg.norm(difference), rel=0.2)


@pytest.mark.parametrize("seed", SEEDS)
def test_sketches_are_linear_and_keep_distances(seed):
    rng = np.random.default_rng(seed)
    size = int(rng.integers(510, 400_000))
    a = rng.standard_normal(size)
    for difference in (rng.standard_normal(size), np.ones(size), np.arange(size) % 509 < 200, rng.random(size) < 0.01):
        between = scheme.sketch(a + difference) - scheme.sketch(a)
        assert np.allclose(between, scheme.sketch(difference * 1.0), atol=1e-6)
        assert np.linalg.norm(between) == pytest.approx(np.linalg.norm(difference), rel=0.2)
