"""What the rule judges beside the whole tensor, what it allows for, and what it says could hide."""

import json

import numpy as np
import pytest
from arms import tensor_runs
from support import AGREE, ROOT
from tfmatrix.cli.main import run as tfmatrix
from tfmatrix.judge import signs
from tfmatrix.judge.rule import judge_tensor
from tfmatrix.judge.verdicts import Finding, PartKind
from tfmatrix.judge.views import Terms
from tfmatrix.worker.shared import masks, push, scheme
from tfmatrix.worker.tf import ties

EPS = 2.0**-23
RUNS = (0, *scheme.NUDGES)
MASKS = (-100, -1e4, -1e9, np.finfo(np.float32).min)


def normal(size, seed=0):
    return np.random.RandomState(seed).standard_normal(size).astype(np.float32)


def runs_of(function, x):
    return [function(scheme.nudge(x, number, 1024)) for number in RUNS]


def judge(ours, theirs, x, start=None, **terms):
    """Judge two functions of `x`."""
    sides = [tensor_runs(runs_of(function, x), start) for function in (ours, theirs)]
    return judge_tensor("y", *sides, Terms(**terms))


# ---- The update of a variable

WEIGHTS = 0.1 * normal(2000, seed=1)


def judge_update(rate, error):
    def stepped(size):
        return lambda gradient: WEIGHTS - np.float32(size) * gradient

    return judge(stepped(rate * (1 + error)), stepped(rate), normal(2000), start=WEIGHTS)


@pytest.mark.parametrize("error", [-2, -1])
def test_an_update_of_one_last_place_is_a_stated_blind_spot(error):
    finding = judge_update(5e-9, error)
    assert finding.verdict == "diverges" or finding.visible >= 1


def test_a_mask_of_many_sizes_hides_nothing():
    mask = np.float32(-1e9 * (np.arange(2000) % 2) * 2.0 ** -(np.arange(2000) % 20))
    finding = judge(lambda x: 0.0105 * x + mask, lambda x: 0.01 * x + mask, normal(2000))
    assert (finding.verdict, finding.part) == ("diverges", PartKind.BESIDE_MASK)


@pytest.mark.parametrize("error", [-2, -1, -0.26])
def test_a_tiny_update_is_judged_against_itself(error):
    finding = judge_update(2e-6, error)
    assert (finding.verdict, finding.part) == ("diverges", PartKind.UPDATE)
    assert finding.difference == pytest.approx(-error, rel=0.01)


def test_rounding_a_weight_in_another_way_is_no_fault():
    def at_once(gradient):
        return WEIGHTS - np.float32(2e-6) * gradient

    def in_halves(gradient):
        return WEIGHTS - np.float32(1e-6) * gradient - np.float32(1e-6) * gradient

    assert judge(at_once, in_halves, normal(2000), start=WEIGHTS).verdict == "round-off"


def test_a_decay_that_is_rounded_to_float32_is_no_fault():
    def averaged(share):
        return lambda x: np.float32(1) + np.float32(share) * (100 * x * x)

    in_float32 = 1 - np.float32(0.9999)
    start = np.ones(2000, np.float32)
    assert judge(averaged(in_float32), averaged(1e-4), normal(2000), start).verdict == "round-off"
    assert judge(averaged(1.0004e-4), averaged(1e-4), normal(2000), start).verdict == "diverges"


@pytest.mark.parametrize("rate", [1e-6, 1e-5, 1e-4, 1e-3])
def test_the_blind_spot_of_a_variable_is_true_of_its_update(rate):
    clean = judge_update(rate, error=0)
    assert clean.weakest_part is PartKind.UPDATE
    assert judge_update(rate, 1.2 * clean.visible).verdict == "diverges"
    assert judge_update(rate, 0.1 * clean.visible).verdict in AGREE


# ---- The values beside a mask


def judge_masked(mask, size, error):
    is_shut = np.arange(size) % 2 == 1

    def masked(factor):
        return lambda x: x * np.float32(factor) + np.where(is_shut, mask, 0).astype(np.float32)

    return judge(masked(1 + error), masked(1), normal(size))


@pytest.mark.parametrize("size", [100, 20_000], ids=["whole", "sketched"])
@pytest.mark.parametrize("mask", MASKS)
def test_the_blind_spot_is_true_of_the_values_beside_a_mask(mask, size):
    clean = judge_masked(mask, size, error=0)
    assert clean.visible == pytest.approx(5e-5)
    assert judge_masked(mask, size, 1.2 * clean.visible).verdict == "diverges"
    assert judge_masked(mask, size, 0.5 * clean.visible).verdict in AGREE


def test_masks_that_are_added_to_each_other_are_all_left_out():
    beside = masks.beside_mask(np.array([1, -2, -1e9, -2e9, 3]), peak=2e9)
    assert (beside.values.tolist(), beside.masked) == ([1, -2, 0, 0, 3], 2)


def test_large_values_with_no_gap_below_them_are_no_mask():
    assert masks.beside_mask(np.arange(1000.0), peak=999) is None


# ---- Round-off that no nudge reshuffles


