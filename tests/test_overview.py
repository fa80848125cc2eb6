"""The answer first: one sentence, one table, each problem once, and what was not checked."""

import json
import os
import pty
import shlex
import subprocess
import sys

import pytest
from made_up import CRASH, UNSUPPORTED, Run, amplified, cell, error, many_cells, right, rounded, wrong
from support import BASELINE, OLD, ROOT
from tfmatrix.cli.main import run as tfmatrix
from tfmatrix.report.overview.problem_words import sentence_that_matters
from tfmatrix.store.documents import Accept, Evidence

FIRST = cell("2.15.1")
SECOND = cell("2.21.0")
WORDS_OF_THE_MANUAL = (" arm", "held against", "nudge", "fixture", "sketch")


@pytest.fixture
def printed(capsys):
    def call(results, *words):
        assert tfmatrix(["report", str(results), *words]) == 0
        return capsys.readouterr().out

    return call


def answer_of(text):
    return " ".join(text.partition("\n\n")[0].split())


def entries_of(markdown):
    """Gives the entries of the compatibility table's first line."""
    lines = [line for line in markdown.splitlines() if line.startswith("|")]
    return [entry.strip(" *") for entry in lines[2].split("|")[2:-1]]


def tripled(x):
    return {name: 3 * value for name, value in right(x).items()}


def unseeded(x):
    return {"y": x + int.from_bytes(os.urandom(2), "big")}


@pytest.mark.parametrize(
    "first, second, entries, findings",
    [
        ({"eager": right, "graph": right}, {"eager": right, "graph": rounded}, ["same", "round-off"], []),
        ({"eager": right, "graph": amplified}, {"eager": right, "graph": right}, ["round-off", "round-off"], []),
        (
            {"eager": right, "graph": right},
            {"eager": wrong, "graph": wrong},
            ["same", "changed"],
            ["a changes from 2.15.1 to 2.21.0."],
        ),
        (
            {"eager": right, "graph": right},
            {"eager": right, "graph": wrong},
            ["same", "graph and eager disagree"],
            ["a gives other numbers in graph than in eager mode on 2.21.0."],
        ),
        (
            {"eager": right, "graph": wrong, "reference": right},
            {"eager": right, "graph": wrong, "reference": right},
            ["wrong in graph mode"] * 2,
            ["a is wrong in graph mode in every configuration."],
        ),
        (
            {"eager": wrong, "graph": wrong, "reference": right},
            {"eager": right, "graph": right, "reference": right},
            ["wrong", "works; no baseline to match"],
            ["a is wrong on 2.15.1."],
        ),
        (
            {"eager": right, "graph": right},
            {"eager": wrong, "graph": tripled},
            ["same", "changed; graph and eager disagree"],
            ["a changes from 2.15.1 to 2.21.0.", "a gives other numbers in graph than in eager mode on 2.21.0."],
        ),
        (
            {"eager": right, "graph": right},
            {"eager": right, "graph": CRASH},
            ["same", "crashes in graph mode"],
            ["a crashes in graph mode on 2.21.0."],
        ),
        (
            {"eager": error(), "graph": error()},
            {"eager": right, "graph": right},
            ["fails", "works; no baseline to match"],
            ["a fails on 2.15.1."],
        ),
        (
            {"eager": error(detail="one cause")},
            {"eager": error(detail="another cause")},
            ["fails", "fails"],
            ["a fails on 2.15.1.", "a fails on 2.21.0."],
        ),
        (
            {"eager": right},
            {"eager": Evidence(status="not-run", detail="the host is down")},
            ["same", "did not run"],
            ["a did not run on 2.21.0."],
        ),
        (
            {"eager": right},
            {"eager": unseeded},
            ["same", "varies between runs"],
            ["a gives other numbers each time that it runs on 2.21.0."],
        ),
        ({"eager": right, "graph": right}, {"eager": UNSUPPORTED, "graph": UNSUPPORTED}, ["same", "not possible"], []),
    ],
)
def test_each_problem_is_told_once_and_has_its_entry(tmp_path, printed, first, second, entries, findings):
    results = Run(tmp_path / "results").add("a", FIRST, **first).add("a", SECOND, **second).write()
    assert entries_of(printed(results, "--format", "markdown")) == entries

    data = json.loads(printed(results, "--format", "json"))
    assert [finding["summary"] for finding in data["findings"]] == findings
    assert bool(findings) == any(row["fails"] for row in data["rows"])

    text = printed(results)
    assert answer_of(text).startswith("No problem found") == (not findings)
    assert [word for word in WORDS_OF_THE_MANUAL if word in text] == []


def test_the_answer_names_the_way_out(tmp_path, printed):
    legacy = cell("2.22.0", name="legacy Keras")
    run = (
        Run(tmp_path / "results")
        .add("a", FIRST, eager=right)
        .add("a", SECOND, eager=error())
        .add("a", legacy, eager=right)
    )
    assert answer_of(printed(run.write())) == "a fails on 2.21.0. Nothing is wrong on legacy Keras."


