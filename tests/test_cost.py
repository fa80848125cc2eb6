"""Time and memory: what is said of stored figures, and that a run measures them. No test here times anything."""

import json

import pytest
from made_up import Run, cell, cost, right
from support import RANDOM
from tfmatrix.cli.main import run as tfmatrix
from tfmatrix.store.results import open_results

OLD = cell("2.15.1")
NEW = cell("2.21.0")
SIDES = ("--old", "tensorflow=2.15.1", "--new", "tensorflow=2.21.0")
SLOW = cost(step=[3.9, 4.0, 4.3])


@pytest.fixture
def compare(capsys):
    def call(*words, status=0):
        assert tfmatrix(["compare", *map(str, words)]) == status
        text = " ".join(capsys.readouterr().out.split())
        assert tfmatrix(["compare", *map(str, words), "--format", "json"]) == status
        return text, json.loads(capsys.readouterr().out)

    return call


def measured(folder, new_cost, new=NEW, **limits):
    run = Run(folder).add("a", OLD, graph=right).add("a", new, graph=right)
    return run.with_costs(cost(), new_cost).write(has_costs=True, **limits)


def test_a_slower_step_is_told_with_its_range_and_fails_nothing(tmp_path, compare):
    text, data = compare(measured(tmp_path / "r", SLOW), *SIDES)
    assert "a step takes 4.0 times as long (3.9 to 4.3), from 1.0 s to 4.0 s" in text
    assert data["answer"] == "safe" and "takes up to 4.0 times as long" in data["summary"]
    assert (data["rows"][0]["time_ratio"], data["rows"][0]["memory_ratio"]) == (4.0, 1.0)


@pytest.mark.parametrize("step", [[0.9, 1.6, 1.7], [1.1, 1.1, 1.1], [0.9, 0.9, 0.9]])
def test_what_noise_covers_is_no_clear_change(tmp_path, compare, step):
    text, _ = compare(measured(tmp_path / "r", cost(step=step), max_slowdown=1.25), *SIDES)
    assert "No clear change" in text


@pytest.mark.parametrize(
    "new_cost, limits, status",
    [
        (SLOW, {"max_slowdown": 1.25}, 1),
        (SLOW, {"max_slowdown": 5}, 0),
        (SLOW, {"max_memory_growth": 1.25}, 0),
        (cost(memory=[1.1e9] * 3), {"max_memory_growth": 2}, 1),
    ],
)
def test_only_a_limit_makes_compare_fail(tmp_path, compare, new_cost, limits, status):
    results = measured(tmp_path / "r", new_cost, **limits)
    _, data = compare(results, *SIDES, status=status)
    assert (data["answer"], data["rows"][0]["fails"]) == (["safe", "not-safe"][status], bool(status))
    assert (f"past {next(iter(limits))}" in data["summary"]) == bool(status)
    assert tfmatrix(["report", str(results), "--check"]) == 0


@pytest.mark.parametrize(
    "changes, reason",
    [({"emulated": True}, "one side is emulated"), ({"machine": {"cpu": "another"}}, "ran on different machines")],
)
def test_there_is_no_ratio_across_machines_or_under_emulation(tmp_path, compare, changes, reason):
    text, data = compare(measured(tmp_path / "r", SLOW, NEW.model_copy(update=changes), max_slowdown=1.1), *SIDES)
    assert reason in text and data["rows"][0]["time_ratio"] is None


def test_separate_runs_get_a_warning(tmp_path, compare):
    text, _ = compare(measured(tmp_path / "r", cost(step=[4.0] * 3, run="another")), *SIDES)
    assert "timed in separate runs" in text


def costs_in(project):
    with open_results(project.folder / "results") as results:
        return [arm.cost for arm in results.manifest.arms]


def test_the_cells_take_turns_alone_and_nothing_is_taken_from_the_cache(stub):
    log = stub.folder / "turns"
    mark = f"open({str(log)!r}, 'a', buffering=1).write(os.environ['SIDE'] + '\\n')"
    stub.case("one", f"{RANDOM}{mark}\n")
    stub.matrix(top='modes = "eager"', axes='env = [{ SIDE = "a" }, { SIDE = "b" }]')
    stub.run()
    assert costs_in(stub) == [None, None]

    for _ in range(2):
        log.write_text("")
        stub.run("--cost", "--jobs", "2")
        assert log.read_text().split()[:4] == ["a", "b", "b", "a"]
    first, second = costs_in(stub)
    assert first.run == second.run and len(first.step) == len(second.step) >= 2


def test_memory_that_a_step_takes_is_measured(either):
    step = "def step():\n    return float(np.ones(int(os.environ['SIZE']), np.uint8).sum() > 0)\n"
    either.case("one", f"import os\n{step}")
    either.matrix(top='modes = "eager"\nmax_memory_growth = 1.2', axes='env = [{ SIZE = "1" }, { SIZE = "400000000" }]')
    assert either.run().one(against="baseline")["memory_ratio"] > 1.2

    small, large = costs_in(either)
    assert 350e6 < min(large.memory) - max(small.memory) < 450e6