def judge_constant(size, error, **terms):
    def constant(value):
        return lambda x: np.full(3, value, np.float32)

    return judge(constant(size * (1 + error)), constant(size), normal(3), **terms)


def judge_scaled(size, error, **terms):
    return judge(lambda x: x * np.float32(size * (1 + error)), lambda x: x * np.float32(size), normal(3), **terms)


@pytest.mark.parametrize(("terms", "allowed"), [(60_000, 15_000 * EPS), (10**8, 0.005)])
def test_a_long_sum_that_no_nudge_reaches_may_be_off_by_a_quarter_eps_for_each_term(terms, allowed):
    assert judge_constant(1, 0.9 * allowed, longest_sum=terms).verdict in AGREE
    assert judge_constant(1, 1.1 * allowed, longest_sum=terms).verdict == "diverges"
    assert judge_constant(1, 0.9 * allowed, longest_sum=100).verdict == "diverges"
    assert judge_scaled(1, 0.9 * allowed, longest_sum=terms).verdict == "diverges"


def test_a_confident_cross_entropy_excuses_only_tiny_values():
    loss = 20 * EPS
    assert judge_scaled(loss, 0.09, cross_entropy=loss).verdict in AGREE
    assert judge_scaled(loss, 0.13, cross_entropy=loss).verdict == "diverges"
    assert judge_scaled(loss, 0.09, cross_entropy=1.0).verdict == "diverges"
    assert judge_scaled(1, 0.09, cross_entropy=loss).verdict == "diverges"


def test_each_product_that_one_side_cuts_short_allows_half_an_eps_and_the_blind_spot_says_so():
    allowed = 10 * 2.0**-8
    under = judge_constant(1, -0.9 * allowed, sixteen_bit=True, truncated_products=10)
    assert under.verdict in AGREE and under.visible >= allowed
    assert judge_constant(1, -1.1 * allowed, sixteen_bit=True, truncated_products=10).verdict == "diverges"
    assert judge_constant(1, -0.9 * allowed, sixteen_bit=True).verdict == "diverges"


# ---- The push


def test_a_push_moves_round_values_a_little_and_keeps_equal_ones_equal():
    values = np.array([1, 1, -1, 6, 0], np.float32)
    moved = push.push(values, 1, 1024, moves_zeros=False)
    assert (moved != values).tolist() == [True, True, True, True, False]
    assert moved[0] == moved[1] == -moved[2]
    assert moved == pytest.approx(values, rel=1025 * EPS)
    assert push.push(values, 1, 1024, moves_zeros=True)[-1] != 0
    assert push.push(values, 0, 1024, moves_zeros=True) is values


def test_a_push_moves_a_16_bit_float_by_one_place_unless_it_is_round():
    values = np.array([0.3, 3, 0.5, np.inf], np.float16)
    moved = push.push(values, 1, 65536, moves_zeros=False)
    assert np.abs(moved.view(np.int16) - values.view(np.int16)).tolist() == [1, 0, 0, 0]


# ---- Free signs and ties


def verdicts_with_fixed_signs(as_written, fixed):
    def findings(verdicts):
        return [Finding(name, verdict) for name, verdict in zip("uv", verdicts, strict=True)]

    return [finding.verdict for finding in signs.reconsidered(findings(as_written), findings(fixed))]


def test_a_free_sign_is_cleared_only_together_with_its_partner():
    assert verdicts_with_fixed_signs(["diverges"] * 2, ["identical", "amplified"]) == ["round-off", "amplified"]
    assert verdicts_with_fixed_signs(["diverges", "identical"], ["identical", "diverges"]) == ["diverges", "identical"]


@pytest.mark.parametrize(
    ("op", "row", "argument", "expected"),
    [
        ("ArgMin", [1, 1 + EPS, 2], -1, True),
        ("ArgMin", [1, 1, 2], 1, True),
        ("ArgMax", [1, 1, 2], 1, False),
        ("ArgMin", [0, 0, 2], 1, False),
        ("ArgMax", [1, 1.001, -1e9], 1, False),
        ("ArgMax", [1, -np.inf, np.nan], 1, False),
        ("TopKV2", [1, 1, 2], 1, False),
        ("TopKV2", [1, 1, 2], 2, True),
        ("Min", [1, 1 + EPS, 2], [0, 1], True),
        ("Min", [1, 1, 2], [1], False),
        ("Max", [1, 1 + EPS, 2], [], False),
    ],
)
def test_only_values_that_round_off_could_reorder_are_ties(op, row, argument, expected):
    assert ties.has_ties(op, np.array([row], np.float32), argument) is expected


# ---- Evidence of the first release


def test_stored_evidence_of_scheme_1_is_judged_by_its_update_and_beside_its_mask(capsys):
    tfmatrix(["report", str(ROOT / "tests/data/scheme-1/results.zip"), "--format", "json"])
    rows = json.loads(capsys.readouterr().out)["rows"]

    details = {row["case"]: row["detail"] for row in rows if row["fails"]}
    assert details.keys() == {"beside_mask", "update_wrong_sign"}
    assert details["beside_mask"].startswith("Beside its mask, scores differs")
    assert details["update_wrong_sign"].startswith("The update of variables/w differs by 200%")
