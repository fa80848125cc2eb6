"""Part of a matrix never looks like the whole, and a run loses and leaks nothing of the user's."""

import json
import shutil
import time

import pytest
from support import RANDOM
from tfmatrix.bug_report.privacy import is_setting
from tfmatrix.errors import Problem
from tfmatrix.plan.matrix import load
from tfmatrix.store.results import open_results

FINE = "def step():\n    return 1.5\n"
WRONG = "def step():\n    return 1.5 if os.environ['STUB_RUNNER'] == 'eager' else 2.5\n"


def words(done):
    return " ".join(done.stdout.split())


def verdicts(project, case):
    return {row["verdict"] for row in project.rows().where(case)}


# ---- Partial results


def test_a_run_of_one_case_keeps_the_rows_of_the_others(stub):
    stub.case("fine", FINE)
    wrong = stub.case("wrong", WRONG)
    stub.matrix()
    stub.run(status=1)

    assert {row["case"] for row in stub.run("--case", "fine")} == {"fine"}
    assert "diverges" in verdicts(stub, "wrong")
    stub.tfmatrix("report", "--check", status=1)

    wrong.write_text(wrong.read_text().replace("2.5", "1.5"))
    stub.run("--case", "fine")
    assert verdicts(stub, "wrong") == {"not-run"}
    stub.tfmatrix("report", "--check", status=1)

    stub.run("--case", "wrong")
    assert "partial" not in stub.tfmatrix("report", "--check").stdout


def test_a_run_of_one_cell_keeps_the_others_and_is_held_against_them(stub):
    stub.case("one", "def step():\n    return float(os.environ['V'])\n")
    stub.matrix(top='modes = "eager"', axes='env = { V = "1" }\n[[cell]]\nname = "new"\nenv = { V = "2" }')
    alone = stub.tfmatrix("run", "--cell", "name=new")
    assert "only 1 of 2 cells ran" in words(alone) and "The baseline [" in words(alone)

    stub.run(status=1)
    stub.run("--cell", "name=new")
    assert stub.rows().one(against="baseline")["verdict"] == "diverges"


def test_report_and_compare_say_which_cases_never_ran(stub):
    stub.case("fine", RANDOM)
    stub.case("wrong", WRONG)
    stub.matrix()
    stub.run("--case", "fine")
    assert "only 1 of 2 cases ran" in words(stub.tfmatrix("report"))
    assert "partial, and lack wrong" in words(stub.tfmatrix("compare", "results", "results"))


@pytest.mark.parametrize(
    "entries, names",
    [
        ('{ model = "net.keras", inputs = "a.npz" }, { model = "net.keras", inputs = "b.npz" }', ["net", "net-2"]),
        ('{ capture = "s.py", args = ["1"] }, { capture = "s.py", args = ["2"], name = "two" }', ["s", "two"]),
        ('{ script = "s.py", args = ["1"] }, { capture = "s.py" }', ["s", "s-2"]),
        ('{ model = "net.keras" }, { model = "net.keras" }', ["net"]),
        ('{ case = "*.py", limit = 0.1 }, { case = "s.py", limit = 0.2 }, "s.py"', ["s"]),
    ],
)
def test_a_file_that_is_listed_twice_is_two_cases(stub, entries, names):
    for name in ("net.keras", "a.npz", "b.npz", "s.py"):
        stub.write(name, "")
    assert [case.name for case in load(stub.matrix(cases=f"[{entries}]")).cases] == names


def test_two_entries_cannot_be_given_one_name(stub):
    stub.write("s.py", "")
    entries = '[{ script = "s.py", name = "x" }, { script = "s.py", name = "x", args = ["1"] }]'
    with pytest.raises(Problem, match="two entries have the name x"):
        load(stub.matrix(cases=entries))


def test_a_glob_that_finds_no_case_is_refused(stub):
    stub.write("cases/__init__.py", "")
    with pytest.raises(Problem, match="find no case"):
        load(stub.matrix())


@pytest.mark.parametrize("order", [("older", "newer"), ("newer", "older")])
def test_merge_keeps_the_code_that_ran_last_and_says_so(stub, order):
    stub.case("one", FINE)
    stub.matrix()
    stub.run("--out", "older")
    time.sleep(1)  # results tell their time to the second
    stub.case("one", WRONG)
    stub.run("--out", "newer", status=1)

    merged = stub.tfmatrix("merge", *order, "--out", "results", status=None)
    assert "diverges" in verdicts(stub, "one")
    assert "ran different code" in words(stub.tfmatrix("report")), merged.stdout


