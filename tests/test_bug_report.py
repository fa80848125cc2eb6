"""The command `bug-report`, and its scripts on real TensorFlow. `test_reproduce.py` is about their text."""

import ast
import json
import shutil
import socket
import subprocess
import zipfile

import numpy as np
import pytest
from known_run import bare_python, known, reproduce  # noqa: F401
from made_up import NOT_RUN, SOURCE, Run, amplified, cell, error, many_cells, right, rounded, wrong
from support import BASELINE, OLD, ROOT, Project
from tfmatrix.bug_report import archive_contents
from tfmatrix.cli.main import run as tfmatrix
from tfmatrix.store.documents import Accept, Evidence, Explanation

FAULTS = ROOT / "tests/data/faults"
FAULTY_FILES = [*FAULTS.glob("cases/*.py"), *FAULTS.glob("scripts/*.py")]
FORM = ("Issue type", "TensorFlow Nightly", "Source", "TensorFlow version", "Custom code", "OS platform", "Mobile",
        "Python version", "Bazel", "GCC", "CUDA", "GPU", "Current behavior", "Standalone", "log output")  # fmt: skip


@pytest.fixture
def command(capsys):
    def call(*words, status=0):
        code = tfmatrix(list(map(str, words)))
        out, errors = capsys.readouterr()
        assert code == status, errors
        if status == 2:
            assert errors.count("\n") == 1, errors
            return errors
        return out

    return call


@pytest.fixture
def out(tmp_path):
    return tmp_path / "report"


@pytest.fixture
def report(command, out):
    def call(results, case="a", *more, status=0):
        return command("bug-report", results, "--case", case, "--out", out, *more, status=status)

    return call


def faulty(tmp_path, **more):
    run = Run(tmp_path / "results", **more).add("other", cell("2.21.0"), eager=right)
    return run.add("a", cell("2.21.0"), eager=right, graph=wrong).add("a", cell("2.22.0"), eager=right, graph=rounded)


def verdicts(command, results):
    rows = json.loads(command("report", results, "--format", "json"))["rows"]
    found = {}
    for row in rows:
        key = (row["case"], row["cell"]["id"], row["mode"], row["against"])
        found[key] = (row["verdict"], row["fails"], row["over_tolerance"])
    return found


def everything_in(out):
    with zipfile.ZipFile(out / "results.zip") as archive:
        packed = [name.encode() + archive.read(name) for name in archive.namelist()]
    return b"\n".join([*packed, (out / "issue.md").read_bytes(), (out / "reproduce.py").read_bytes()])


@pytest.mark.tensorflow
@pytest.mark.parametrize(
    ("case", "statuses", "values"),
    [
        ("leaky_slope_above_one", {"2.22.0": 1}, "graph 4.0, eager 12.0"),
        ("argmin_relu", {"2.21.0": 1, "2.22.0": 0}, "graph 3, eager 1"),
        ("keras_hard_sigmoid", {"2.22.0": 1, "2.15.1": 0}, "here 0.75, [2.15.1, oneDNN on] 0.8"),
        ("sparse_adagrad", {"2.22.0": 1, "2.15.1": 0}, "reference -0.50"),
        ("mlp_step", {"2.22.0": 0}, "No difference beyond round-off"),
    ],
)
def test_the_script_alone_shows_a_known_fault_where_it_is(known, report, out, tmp_path, case, statuses, values):  # noqa: F811
    report(known.folder / "results", case)
    alone = shutil.copy(out / "reproduce.py", tmp_path)
    printed = [reproduce(known, alone, version, status) for version, status in statuses.items()]
    assert values in printed[0]


CHANGES_IN_BFLOAT16 = """\
import tensorflow as tf

factor = 1.0 if tf.__version__ == "2.15.1" else 2.0
y = tf.cast(tf.range(SIZE, dtype=tf.float32) * factor, tf.bfloat16)
print(y)
"""


