"""Each clause of the rule, on tensors that lie just on either side of its thresholds.

The thresholds are written out as docs/verdicts.md states them, so that a changed constant fails a test.
"""

import math

import numpy as np
import pytest
from arms import tensor_runs
from support import ROOT
from tfmatrix.judge.rule import judge_tensor
from tfmatrix.judge.verdicts import AGREEING
from tfmatrix.judge.views import Terms
from tfmatrix.worker.shared import scheme

STAYS = "the difference stays when the inputs are nudged"
TOO_LARGE = "that is too large for round-off, as when precision is lost"
BOUNDARY = "only at these exact inputs, as at a boundary"
SPIKE = "a few of its values are far off"
FACTOR = "one is the other times a constant"
PAST_TOLERANCE = "that is past the tolerance"
UNEQUAL = "integers must be equal"

OVER = 1.03
UNDER = 0.97
FLOAT16_EPS = 2.0**-10

# Its norm is 1, so a difference from it is also a relative one. It is small enough to be its own sketch.
UNIT = np.full(100, 0.1)
UNIT_TOLERANCE = 1e-5 * math.sqrt(100) + 1e-4
# So many values that the norm hides one of them.
MANY = np.ones(100_000)

with_and_without_nudges = pytest.mark.parametrize("runs", [4, 1], ids=["nudged", "unnudged"])


def judge(ours, theirs, **terms):
    """Judge two lists of arrays, each with the unnudged run first."""
    return judge_tensor("y", tensor_runs(ours), tensor_runs(theirs), Terms(**terms))


def judge_differences(differences, base=UNIT, dtype=np.float32, response=0.01, **terms):
    """Judge `base` against itself less a difference in each run. A nudge moves it by the share `response`."""
    ours = []
    theirs = []
    for run, difference in enumerate(differences):
        values = base
        if run > 0:
            values = base * (1 + response)
        ours.append(values.astype(dtype))
        theirs.append((values - difference).astype(dtype))
    return judge(ours, theirs, **terms)


def at(place, amount, size=UNIT.size):
    """Make a difference in one value."""
    difference = np.zeros(size)
    difference[place] = amount
    return difference


def staying(amount, size=UNIT.size):
    """Make the same difference in every run."""
    return [at(0, amount, size)] * 4


def reshuffling(amount):
    """Make a difference that is in another place in every run."""
    return [at(run, amount) for run in range(4)]


def staying_with_noise(amount, gap_over_noise, size=UNIT.size):
    """Make a difference that stays, and add one that reshuffles."""
    noise = amount / math.sqrt(2 * gap_over_noise**2 - 1)
    return [at(0, amount, size) + at(1 + run, noise, size) for run in range(4)]


def assert_diverges(finding, why):
    assert (finding.verdict, finding.why) == ("diverges", why)


def assert_agrees(finding):
    assert finding.verdict in AGREEING, finding.why


# ---- The difference stays


def test_a_difference_stays_if_it_is_8_times_the_noise():
    assert_diverges(judge_differences(staying_with_noise(1e-3, 8 * OVER)), STAYS)
    assert_agrees(judge_differences(staying_with_noise(1e-3, 8 * UNDER)))


@pytest.mark.parametrize(
    ("dtype", "sixteen_bit", "floor"),
    [
        (np.float32, False, 5e-5),
        (np.float64, False, 1e-13),
        (np.float16, False, 8 * FLOAT16_EPS),
        (np.float32, True, 2.0**-8),
        (np.float16, True, 8 * FLOAT16_EPS),
    ],
)
def test_a_difference_that_stays_counts_only_above_the_floor(dtype, sixteen_bit, floor):
    over = judge_differences(staying(floor * OVER), dtype=dtype, sixteen_bit=sixteen_bit)
    under = judge_differences(staying(floor * UNDER), dtype=dtype, sixteen_bit=sixteen_bit)
    assert_diverges(over, STAYS)
    assert_agrees(under)
    if not sixteen_bit:
        assert under.visible == pytest.approx(floor, rel=1e-6, abs=0)