def test_an_accepted_difference_is_no_problem_and_is_shown(tmp_path, printed):
    run = Run(tmp_path / "results").add("a", FIRST, eager=right).add("a", SECOND, eager=wrong)
    text = printed(run.write(accept=[Accept(case="a", reason="we retrain")]))
    assert "apart from 1 accepted difference" in answer_of(text)
    assert "changed (accepted)" in text and "Accepted: we retrain" in " ".join(text.split())


def test_a_case_with_nothing_to_compare_is_not_said_to_agree(tmp_path, printed):
    text = printed(Run(tmp_path / "results").add("a", FIRST, eager=right).write())
    assert answer_of(text).startswith("Nothing failed, but nothing was compared")


def test_a_hundred_passing_cases_take_a_few_lines(tmp_path, printed):
    run = Run(tmp_path / "results")
    for number in range(100):
        run.add(f"case_{number}", FIRST, eager=right, graph=right).add(
            f"case_{number}", SECOND, eager=right, graph=rounded
        )
    text = printed(run.write())
    assert len(text.splitlines()) <= 14 and "100 cases compute the same" in answer_of(text)


def test_many_configurations_go_down_the_page(tmp_path, printed, monkeypatch):
    many_cells(tmp_path / "results").write()
    monkeypatch.chdir(tmp_path)
    lines = printed("results").splitlines()
    assert len(lines) < 160 and max(map(len, lines)) <= 80


def test_the_next_command_keeps_a_name_as_one_word(tmp_path, printed):
    name = "my case; $(touch x) 'b'"
    results = Run(tmp_path / "my results").add(name, FIRST, eager=right, graph=wrong).write()
    (finding,) = json.loads(printed(results, "--format", "json"))["findings"]
    assert shlex.split(finding["next"]) == ["tfmatrix", "explain", str(results), "--case", name, "--mode", "graph"]


def test_markdown_says_where_each_configuration_ran(tmp_path, printed):
    emulated = cell("2.21.0", threads=1).model_copy(update={"emulated": True, "runtime": {"emulator": "qemu"}})
    results = Run(tmp_path / "results").add("a", FIRST, eager=right).add("a", emulated, eager=right).write()
    last_line = printed(results, "--format", "markdown").splitlines()[-1]
    assert all(
        part in last_line for part in ("2.21.0", "3.11.7", "1 thread", "linux/amd64", "a CPU", "emulated by qemu")
    )


@pytest.mark.parametrize(
    "message, wanted",
    [
        ("Invalid filepath extension. Please add either a `.keras` extension.", "Invalid filepath extension"),
        (
            "Error when deserializing class 'LSTM' using config={…}. Exception encountered: Unrecognized keyword "
            "arguments passed to LSTM: {'time_major': False}",
            "Unrecognized keyword arguments passed to LSTM: {'time_major': False}",
        ),
    ],
)
def test_a_long_error_is_cut_at_the_sentence_that_matters(message, wanted):
    assert sentence_that_matters(message) == wanted


def test_a_terminal_gets_colour_and_each_verdict_as_it_comes(stub):
    stub.case("one", "def step():\n    return 1.5 if os.environ['STUB_RUNNER'] == 'eager' else 2.5\n")
    stub.matrix()
    ours, theirs = pty.openpty()
    environment = {**stub.env, "TERM": "xterm", "NO_COLOR": "", "COLUMNS": "80"}
    command = [sys.executable, "-m", stub.MODULE, "run"]
    with subprocess.Popen(command, cwd=stub.folder, env=environment, stdout=theirs, stderr=theirs):
        os.close(theirs)
        shown = b""
        with pytest.raises(OSError):  # which is how a terminal ends
            while True:
                shown += os.read(ours, 4096)
    os.close(ours)

    text = shown.decode()
    assert text.index("one on 2.21.0: graph and eager disagree") < text.index("\x1b[1;31mgraph and eager disagree")


@pytest.mark.tensorflow
def test_four_small_cases_give_three_findings_on_one_screen(project):
    faulty = ["keras_hard_sigmoid", "leaky_slope_above_one", "sparse_adagrad"]
    project.copy_cases("mlp_step", *faulty)
    project.matrix(f"[{OLD}, {BASELINE}]", axes="onednn = true")
    lines = project.tfmatrix("run", status=1).stdout.splitlines()

    assert len(lines) <= 45 and max(map(len, lines)) <= 80
    assert all(case in " ".join(lines[:3]) for case in faulty)
    findings = json.loads(project.tfmatrix("report", "--format", "json").stdout)["findings"]
    assert [finding["case"] for finding in findings] == faulty
    assert "\n".join(lines[:8]) in (ROOT / "docs/reading.md").read_text()

    for finding in findings:
        assert project.tfmatrix(*shlex.split(finding["next"])[1:], status=None).returncode in (0, 1)
