"""A hint names an innocent cause only where the fixture holds evidence of it."""

import json

import numpy as np
import pytest
from made_up import Run, cell
from tfmatrix.cli.main import run as tfmatrix


def negated_in_part(x, is_off):
    return {"y": x * np.where(is_off & (np.arange(x.size) % 2 == 0), -1, 1).astype(np.float32)}


def constant(x, is_off):
    return {"y": np.full(3, 1.008 if is_off else 1, np.float32)}


def scaled(x, is_off):
    return {"y": x * np.float32(1.005 if is_off else 1)}


def tiny_loss(x, is_off):
    return {"loss": np.abs(x[0]) * np.float32(2e-7 if is_off else 1e-7)}


def off_at_the_exact_inputs(x, is_off):
    is_unnudged = x[0] == np.float32(np.random.RandomState(0).standard_normal())
    return {"y": x + np.float32(is_off and is_unnudged)}


def detail(folder, capsys, step, facts):
    run = Run(folder)
    run.fixture = run.fixture.model_copy(update=facts)
    run.add("a", cell("2.21.0"), eager=lambda x: step(x, False), graph=lambda x: step(x, True))
    tfmatrix(["report", str(run.write()), "--format", "json"])

    (row,) = [row for row in json.loads(capsys.readouterr().out)["rows"] if row["fails"]]
    return row["detail"]


@pytest.mark.parametrize(
    ("step", "evidence", "too_little", "words"),
    [
        (negated_in_part, {"traits": ["free-signs"]}, {}, "equal up to sign"),
        (off_at_the_exact_inputs, {"traits": ["ties"]}, {}, "such ties"),
        (tiny_loss, {"traits": ["logarithm"]}, {}, "under 1e-6"),
        (constant, {"longest_sum": 1_000_000}, {"longest_sum": 10_000}, "a long sum"),
        (scaled, {"traits": ["solves"], "still": ["x"]}, {"still": ["x"]}, "a solve magnifies"),
    ],
)
def test_a_hint_needs_its_evidence(tmp_path, capsys, step, evidence, too_little, words):
    assert words in detail(tmp_path / "with", capsys, step, evidence)
    assert words not in detail(tmp_path / "without", capsys, step, too_little)


def test_a_plain_fault_gets_no_hint_whatever_the_step_has(tmp_path, capsys):
    everything = {"traits": ["free-signs", "ties", "logarithm", "solves"], "longest_sum": 1_000_000}
    assert detail(tmp_path / "with", capsys, scaled, everything) == detail(tmp_path / "without", capsys, scaled, {})