def test_integers_have_no_floor():
    base = np.full(100, 1_000_000)
    assert_diverges(judge_differences(staying(1), base, np.int32), STAYS)
    assert judge_differences(reshuffling(1), base, np.int32).verdict == "amplified"


def test_one_odd_run_is_not_noise_in_16_values_or_more():
    def with_one_odd_run(size):
        differences = staying(1e-3, size)
        differences[3] = differences[3] + at(1, 1e-3, size)
        return judge_differences(differences, UNIT[:size])

    assert_diverges(with_one_odd_run(16), STAYS)
    assert_agrees(with_one_odd_run(15))


# ---- The difference is too large for round-off


def test_a_difference_is_too_large_at_4_times_the_response():
    assert_diverges(judge_differences(reshuffling(4e-3 * OVER), response=1e-3), TOO_LARGE)
    assert judge_differences(reshuffling(4e-3 * UNDER), response=1e-3).verdict == "amplified"


def test_a_difference_within_the_tolerance_is_never_too_large():
    assert_diverges(judge_differences(reshuffling(UNIT_TOLERANCE * OVER), response=0), TOO_LARGE)
    assert judge_differences(reshuffling(UNIT_TOLERANCE * UNDER), response=0).verdict == "round-off"


def test_only_a_nudge_of_1024_or_more_shows_that_a_difference_is_too_large():
    assert_diverges(judge_differences(reshuffling(0.01), response=0, nudge=1024), TOO_LARGE)
    assert judge_differences(reshuffling(0.01), response=0, nudge=128).verdict == "amplified"


# ---- The difference shows only at the exact inputs


def at_exact_inputs(amount, when_nudged=0.0):
    return [at(0, amount), *reshuffling(when_nudged)[1:]]


def test_a_difference_at_the_exact_inputs_counts_from_2_percent():
    assert_diverges(judge_differences(at_exact_inputs(0.02 * OVER)), BOUNDARY)
    assert_agrees(judge_differences(at_exact_inputs(0.02 * UNDER)))


def test_a_difference_at_the_exact_inputs_must_be_1000_times_the_nudged_ones():
    assert_diverges(judge_differences(at_exact_inputs(0.1, when_nudged=1e-4 * UNDER)), BOUNDARY)
    assert_agrees(judge_differences(at_exact_inputs(0.1, when_nudged=1e-4 * OVER)))


def test_a_difference_at_the_exact_inputs_must_be_past_the_tolerance():
    small = UNIT / 1000  # its tolerance is close to 1e-4, which is 10% of it
    assert_diverges(judge_differences(at_exact_inputs(1e-4 * OVER), small), BOUNDARY)
    assert_agrees(judge_differences(at_exact_inputs(1e-4 * UNDER), small))


def test_a_16_bit_step_may_differ_at_the_exact_inputs():
    assert_agrees(judge_differences(at_exact_inputs(0.1), sixteen_bit=True))


# ---- The difference is a spike


@with_and_without_nudges
def test_a_spike_counts_from_a_thousandth_of_the_peak(runs):
    threshold = 1e-3 + 1e-5
    assert_diverges(judge_differences([at(0, threshold * OVER, MANY.size)] * runs, MANY), SPIKE)
    assert_agrees(judge_differences([at(0, threshold * UNDER, MANY.size)] * runs, MANY))


@with_and_without_nudges
def test_a_spike_must_be_20_times_the_median_bucket(runs):
    def among_others(typical):
        difference = at(0, 4e-3, MANY.size)
        difference[1 : scheme.BUCKETS] = typical  # one value in each other bucket
        return judge_differences([difference] * runs, MANY)

    assert_diverges(among_others(4e-3 / 20 * UNDER), SPIKE)
    assert_agrees(among_others(4e-3 / 20 * OVER))