def test_a_zip_of_two_results_is_not_read_as_one(stub):
    stub.case("one", FINE)
    stub.matrix()
    stub.run("--out", "both/first")
    shutil.copytree(stub.folder / "both/first", stub.folder / "both/deeper/second")
    archive = shutil.make_archive(stub.folder / "both", "zip", stub.folder / "both")
    assert "several results (deeper/second, first)" in stub.tfmatrix("report", archive, status=2).stderr


# ---- Lost and leaked


def test_a_run_deletes_and_overwrites_no_file_of_the_users(stub):
    stub.case("one", FINE)
    stub.case("dropped", FINE)
    stub.matrix()
    stub.run()

    theirs = ["cases/helper.py", "locks/notes.txt", "blobs/README", "previous/plan.txt", "cases/one.py"]
    for name in theirs:
        stub.write(f"results/{name}", f"# {name}")
    stub.write("results/cases/variant.py", stub.HEADER + FINE)
    stub.matrix(cases='["cases/one.py", "results/cases/variant.py"]')
    stub.run()
    stub.matrix(cases='["cases/one.py"]')
    stub.run()

    results = stub.folder / "results"
    for name in theirs:
        assert (results / name.replace("one.py", "one.kept-1.py")).read_text() == f"# {name}"
    assert (results / "cases/variant.py").exists()
    assert (results / "cases/one.py").read_text() == (stub.folder / "cases/one.py").read_text()
    assert not (results / "cases/dropped.py").exists()


def test_an_explanation_stays_until_its_row_changes(stub):
    def explained():
        with open_results(stub.folder / "results") as results:
            return [explanation.case for explanation in results.manifest.explanations]

    stub.case("fine", FINE)
    stub.case("wrong", WRONG)
    stub.matrix()
    stub.run(status=1)
    manifest = json.loads((stub.folder / "results/manifest.json").read_text())
    row = {"case": "wrong", "cell": manifest["baseline"], "mode": "graph", "against": "mode"}
    stub.write("results/manifest.json", json.dumps({**manifest, "explanations": [{**row, "summary": "Found."}]}))

    for flags in ([], ["--fresh"], ["--case", "fine"]):
        stub.run(*flags, status=None)
        assert explained() == ["wrong"]

    stub.case("wrong", WRONG.replace("2.5", "3.5"))
    stub.run(status=1)
    assert explained() == [] and "What `explain` found for wrong was dropped" in stub.last.stderr


def test_private_files_reach_the_cell_and_not_the_results(stub):
    private = ["src/.env", "src/.aws/config", "src/credentials.json", "src/server.pem"]
    for name in private:
        stub.write(name, f"canary of {name}")
    stub.write("src/token.py", "# public")
    stub.case("one", f"def step():\n    return float(sum(map(os.path.getsize, {private})))\n")
    stub.matrix(top='files = ["src"]')
    stub.run().assert_agree()

    stored = b"".join(path.read_bytes() for path in (stub.folder / "results").rglob("*") if path.is_file())
    assert b"canary" not in stored and b"# public" in stored


@pytest.mark.parametrize("name", ["WANDB_APIKEY", "DATABASE_URL", "HF_HOME", "TF_VAR_db", "TF_TOKEN_host", "TF_CONFIG"])
def test_a_variable_that_is_no_known_setting_is_not_shown(name):
    assert not is_setting(name)


@pytest.mark.parametrize("name", ["TF_XLA_FLAGS", "XLA_FLAGS", "ONEDNN_DEFAULT_FPMATH_MODE", "OMP_NUM_THREADS"])
def test_a_setting_is_shown(name):
    assert is_setting(name)


def test_a_bug_report_has_no_other_variables_value(stub):
    stub.case("one", "def step():\n    raise ValueError(os.environ['WANDB_APIKEY'])\n")
    stub.matrix(axes='env = { WANDB_APIKEY = "made-up-canary", OMP_NUM_THREADS = "1234567" }')
    stub.run(status=1)
    done = stub.tfmatrix("bug-report", "results", "--out", "report")

    written = "".join((stub.folder / "report" / name).read_text() for name in ("issue.md", "reproduce.py"))
    assert "made-up-canary" not in written and "1234567" in written
    assert "the value of WANDB_APIKEY" in words(done)


def test_links_that_lead_back_are_not_followed(stub):
    stub.case("one", FINE)
    stub.write("src/a/file", "")
    stub.write("data/file", "")
    (stub.folder / "src/a/up").symlink_to("..")
    (stub.folder / "src/a/data").symlink_to("../../data")
    (stub.folder / "data/src").symlink_to("../src")
    (case,) = load(stub.matrix(top='files = ["src"]')).cases
    assert sorted(case.files) == ["cases/one.py", "src/a/data/file", "src/a/file"]