@pytest.mark.tensorflow
def test_a_script_that_imports_tensorflow_late_can_quote_bfloat16(project):
    project.write("as_written.py", CHANGES_IN_BFLOAT16.replace("SIZE", "3"))
    project.write("captured.py", CHANGES_IN_BFLOAT16.replace("SIZE", "3000"))  # its values go into reproduce.npz
    cases = '[{ script = "as_written.py", outputs = ["y"] }, { capture = "captured.py", modes = ["eager"] }]'
    project.matrix(f"[{OLD}, {BASELINE}]", cases=cases)
    project.run(status=1)

    for case in ("as_written", "captured"):
        project.tfmatrix("bug-report", "results", "--case", case, "--out", case)
        script = project.folder / case / "reproduce.py"
        assert "tf.bfloat16.as_numpy_dtype" in script.read_text()
        assert "The difference shows" in reproduce(project, script, "2.21.0", status=1)
        assert "No difference" in reproduce(project, script, "2.15.1", status=0)
    assert (project.folder / "captured/reproduce.npz").exists()


def test_a_script_that_cannot_run_does_not_claim_the_difference(tmp_path, report, out):
    report(faulty(tmp_path).write())
    assert reproduce(None, out / "reproduce.py", None, status=2) == ""  # this Python has no TensorFlow


def test_the_issue_fills_in_the_form(tmp_path, report, out):
    run = faulty(tmp_path).add("a", cell("2.20.0"), eager=right, graph=error(detail="``` <b>", log="a log line"))
    found = Explanation(case="a", cell=cell("2.21.0").id, mode="graph", against="mode", summary="Remapping does it.")
    printed = report(run.write(explanations=[found]))
    issue = (out / "issue.md").read_text()

    headings = [line for line in issue.splitlines() if line.startswith("### ")]
    assert all(field in heading for field, heading in zip(FORM, headings, strict=True))

    fails, passes = issue.split("Where it fails")[1].split("Where it does not fail")
    assert "2.21.0: graph diverges from eager" in fails and "2.20.0: graph error" in fails and "2.22.0" not in fails
    assert "2.22.0: eager, graph" in passes and "| a | 2.21.0 \\* | eager | identical | **DIVERGES** |" in issue
    assert "Remapping does it." in issue and "a log line" in issue and (out / "reproduce.py").read_text() in issue
    assert "No fault seen" not in issue + printed and max(map(len, printed.splitlines())) <= 80


@pytest.mark.parametrize("outcome", [rounded, amplified])
def test_round_off_is_called_no_fault_seen(tmp_path, report, out, outcome):
    printed = report(Run(tmp_path / "results").add("a", cell("2.21.0"), eager=right, graph=outcome).write())
    for text in (printed, (out / "issue.md").read_text()):
        assert "No fault seen: the difference is round-off" in text


@pytest.mark.parametrize("name, source", [("2.21.0", "binary"), ("2.21.0+wheel.0123abcd", "source (a locally built")])
def test_a_wheel_of_the_users_own_is_not_called_binary(tmp_path, report, out, name, source):
    report(Run(tmp_path / "results").add("a", cell(name), eager=right, graph=wrong).write())
    assert f"### Source\n\n{source}" in (out / "issue.md").read_text()


def test_the_issue_stays_small_and_says_what_it_left_out(tmp_path, report, out):
    run = many_cells(tmp_path / "results")
    run.source = SOURCE + "# é\n" * 20_000
    for number in range(20):
        failure = error(detail=f"{number} " + "<é" * 3000, message="é" * 4000, log="`" * 4000)
        run.add("wide", cell("2.22.0", name=f"{number}" + "&" * 900, threads=number + 1), eager=right, graph=failure)
    found = [Explanation(case="wide", cell="", mode="graph", against="mode", summary="é" * 9000)] * 9
    report(run.write(explanations=found), "wide")
    issue = (out / "issue.md").read_bytes()
    assert len(issue) < 60_000 and issue.count(b"Left out for length") >= 5 and b"DIVERGES" in issue