def test_a_spike_must_stay():
    assert_diverges(judge_differences(staying_with_noise(4e-3, 8 * OVER, MANY.size), MANY), SPIKE)
    assert_agrees(judge_differences(staying_with_noise(4e-3, 8 * UNDER, MANY.size), MANY))


def test_only_a_tensor_with_more_values_than_buckets_has_spikes():
    assert_diverges(judge_differences([at(0, 2e-3, 510)], MANY[:510]), SPIKE)
    assert_agrees(judge_differences([at(0, 2e-3, 509)], MANY[:509]))


@with_and_without_nudges
def test_16_bit_values_have_no_spikes(runs):
    differences = [at(0, 4e-3, MANY.size)] * runs
    assert_agrees(judge_differences(differences, MANY, sixteen_bit=True))
    assert_agrees(judge_differences(differences, MANY, np.float16))


# ---- The difference is a constant factor


def judge_factor(stretch, runs, wobble=0.0, size=400):
    """Judge a float16 tensor against itself shrunk by the share `stretch`, and by `wobble` more or less in turn."""
    base = np.linspace(1.7, 1.9, size).astype(np.float16).astype(float)
    shares = stretch + wobble * np.resize([1, -1], size)
    return judge_differences([base * shares] * runs, base, np.float16)


@with_and_without_nudges
def test_a_constant_factor_counts_from_4_eps(runs):
    assert_diverges(judge_factor(4.4 * FLOAT16_EPS, runs), FACTOR)
    assert_agrees(judge_factor(3.6 * FLOAT16_EPS, runs))


@with_and_without_nudges
def test_a_factor_is_constant_if_the_rest_is_under_a_quarter_of_it(runs):
    assert_diverges(judge_factor(6 * FLOAT16_EPS, runs, wobble=1.3 * FLOAT16_EPS), FACTOR)
    assert_agrees(judge_factor(6 * FLOAT16_EPS, runs, wobble=1.7 * FLOAT16_EPS))


def test_a_constant_factor_needs_16_values():
    assert_diverges(judge_factor(6 * FLOAT16_EPS, runs=4, size=16), FACTOR)
    assert_agrees(judge_factor(6 * FLOAT16_EPS, runs=4, size=15))


def test_a_constant_factor_must_show_in_every_run():
    difference = UNIT * 6 * FLOAT16_EPS
    assert_diverges(judge_differences([difference] * 4, dtype=np.float16), FACTOR)
    assert_agrees(judge_differences([difference, difference, difference, 0], dtype=np.float16))


def test_a_constant_factor_under_the_floor_is_round_off_in_float32():
    assert_agrees(judge_differences([UNIT * 2e-5] * 4))


# ---- Nothing can be nudged


@pytest.mark.parametrize(
    ("dtype", "sixteen_bit", "tolerance"),
    [
        (np.float32, False, UNIT_TOLERANCE),
        (np.float16, False, 1e-4 + 8 * FLOAT16_EPS),
        (np.float32, True, 2.0**-6),
    ],
)
def test_without_nudges_the_tolerance_decides(dtype, sixteen_bit, tolerance):
    over = judge_differences([at(0, tolerance * OVER)], dtype=dtype, sixteen_bit=sixteen_bit)
    under = judge_differences([at(0, tolerance * UNDER)], dtype=dtype, sixteen_bit=sixteen_bit)
    assert_diverges(over, PAST_TOLERANCE)
    assert under.verdict == "round-off"


def test_without_nudges_integers_must_be_equal():
    assert_diverges(judge_differences([at(0, 1)], np.full(100, 1_000_000), np.int32), UNEQUAL)


