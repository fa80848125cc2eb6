"""Test when a second look is taken, and how it is judged and kept. tests/test_closer.py tests the pins themselves."""

import json
import shutil

import pytest
from support import BASELINE, NEW, OLD
from test_bisect import publish, use_shipped_2_21

# Unless pins hold, each arm has noise of its own, which hides a fault of 2%. Below it, a case may change the capitals.
NOISY = """
    import zlib

    VERSION = os.environ["STUB_TENSORFLOW"]
    IS_GRAPH = os.environ.get("STUB_RUNNER") == "graph"
    ARM = f"{VERSION} {IS_GRAPH}"
    FAULT = 1.0
    NOISE = {None: 2e-3, "free": 2e-3, "held": 1e-6}

    def inputs():
        return {"x": np.random.RandomState(0).standard_normal(200).astype(np.float32)}

    def step(x):
        random = np.random.RandomState(zlib.crc32(x.tobytes() + ARM.encode()))
        noise = NOISE[os.environ.get("STUB_PINS")] * random.standard_normal(x.shape)
        return {"grad": ((FAULT * x) * (1 + noise)).astype(np.float32), "loss": 2 * x}
"""
QUIET = "NOISE = dict.fromkeys(NOISE, 1e-6)"
FAULT_IN_GRAPH = "FAULT = 1.002 if IS_GRAPH else 1.0"
# The modes of a cell have the same bits, so only the cells make a weak pair.
BY_CELL = "ARM = VERSION"
FAULT_IN_NEW = "FAULT = 1.002 if VERSION == '2.22.0' else 1.0"
UPGRADE = ("--old", "tensorflow=2.21.0", "--new", "tensorflow=2.22.0")


def noisy(stub, name, *lines):
    stub.case(name, NOISY + "".join(f"\n    {line}" for line in lines))


def as_json(stub, *words, status=0):
    return json.loads(stub.tfmatrix(*words, "--format", "json", status=status).stdout)


def looks_taken(stub, results="results"):
    evidence = [json.loads(path.read_text()) for path in (stub.folder / results / "evidence").rglob("*.json")]
    return [each["pinning"]["decisions"] for each in evidence if "pinning" in each]


def test_without_it_both_summaries_name_the_weak_rows_and_the_flag(stub):
    noisy(stub, "deep", FAULT_IN_GRAPH)
    noisy(stub, "shallow", QUIET)
    stub.matrix(f"[{BASELINE}, {NEW}]")

    rows = stub.run()
    assert rows.one("deep", "graph", "mode", tensorflow="2.21.0")["weak"]
    assert not any(row["weak"] for row in rows.where("shallow"))
    assert looks_taken(stub) == []

    for summary in (json.loads(stub.last.stdout)["summary"], as_json(stub, "compare", *UPGRADE)["summary"]):
        assert "weak, in deep (" in summary
        assert "`tfmatrix run --closer`" in summary


def test_it_shows_a_hidden_fault_and_narrows_the_blind_spot_of_a_sound_row(stub):
    noisy(stub, "faulty", FAULT_IN_GRAPH)
    noisy(stub, "sound")
    stub.matrix(top="closer = true")
    rows = stub.run(status=1)

    faulty = rows.one("faulty", "graph")
    assert (faulty["verdict"], faulty["failing"], faulty["second_look"]) == ("diverges", ["grad"], True)
    sound = rows.one("sound", "graph")
    assert (sound["verdict"], sound["weak"], sound["second_look"]) == ("amplified", False, True)
    assert sound["smallest_visible_fault_worst"] < 1e-3
    assert "weak" not in json.loads(stub.last.stdout)["summary"]


@pytest.mark.parametrize(
    "lines", [[QUIET], ["ARM = ''"], ["FAULT = 2.0 if IS_GRAPH else 1.0"]], ids=["quiet", "identical", "failing"]
)
def test_other_rows_run_nothing_more(stub, lines):
    noisy(stub, "other", *lines)
    stub.matrix(f"[{BASELINE}, {NEW}]")
    if "FAULT" in lines[0]:
        stub.matrix()

    rows = stub.run("--closer", status=None)
    assert looks_taken(stub) == []
    assert not any(row["weak"] or row["second_look"] for row in rows)


def test_a_blind_spot_that_is_not_noise_is_named_and_gets_no_look(stub):
    body = f"""
        def inputs():
            return {{"x": np.arange(1, 9, dtype=np.int32)}}

        def step(x):
            return {{"tiny": (x * (1e-4 if {stub.IS_EAGER} else 1.000001e-4)).astype(np.float32)}}
    """
    stub.case("whole_numbers", body)
    stub.matrix()

    row = stub.run("--closer").one(mode="graph")
    assert row["weak"]
    assert "only the tolerance applies" in row["why_weak"]
    assert looks_taken(stub) == []


def test_cells_share_one_set_of_decisions_and_equal_arms_share_a_look(stub):
    noisy(stub, "faulty", BY_CELL, FAULT_IN_NEW)
    stub.matrix(f"[{OLD}, {BASELINE}, {NEW}]")
    rows = stub.run("--closer", status=1)

    assert [row["verdict"] for row in rows.where(against="baseline", tensorflow="2.22.0")] == ["diverges"] * 2
    decisions = looks_taken(stub)
    assert (len(decisions), len(set(decisions))) == (3, 1)
    # Neither of these two is the baseline.
    assert as_json(stub, "compare", *UPGRADE, status=1)["answer"] == "not-safe"