def test_the_zip_holds_one_case_and_opens_everywhere(tmp_path, report, command, out):
    results = faulty(tmp_path, size=3000, files={"src/layers.py": b"A = 1\n"}).write()
    printed = report(results)
    archive = out / "results.zip"
    assert all(words in printed for words in ("case.py", "src/layers.py", "the fixture's inputs", "reproduce.npz"))
    assert np.load(out / "reproduce.npz")["inputs_0"].shape == (3000,) and (out / "files/src/layers.py").exists()

    expected = {key: value for key, value in verdicts(command, results).items() if key[0] == "a"}
    assert verdicts(command, archive) == expected
    assert "fixed" in command("compare", archive, "--old", "tensorflow=2.21.0", "--new", "tensorflow=2.22.0")
    command("merge", archive, "--out", tmp_path / "merged")
    assert verdicts(command, tmp_path / "merged") == expected


def test_what_does_not_fit_is_left_out_and_named(tmp_path, report, command, out, monkeypatch):
    monkeypatch.setattr(archive_contents, "MOST_BYTES", 150_000)
    run = faulty(tmp_path, size=100_000)
    for number in range(1, 9):
        run.add("a", cell("2.22.0", threads=number), eager=lambda x, n=number: right(x * np.float32(1 + n * 1e-7)))
    printed = report(run.write())

    left_out = printed.split("Left out of results.zip")[1]
    assert all(words in left_out for words in ("8 threads", "the fixture's inputs", "the full outputs"))
    assert (out / "results.zip").stat().st_size < 170_000

    kept = verdicts(command, out / "results.zip")
    assert kept.items() < verdicts(command, run.folder).items() and ("diverges", True, 1) in kept.values()

    again = command("bug-report", out / "results.zip", "--case", "a", "--out", tmp_path / "again")
    assert "the fixture's bytes" in again


def test_nothing_names_a_person_or_a_machine(tmp_path, report, command, out, monkeypatch):
    monkeypatch.setenv("USER", "margit")
    monkeypatch.setenv("HOME", "/srv/people/margit")
    monkeypatch.setenv("UNRELATED", "hunter2")
    monkeypatch.setattr(socket, "gethostname", lambda: "kestrel.corp.example")
    settings = {"env": {"DATA": "/srv/people/margit/data", "HF_TOKEN": "hf_abcdef", "XLA_FLAGS": "--fast"}}
    remote = cell("2.21.0", name="finance-box", host="osprey", **settings)
    lost = cell("2.22.0", host="heron")
    source = f'# by margit, on kestrel\nDATA = "/home/jonas/x.npy"\n{SOURCE}'
    files = {"src/.env": b"PASSWORD=hunter2", "src/paths.bin": b"\xff/Users/ines/x"}
    failure = error(detail="no /Users/ines/net.h5 on osprey", log="hostname: plover\nkestrel.corp.example hf_abcdef")
    run = Run(tmp_path / "results", source=source, files=files).add("a", remote, eager=right, graph=wrong, xla=failure)
    run.add("a", lost, eager=Evidence(status="not-run", detail="ssh piet@10.1.2.3 failed"))
    results = run.add("a", cell("2.20.0", name="Kestrel-new"), eager=right).write(
        matrix="../../srv/people/margit/matrix.toml",
        accept=[Accept(case="a", mode="xla", reason="ask margit", axes={"host": "osprey"})],
        explanations=[Explanation(case="a", cell=remote.id, mode="graph", against="mode", summary="On finance-box.")],
    )

    printed = report(results)
    shared = everything_in(out).lower()

    private = "margit /srv/people kestrel corp.example osprey heron finance-box plover jonas /users/ piet 10.1.2.3"
    assert [word for word in (*private.split(), "hunter2", "hf_abcdef") if word.encode() in shared] == []
    assert b'os.environ["xla_flags"] = "--fast"' in shared and not (out / "files/src/.env").exists()
    assert "files/src/paths.bin" in printed.split("These hold a home path")[1]
    assert verdicts(command, out / "results.zip") == verdicts(command, results)