@pytest.mark.parametrize(
    "last_run", [UNIT[1:], UNIT.astype(np.float32), UNIT + at(0, np.nan)], ids=["shape", "dtype", "nan"]
)
def test_a_nudge_that_changes_the_form_leaves_it_to_the_tolerance(last_run):
    finding = judge([UNIT] * 4, [UNIT - at(0, 1e-3), UNIT, UNIT, last_run])
    assert_diverges(finding, PAST_TOLERANCE)
    assert finding.gap is None


# ---- The case's limit


@with_and_without_nudges
def test_round_off_diverges_past_the_limit(runs):
    over = judge_differences(reshuffling(1e-5 * OVER)[:runs], limit=1e-5)
    under = judge_differences(reshuffling(1e-5 * UNDER)[:runs], limit=1e-5)
    assert_diverges(over, "that is past the case's limit of 1e-05")
    assert (under.verdict, under.visible) == ("round-off", 1e-5)


def test_a_wide_limit_excuses_no_fault():
    assert_diverges(judge_differences(staying(1e-3), limit=0.5), STAYS)


def test_the_first_clause_that_holds_gives_the_reason():
    assert_diverges(judge_differences(staying(0.05), response=0, limit=1e-6), STAYS)


# ---- What is compared exactly


def test_shapes_must_be_equal():
    assert_diverges(judge([UNIT], [UNIT.reshape(10, 10)]), "is float64[100] against float64[10, 10]")


def test_dtypes_must_be_equal_unless_any_will_do():
    narrow = UNIT.astype(np.float32)
    assert_diverges(judge([narrow], [UNIT]), "is float32[100] against float64[100]")
    assert_agrees(judge([narrow], [UNIT], any_dtype=True))


def test_none_and_complex_values_are_not_just_another_dtype():
    one = np.array(1.0)
    assert_diverges(judge([None], [one], any_dtype=True), "is None against float64[]")
    assert_diverges(judge([one.astype(complex)], [one], any_dtype=True), "is complex128[] against float64[]")
    assert judge([None], [None]).verdict == "identical"


@pytest.mark.parametrize("theirs", [[0, np.nan], [np.inf, 0]])
def test_nan_and_infinity_must_be_in_the_same_places(theirs):
    finding = judge([np.array([np.nan, 0])], [np.array(theirs)])
    assert_diverges(finding, "has NaN or infinity in other places (1 against 1)")


def test_strings_must_be_equal():
    cat = np.array([b"cat"], object)
    dog = np.array([b"dog"], object)
    assert_diverges(judge([cat], [dog]), "holds other strings ([b'cat'] against [b'dog'])")
    assert judge([cat], [cat]).verdict == "identical"


def test_the_same_bits_are_identical_whatever_the_nudges_show():
    assert judge_differences(at_exact_inputs(0, when_nudged=0.05)).verdict == "identical"


def test_a_difference_that_overflows_diverges():
    huge = np.array([1e308, 1e308])
    assert_diverges(judge([huge], [-huge]), "differs, in values too large to measure")


def test_unequal_integers_diverge_even_if_their_sketches_cancel():
    ours = np.zeros(2000, np.int32)
    in_first_bucket = [0, scheme.BUCKETS]
    signs = [scheme.sketch(at(place, 1, ours.size))[0] for place in in_first_bucket]
    theirs = ours.copy()
    theirs[in_first_bucket] = [signs[0], -signs[1]]

    finding = judge([ours], [theirs])
    assert finding.distance == 0
    assert_diverges(finding, UNEQUAL)


# ---- 8-bit values


def judge_pixels(size, changed, by=1, dtypes=(np.uint8, np.uint8), **terms):
    """Judge pixels of which the first `changed` are off."""
    ours = np.full(size, 100)
    theirs = ours.copy()
    theirs[:changed] += by
    return judge([ours.astype(dtypes[0])], [theirs.astype(dtypes[1])], **terms)


