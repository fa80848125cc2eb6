"""Test the decisions of `explain`, as pure functions."""

import math

import numpy as np
import pytest
from tfmatrix.diagnose import between_cells, explain, graph_changes, layers, pinning, rewrites, search, sites
from tfmatrix.diagnose.experiments import Answer, Experiment, Question
from tfmatrix.diagnose.symptom import Symptom
from tfmatrix.judge.pairs import Outcome
from tfmatrix.judge.verdicts import Finding, worst
from tfmatrix.plan import axes
from tfmatrix.plan.cells import Cell, Environment, Settings


def outcome(**tensors):
    """Make an outcome. Each tensor is given as a verdict and a relative difference."""
    findings = []
    for name, (verdict, size) in tensors.items():
        findings.append(Finding(name, verdict, size=100, scale=1.0, distance=size, difference=size, visible=1e-4))
    return Outcome(worst(finding.verdict for finding in findings), findings=findings)


def graph(**nodes):
    """Make a graph. Each node is given as its op and then its inputs."""
    return {name: {"op": op, "fused": [], "inputs": list(inputs)} for name, (op, *inputs) in nodes.items()}


def cell(version="2.21.0", python="3.11", **changed):
    return Cell(Environment(version, version, "default", python, "linux/amd64"), Settings(**changed))


@pytest.mark.parametrize("needed", ["a", "e", "bd", "ace", "abcde"])
def test_the_search_finds_exactly_what_is_needed_and_tries_nothing_twice(needed):
    tried = []

    def ends(chosen):
        tried.append(chosen)
        return set(needed).issubset(chosen)

    found = search.smallest("abcde", ends)
    assert "".join(found) == needed
    assert len(tried) == len(set(tried))


def test_the_search_finds_one_switch_even_if_all_together_do_not_help():
    assert search.smallest("abc", lambda chosen: chosen == ("b",)) == ("b",)
    assert search.smallest("abc", lambda chosen: False) == ()


def test_an_amplified_difference_must_fall_to_about_the_control():
    symptom = Symptom.of(outcome(y=("amplified", 1e-2)))
    control = outcome(y=("round-off", 1e-7))
    assert symptom.eased_by(control)
    assert symptom.ended_by(outcome(y=("round-off", 3e-6)), control)
    assert not symptom.ended_by(outcome(y=("amplified", 2e-3)), control)
    assert not symptom.eased_by(outcome(y=("amplified", 5e-3)))


@pytest.mark.parametrize("verdict", ["amplified", "diverges", "error"])
def test_an_experiment_that_crashes_ends_nothing(verdict):
    symptom = Symptom.of(Outcome("error") if verdict == "error" else outcome(y=(verdict, 1e-2)))
    assert not symptom.eased_by(Outcome("crash"))
    assert not symptom.ended_by(Outcome("crash"))


def test_a_switch_need_only_end_what_no_grappler_ends():
    symptom = Symptom.of(outcome(a=("diverges", 1), b=("diverges", 1)))
    control = outcome(a=("identical", 0), b=("diverges", 1))
    assert symptom.eased_by(control)
    assert symptom.ended_by(control, control)
    assert not symptom.ended_by(control)


def test_pinning_claims_round_off_only_if_the_pins_did_it():
    symptom = Symptom.of(outcome(y=("amplified", 1e-2)))
    pinned = outcome(y=("round-off", 1e-5))
    assert "(1,000-fold)" in pinning.conclude(symptom, pinned, 1e-2, any_flipped=True, visible=1e-4).text
    unfused = pinning.conclude(symptom, pinned, 1e-5, any_flipped=True, visible=1e-4)
    assert not unfused.explains
    assert "shows nothing" in unfused.text
    assert not pinning.conclude(symptom, symptom.outcome, 1e-2, any_flipped=False, visible=1e-4).explains