def test_text_from_the_results_is_never_code(tmp_path, report, out):
    attack = '"""\nimport evil\\\n#{{ 1 }}\''
    run = Run(tmp_path / "results").add(
        attack,
        cell("2.21.0", name=attack, env={attack: attack}),
        eager=lambda x: {attack: x},
        graph=lambda x: {attack: -x},
    )
    report(run.write(), attack)
    imports = [node for node in ast.walk(ast.parse((out / "reproduce.py").read_text())) if isinstance(node, ast.Import)]
    assert {node.names[0].name for node in imports} == {"os", "sys", "numpy", "tensorflow"}


def test_bad_input_gets_one_error_and_loses_nothing(tmp_path, report, command, out):
    results = faulty(tmp_path).add("lost", cell("2.21.0"), eager=NOT_RUN).write()
    assert "did you mean other" in report(results, "othr", status=2)
    assert "nothing to report" in report(results, "lost", status=2)
    assert "matches no cell" in report(results, "a", "--cell", "threads=7", status=2)
    assert "--mode xla" in report(results, "a", "--mode", "xla", status=2) and not out.exists()

    report(results)
    assert "No fault seen" in report(results, "a", "--cell", "tensorflow=2.22.0", "--mode", "eager")
    assert "results that it reads" in report(out / "results.zip", status=2)

    (out / "issue.md").write_text("my own words")
    before = {path: path.read_bytes() for path in out.iterdir()}
    assert "issue.md was edited" in report(results, status=2)
    assert "is a file" in command("bug-report", results, "--case", "a", "--out", out / "issue.md", status=2)
    assert {path: path.read_bytes() for path in out.iterdir()} == before


@pytest.fixture(scope="module")
def injected(known, tmp_path_factory, built):  # noqa: F811
    project = Project(tmp_path_factory.mktemp("injected"), built)
    shutil.copytree(FAULTS, project.folder, dirs_exist_ok=True)
    subprocess.run([bare_python(known, "2.15.1"), "save_models.py"], cwd=project.folder, check=True)
    project.run(status=1)
    return project


@pytest.mark.exhaustive
@pytest.mark.tensorflow
@pytest.mark.parametrize("case", [*sorted(path.stem for path in FAULTY_FILES), "hard_sigmoid"])
def test_the_script_runs_every_kind_of_case(injected, report, out, case):
    report(injected.folder / "results", case)
    assert reproduce(injected, out / "reproduce.py", "2.21.0", status=1)
    assert reproduce(injected, out / "reproduce.py", "2.15.1", status=0)


@pytest.mark.exhaustive
@pytest.mark.tensorflow
def test_the_script_restores_weights_of_keras_2_in_keras_3(known, injected, report, out):  # noqa: F811
    report(injected.folder / "results", "branching_model")
    assert "No difference beyond round-off" in reproduce(known, out / "reproduce.py", "2.22.0", status=0)


@pytest.mark.exhaustive
@pytest.mark.tensorflow
def test_the_script_runs_a_saved_model(injected, report, out):
    report(injected.folder / "results", "leaky_saved")
    assert "The difference shows" in reproduce(injected, out / "reproduce.py", "2.21.0", status=1)


@pytest.mark.exhaustive
@pytest.mark.tensorflow
def test_resnet50_fits_an_attachment_and_is_no_bug(project, report, command, out):
    project.matrix(cases='["resnet50"]', axes="onednn = true")
    project.run()
    assert "No fault seen" in report(project.folder / "results", "resnet50")
    assert (out / "results.zip").stat().st_size < 25_000_000
    assert verdicts(command, out / "results.zip") == verdicts(command, project.folder / "results")
    assert "No difference beyond round-off" in reproduce(project, out / "reproduce.py", "2.21.0", status=0)