@pytest.mark.parametrize("size", [400, 4000], ids=["whole", "sketched"])
@pytest.mark.parametrize("dtypes", [(np.uint8, np.uint8), (np.int8, np.int8), (np.uint8, np.int64)])
def test_8_bit_values_may_be_off_by_one_in_under_5_percent(size, dtypes):
    five_percent = size // 20
    assert judge_pixels(size, five_percent - 1, dtypes=dtypes, any_dtype=True).verdict == "round-off"
    assert_diverges(judge_pixels(size, five_percent + 1, dtypes=dtypes, any_dtype=True), UNEQUAL)


@pytest.mark.parametrize("size", [400, 4000], ids=["whole", "sketched"])
@pytest.mark.parametrize("by", [2, 3])
def test_no_8_bit_value_may_be_off_by_more(size, by):
    assert_diverges(judge_pixels(size, changed=1, by=by), UNEQUAL)


@pytest.mark.parametrize(("ones", "twos", "agrees"), [(7, 2, True), (4, 2, False), (100, 11, True), (100, 12, False)])
def test_a_sketch_of_8_bit_values_is_allowed_its_own_error(ones, twos, agrees):
    """The squared differences may add up to 1.4 times the count of odd ones, and 6 more."""
    difference = np.zeros(4000)
    difference[:ones] = 1
    difference[ones : ones + twos] = 2
    finding = judge_differences([difference], np.full(4000, 100), np.uint8)
    assert (finding.verdict in AGREEING) == agrees


def test_wider_integers_may_not_be_off_by_one():
    assert_diverges(judge_pixels(400, changed=1, dtypes=(np.int16, np.int16)), UNEQUAL)


def test_the_limit_also_holds_for_8_bit_values():
    difference = 1 / (100 * math.sqrt(400))
    assert_diverges(judge_pixels(400, changed=1, limit=difference * UNDER), UNEQUAL)
    assert judge_pixels(400, changed=1, limit=difference * OVER).verdict == "round-off"


# ---- The second view


def test_floats_are_also_judged_clipped_to_100():
    masked = UNIT + at(99, -1e9)
    floor = 5e-5 * 100
    assert_diverges(judge_differences(staying(floor * OVER), masked, response=0), STAYS)
    assert_agrees(judge_differences(staying(floor * UNDER), masked, response=0))


def test_the_limit_does_not_apply_to_clipped_floats():
    masked = UNIT + at(99, -1e9)
    assert_agrees(judge_differences(staying(1e-3), masked, response=0, limit=1e-9))


def test_huge_integers_are_also_judged_by_their_low_bits():
    ours = np.full(100, 2**60)
    theirs = ours + at(0, 1).astype(np.int64)  # float64, and so the plain sketch, cannot tell them apart
    finding = judge([ours] * 4, [theirs] * 4)
    assert_diverges(finding, STAYS)
    assert finding.distance == 0


def test_low_bits_do_not_count_where_the_plain_sketch_sees_a_difference():
    differences = [difference + at(50, 1) for difference in reshuffling(2**30)]
    finding = judge_differences(differences, np.full(100, 2**40), np.int64, response=0.5)
    assert finding.verdict == "amplified"


def test_clipped_floats_are_not_compared_with_low_bits():
    integers = np.full(100, 2**40)
    assert_agrees(judge([integers], [integers.astype(float)], any_dtype=True))


def test_the_manuals_example_has_the_figures_that_it_prints():
    x = np.random.RandomState(3).uniform(0, 1, 1000).astype(np.float32)
    runs = [scheme.nudge(x, number, 1024) for number in (0, *scheme.NUDGES)]

    def in_pairs(values):
        values = np.pad(values, (0, 1024 - values.size))
        while values.size > 1:
            values = values[0::2] + values[1::2]
        return values[0]

    page = (ROOT / "docs/verdicts.md").read_text()
    for name, first in (("from the left", 0), ("one left out", 1)):
        differences = "".join(f"{np.cumsum(run[first:])[-1] - in_pairs(run):+11.5f}" for run in runs)
        assert f"{name:<14}{differences}" in page