def test_stored_results_give_the_same_verdicts(stub):
    noisy(stub, "faulty", BY_CELL, FAULT_IN_NEW)
    stub.matrix(f"[{BASELINE}, {NEW}]")
    stub.run("--out", "plain")
    rows = stub.run("--closer", status=1)
    shutil.rmtree(stub.cache.root)

    shutil.make_archive(stub.folder / "packed", "zip", stub.folder / "results")
    assert stub.rows() == stub.rows("packed.zip") == rows

    stub.tfmatrix("merge", "results", "plain", "--out", "merged", status=None)
    assert [row["verdict"] for row in stub.rows("merged")] == [row["verdict"] for row in rows]


@pytest.mark.parametrize(
    ("lines", "why"),
    [
        (["del NOISE['held']"], "the step raised KeyError"),
        (["if IS_GRAPH: del NOISE['held']"], "the step raised KeyError"),
        (["FLIPPED = 100 * IS_GRAPH"], "100 of 10,000 decisions in dense went another way"),
        (["FLIPPED = 5000 * IS_GRAPH", FAULT_IN_GRAPH], "5,000 of 10,000 decisions in dense went another way"),
        (["NOISE['held'] = 2e-3"], "does not come from ReLU or max-pool decisions"),
        (["NOISE[None] = 2e-2", "NOISE['free'] = 1e-6"], "the mere presence of its pins"),
    ],
    ids=["raises", "raises on one side", "many flips", "misplaced pins", "other noise", "pins end the difference"],
)
def test_a_look_that_fails_or_cannot_be_trusted_leaves_the_row_weak_and_says_why(stub, lines, why):
    noisy(stub, "deep", *lines)
    stub.matrix()
    first = stub.run().one(mode="graph")

    row = stub.run("--closer").one(mode="graph")
    assert (row["verdict"], row["weak"]) == (first["verdict"], True)
    assert why in row["why_weak"]
    assert why in json.loads(stub.last.stdout)["summary"]
    assert row["smallest_visible_fault_worst"] > 0.01


def test_an_accepted_difference_does_not_shield_the_other_tensors(stub):
    noisy(stub, "deep", FAULT_IN_GRAPH, "plain = step", "def step(x): return {**plain(x), 'known': x + IS_GRAPH}")
    stub.matrix(axes='[[accept]]\ncase = "deep"\noutputs = ["known"]\nreason = "it is meant"')

    assert stub.run().one(mode="graph")["weak"]
    assert stub.run("--closer", status=1).one(mode="graph")["failing"] == ["grad"]


@pytest.mark.parametrize("source", ["frozen", "old"])
def test_separate_runs_take_their_decisions_with_the_fixtures(stub, source):
    noisy(stub, "faulty", FAULT_IN_NEW)
    stub.matrix(f"[{BASELINE}, {NEW}]", top="closer = true")
    stub.tfmatrix("freeze", "--out", "frozen")
    stub.run("--cell", "tensorflow=2.21.0", "--fixtures", "frozen", "--out", "old")
    stub.run("--cell", "tensorflow=2.22.0", "--fixtures", source, "--out", "new")

    stub.tfmatrix("merge", "old", "new", "--out", "results", status=None)
    assert [row["failing"] for row in stub.rows().where(against="baseline")] == [["grad"]] * 2


def test_runs_with_other_decisions_stay_weak(stub):
    noisy(stub, "faulty", FAULT_IN_NEW)
    stub.matrix(f"[{BASELINE}, {NEW}]")
    stub.tfmatrix("freeze", "--out", "frozen")
    for version in ("2.21.0", "2.22.0"):
        stub.run("--closer", "--cell", f"tensorflow={version}", "--fixtures", "frozen", "--out", version)

    stub.tfmatrix("merge", "2.21.0", "2.22.0", "--out", "results", status=None)
    for row in stub.rows().where(against="baseline"):
        assert row["weak"]
        assert "pinned to different decisions" in row["why_weak"]


def test_bisect_finds_a_change_that_only_a_second_look_shows(stub):
    noisy(stub, "faulty", FAULT_IN_NEW)
    use_shipped_2_21(stub)
    index = publish(stub.folder / "index", "2.21.0", "2.22.0")
    words = ["bisect", "cases/faulty.py", "--old", "2.21.0", "--new", "2.22.0", "--format", "json"]

    found = json.loads(stub.tfmatrix(*words, env=index).stdout)
    assert found["first_new"] is None
    assert "try `--closer`" in found["summary"]

    found = json.loads(stub.tfmatrix(*words, "--closer", env=index).stdout)
    assert (found["last_old"], found["first_new"]) == ("2.21.0", "2.22.0")


def test_a_bug_report_refuses_a_script_that_would_see_only_noise(stub):
    noisy(stub, "faulty", FAULT_IN_GRAPH)
    stub.matrix()
    stub.run("--closer", status=1)
    refusal = stub.tfmatrix("bug-report", "results", "--out", "report", status=2).stderr
    assert "only a second look shows the fault in grad" in refusal
