"""`import tfmatrix`, in this process."""

import concurrent.futures
import re

import pytest
import stub_backend
import tfmatrix
from support import BASELINE, OLD, ROOT
from tfmatrix.backends.table import BACKENDS

CHANGES = "def step():\n    return 1.5 if os.environ['STUB_TENSORFLOW'] == '2.15.1' else 2.5\n"
SIDES = {"old": {"tensorflow": "2.15.1"}, "new": {"tensorflow": "2.21.0"}}


@pytest.fixture
def here(stub, monkeypatch):
    """The stub project, as this process's folder and settings."""
    monkeypatch.setitem(BACKENDS, "stub", stub_backend.STUB)
    monkeypatch.chdir(stub.folder)
    for name in ("TFMATRIX_CACHE", "TFMATRIX_BACKEND"):
        monkeypatch.setenv(name, stub.env[name])

    stub.case("changes", CHANGES)
    stub.case("fine", "def step():\n    return 1.5\n")
    stub.matrix(f"[{OLD}, {BASELINE}]")
    return stub


def test_the_manuals_example_runs_and_prints_only_what_it_asks_for(here, capfd):
    example = re.search(r"(?s)```python\n(.*?)```", (ROOT / "docs/python.md").read_text())[1]
    exec(example, {})
    assert capfd.readouterr() == ("changes changes from 2.15.1 to 2.21.0.\nnot-safe\n", "")


def test_results_have_the_keys_of_the_json_and_show_as_the_table(here):
    results = tfmatrix.run()
    assert results.fails and results.rows[0].verdict == results.rows[0]["verdict"] == "identical"
    assert [vars(row)["detail"] for row in tfmatrix.load("results").rows] == [row["detail"] for row in here.rows()]
    assert repr(results) == here.tfmatrix("report").stdout
    assert results._repr_markdown_() == (here.folder / "results/table.md").read_text()


def test_compare_takes_two_runs_or_a_part_of_one(here):
    before = tfmatrix.run(out="before", cells={"tensorflow": "2.15.1"})
    after = tfmatrix.run(out="after", cells={"tensorflow": ["2.21.0"]})
    assert tfmatrix.compare(before, after).answer == "not-safe"
    assert tfmatrix.compare("before", "after", cases="fine").answer == "safe"


@pytest.mark.parametrize(
    "call, words",
    [
        (lambda: tfmatrix.run("absent.toml"), "does not exist"),
        (lambda: tfmatrix.run(backend="dokcer"), "did you mean docker"),
        (lambda: tfmatrix.run(cells={"tensorfow": "2"}), "did you mean tensorflow"),
        (lambda: tfmatrix.load("absent"), "does not exist"),
        (lambda: tfmatrix.compare("results"), "name two runs"),
    ],
)
def test_a_problem_raises_error(here, call, words):
    with pytest.raises(tfmatrix.Error, match=words):
        call()


def test_results_that_a_later_run_replaced_are_not_compared_in_their_place(here):
    first = tfmatrix.run()
    here.case("changes", "def step():\n    return 1.5\n")
    tfmatrix.run()
    assert first.fails
    with pytest.raises(tfmatrix.Error, match="a later run has replaced"):
        tfmatrix.compare(first, **SIDES)


def test_a_run_that_ends_leaves_another_in_the_same_process_alone(here):
    go = here.folder / "go"
    waits = f"while not os.path.exists({str(go)!r}): time.sleep(0.05)"
    here.case("waits", f"import time\ndef step():\n    {waits}\n    return 1.5\n")
    with concurrent.futures.ThreadPoolExecutor() as pool:
        waiting = pool.submit(tfmatrix.run, out="slow", cases="waits")
        assert not tfmatrix.run(out="quick", cases="fine").fails
        go.touch()
        assert {row.verdict for row in waiting.result().rows} == {"identical"}