def test_like_rewrites_are_counted_and_plumbing_is_ignored():
    plain = graph(x=("_Arg",))
    fused = graph(x=("_Arg",))
    for n in "12":
        plain |= graph(**{f"m{n}": ("MatMul", "x"), f"i{n}": ("Identity", f"m{n}"), f"b{n}": ("BiasAdd", f"i{n}")})
        plain |= graph(**{f"r{n}": ("LeakyRelu", f"b{n}")})
        fused[f"r{n}"] = {"op": "_FusedMatMul", "fused": ["BiasAdd", "LeakyRelu"], "inputs": ["x"]}
    assert [rewrites.in_words(*each) for each in graph_changes.rewrites(plain, fused)] == [
        "MatMul, BiasAdd and LeakyRelu became one fused op, _FusedMatMul[BiasAdd+LeakyRelu] (2 times)"
    ]
    assert graph_changes.rewrites(plain, plain) == []


def test_layers_that_ran_a_different_number_of_times_are_not_paired():
    eager = {"cell#1": {}, "cell#2": {}, "head#1": {}}
    traced = {"cell#1": {}, "head#1": {}}
    assert sites.in_common(eager, traced) == ["head#1"]


def test_a_fault_after_round_off_shows_as_a_jump():
    found = layers.describe({"a": 0.0, "b": 1e-7, "c": 2e-7, "d": 0.3, "e": 0.4})
    assert (found.data["first_layer"], found.data["jump_layer"]) == ("b", "d")


def test_distance_compares_the_places_of_nan():
    assert sites.distance(np.array([np.nan, 2.0]), np.array([np.nan, 1.0])) == 0.5
    assert sites.distance(np.array([np.nan, 2.0]), np.array([2.0, np.nan])) == math.inf


def test_cells_are_moved_one_axis_or_variable_at_a_time():
    ours = cell("2.8.4", "3.9", threads=1, env={"A": "1"})
    theirs = cell(env={"B": "2"})
    differing = between_cells.differing(ours, theirs)
    assert differing == ["threads", "env.A", "env.B", "tensorflow"]
    assert between_cells.moved(ours, theirs, ["env.B"]) == cell("2.8.4", "3.9", threads=1, env={"A": "1", "B": "2"})
    assert between_cells.moved(ours, theirs, differing) == theirs


def test_a_new_setting_is_tried_between_cells(monkeypatch):
    axis = axes.Axis(name="tf32", part=axes.Part.SETTING, default=True, types=(bool,), call="use_tf32({})".format)
    monkeypatch.setitem(axes.AXES, axis.name, axis)
    ours = cell(threads=1, tf32=False)
    theirs = cell()

    assert between_cells.differing(ours, theirs) == ["threads", "tf32"]
    assert between_cells.moved(ours, theirs, ["tf32"]) == cell(threads=1)
    assert between_cells.code_for("tf32", True) == "use_tf32(True)"


def test_settings_as_code():
    assert between_cells.code_for("onednn", False).startswith('os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"')
    assert between_cells.code_for("env.A", None).startswith('os.environ.pop("A", None)')
    assert between_cells.code_for("threads", "default") == "tf.config.threading.set_intra_op_parallelism_threads(0)"


def test_a_series_runs_the_experiments_that_apply_and_hands_on_what_they_showed():
    def always(question):
        return True

    def is_explained(question):
        return question.so_far.explains

    series = [
        Experiment(applies=is_explained, run=lambda question: Answer("Too early.")),
        Experiment(applies=always, run=lambda question: Answer("First.", {"switch": "wide"}, explains=True)),
        Experiment(applies=always, run=lambda question: Answer()),
        Experiment(applies=is_explained, run=lambda question: Answer("Second.", {"switch": "narrow"})),
    ]
    question = Question(context=None, row=None, sides=None, report=None, symptom=None)

    assert explain.run_series(question, series) == Answer("First.\n\nSecond.", {"switch": "narrow"}, explains=True)
