"""`tfmatrix check`, as a user types it. The stub backend stands in for TensorFlow, but in the last tests."""

import ast
import json
import re
import shutil
import textwrap
import venv

import nbformat
import pytest
import tfmatrix
from stub_backend import STUB
from support import OLD, ROOT, contents, without_overlay
from tfmatrix.backends.table import BACKENDS
from tfmatrix.checking import legacy_keras

SIDES = ("--old", "2.15.1", "--new", "2.22.0")
# What the scripts below know about their cell.
CELL = """
import os, sys
VERSION = os.environ["STUB_TENSORFLOW"]
IS_NEW = VERSION != "2.15.1"
IS_LEGACY = os.environ.get("TF_USE_LEGACY_KERAS") == "1"
"""
NO_INDEX = {"UV_OFFLINE": "1", "UV_NO_CACHE": "1"}


def virtual_environment(folder, distributions=()):
    """Make one whose distributions, each a name, a version and a module, have only their metadata."""
    venv.create(folder, symlinks=True)
    (site,) = folder.glob("lib/*/site-packages")
    for name, version, module in distributions:
        info = site / f"{name.replace('-', '_')}-{version}.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
        (info / "RECORD").write_text(f"{module}/__init__.py,,\n")
    return site


@pytest.fixture
def user(stub, tmp_path):
    """A project whose user has no TensorFlow."""
    virtual_environment(tmp_path / "plain")
    stub.env["VIRTUAL_ENV"] = str(tmp_path / "plain")
    stub.env.pop("TF_USE_LEGACY_KERAS", None)
    return stub


def script(project, body="", name="train.py"):
    return project.write(name, CELL + textwrap.dedent(body))


def check(project, *words, status=0, env=None):
    project.last = project.tfmatrix("check", "--format", "json", *words, status=status, env=env)
    return json.loads(project.last.stdout)


def refusal(project, *words, **options):
    return " ".join(project.tfmatrix("check", *words, status=2, **options).stderr.split())


def cells(project, results="results"):
    manifest = json.loads((project.folder / results / "manifest.json").read_text())
    return {cell["name"]: cell for cell in manifest["cells"]}


# ---- The answer


@pytest.mark.parametrize(
    ("body", "answer", "status"),
    [
        ("", "safe", 0),
        ("VALUE = 1.6 if IS_NEW else 1.5", "not-safe", 1),
        ("assert not IS_NEW", "not-safe", 1),
        ("assert False", "cannot-tell", 1),
    ],
)
def test_the_answer_and_the_exit_code(user, body, answer, status):
    script(user, body)
    assert check(user, *SIDES, "train.py", status=status)["answer"] == answer


def test_the_json_has_the_keys_of_compare(user):
    script(user)
    checked = check(user, *SIDES, "train.py")
    sides = ["--old", "tensorflow=2.15.1", "--new", "tensorflow=2.22.0"]
    compared = json.loads(user.tfmatrix("compare", "results", *sides, "--format", "json").stdout)

    assert compared.keys() <= checked.keys()
    assert compared["rows"] == checked["rows"]
    assert compared.keys() <= check(user, "--new", "2.22.0", "train.py").keys()


def test_the_answer_comes_first_and_the_entry_that_it_prints_covers_the_difference(user):
    script(user, "VALUE = 1.6 if IS_NEW else 1.5")
    text = user.tfmatrix("check", *SIDES, "train.py", status=1).stdout
    assert text.startswith("Going from 2.15.1 to 2.22.0 is not safe")
    assert max(map(len, text.splitlines())) <= 80

    entry = text[text.index("[[accept]]") : text.index("Next:")]
    user.tfmatrix("init")
    with (user.folder / "matrix.toml").open("a") as file:
        file.write(f"\n{entry}")
    assert not check(user, *SIDES, "train.py")["fails"]


def test_in_markdown_too_the_answer_comes_first(user):
    script(user, name="my_*script*.py")
    text = user.tfmatrix("check", "--format", "markdown", *SIDES, "my_*script*.py").stdout
    assert "looks safe" in text.partition("\n\n")[0]
    assert "*script*" not in text


def test_what_works_in_no_mode_gets_no_entry(user):
    user.case("broken", "def step():\n    assert os.environ['STUB_TENSORFLOW'] == '2.15.1'\n    return 1.5\n")
    assert check(user, *SIDES, "cases/broken.py", status=1)["accept"] == ""


@pytest.mark.parametrize(("value", "answer", "status"), [("1.5", "cannot-tell", 0), ("1.5 + IS_EAGER", "not-safe", 1)])
def test_with_no_old_side_the_modes_are_compared(user, value, answer, status):
    user.case("alone", f"def step():\n    return {value.replace('IS_EAGER', user.IS_EAGER)}\n")
    checked = check(user, "--new", "2.22.0", "cases/alone.py", status=status)
    assert checked["answer"] == answer
    assert "--old" in checked["advice"][0]


# ---- Flags


def test_what_follows_the_file_goes_to_the_script(user):
    words = ["--batch", "8", "--out", "a b", "--", "-h", "", "--new"]
    script(user, f"assert sys.argv[1:] == {words}, sys.argv")
    assert check(user, *SIDES, "train.py", *words)["answer"] == "safe"


def test_a_flag_of_ours_after_the_file_is_pointed_out(user):
    script(user)
    notes = check(user, *SIDES, "train.py", "--mode", "xla")["notes"]
    assert any("--mode went to train.py" in note for note in notes)


def test_further_modes_sides_and_another_folder(user):
    user.case("plain", "def step():\n    return 1.5\n")
    more = ["--new", "onednn=false", "--mode", "graph-no-grappler", "--out", "elsewhere"]
    checked = check(user, *SIDES, *more, "cases/plain.py")

    assert {row["mode"] for row in checked["rows"]} == {"eager", "graph", "graph-no-grappler"}
    assert list(cells(user, "elsewhere")) == ["2.15.1", "2.22.0", "2.15.1 with onednn=false"]
    assert not (user.folder / "results").exists()


def test_a_folder_of_the_users_called_results_is_left_alone(user):
    script(user)
    user.write("results/scores.csv", "mine")
    assert check(user, *SIDES, "train.py")["results"] == "tfmatrix-results"
    assert list(contents(user.folder / "results")) == ["scores.csv"]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["trian.py"], "train.py"),
        (["test_model.py"], "tox or nox"),
        (["broken.py"], "broken.py is not valid Python"),
        (["--old", "prod.txt", "train.py"], "--old prod.txt is no version and no file"),
        (["--old", ".", "train.py"], "no virtual environment"),
        (["--old", "../plain", "train.py"], "has no TensorFlow"),
        (["--old", "2.15.1", "--new", "onedn=false", "train.py"], "onednn"),
        (["--old", "2.15.1", "--new", "host=graviton", "train.py"], "host=ssh://USER@MACHINE"),
        (["--mode", "grpah", "train.py"], "graph"),
        (["--with", "a b c", "train.py"], "--with"),
        (["--env", "NOT_SET_ANYWHERE", "train.py"], "export NOT_SET_ANYWHERE="),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(user, words, said):
    script(user)
    user.write("test_model.py", "def test_it():\n    assert True\n")
    user.write("broken.py", "def (")
    before = contents(user.folder)
    assert said in refusal(user, *words)
    assert contents(user.folder) == before


def test_where_writes_cannot_be_contained_it_needs_the_flag(user):
    script(user)
    assert "--unprotected" in refusal(user, *SIDES, "train.py", prefix=without_overlay())
    user.tfmatrix("check", "--unprotected", *SIDES, "train.py", prefix=without_overlay())


def test_a_notebook_is_checked_as_its_code_cells(user):
    sources = ["%pip install nothing\n!echo hello", CELL, "VALUE = 1.6 if IS_NEW else 1.5"]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
    nbformat.write(notebook, user.folder / "My study.ipynb")

    checked = check(user, *SIDES, "My study.ipynb", status=1)
    assert checked["answer"] == "not-safe"


# ---- The old side, and the packages of both


def test_the_old_side_is_the_active_environment_before_the_projects_pins(user):
    script(user)
    virtual_environment(user.folder / ".venv", [("tensorflow", "2.15.1", "tensorflow")])
    user.write("requirements.txt", "tensorflow==2.21.0\nkeras==3.15.1\n")

    check(user, "--new", "2.22.0", "train.py", env={"VIRTUAL_ENV": str(user.folder / ".venv")})
    assert "from TensorFlow 2.15.1 (.venv) to 2.22.0" in user.last.stderr

    check(user, "--new", "2.22.0", "train.py")
    assert "from TensorFlow 2.21.0 (requirements.txt) to 2.22.0" in user.last.stderr
    assert cells(user)["2.21.0"]["packages"]["keras"] == "3.15.1"

    check(user, "--old", ".venv", "--new", "requirements.txt", "train.py")
    assert list(cells(user)) == ["2.15.1", "2.21.0"]


UV_LOCK = """
version = 1
[[package]]
name = "shop"
version = "0.1.0"
source = { editable = "." }
[[package]]
name = "tensorflow"
version = "2.15.1"
source = { registry = "https://index.example/simple" }
"""


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("requirements.txt", "# ours\r\n-e .\r\nTensorFlow[and-cuda] == 2.15.1  # pinned\r\n".encode("utf-16")),
        ("requirements/prod.txt", b"tensorflow-cpu==2.15.1 \\\n    --hash=sha256:00\n"),
        ("uv.lock", UV_LOCK.encode()),
        ("Pipfile.lock", b'{"default": {"tensorflow": {"version": "==2.15.1"}}}'),
        ("pyproject.toml", b'[project]\ndependencies = ["tensorflow==2.15.1"]\n'),
    ],
)
def test_the_projects_pins_are_found_from_a_subfolder(user, name, content):
    script(user, name="src/train.py")
    user.write(name, "").write_bytes(content)
    check(user, "--new", "2.22.0", "src/train.py")
    assert f"from TensorFlow 2.15.1 ({name})" in user.last.stderr


def test_with_no_index_the_new_side_is_the_newest_at_hand(user):
    script(user)
    checked = check(user, "--old", "2.15.1", "train.py", env=NO_INDEX)
    assert any("2.22.0 is the newest release at hand" in note for note in checked["notes"])


@pytest.mark.tensorflow  # for the index
def test_imports_come_at_the_old_environments_versions_and_with_adds_more(user):
    used = [
        ("tensorflow", "2.15.1", "tensorflow"),
        ("numpy", "1.26.2", "numpy"),
        ("python-slugify", "8.0.1", "slugify"),
    ]
    virtual_environment(user.folder / ".venv", [*used, ("flask", "3.0.0", "flask")])
    user.write("helpers.py", "def name():\n    import slugify\n")
    script(user, "import helpers")

    check(user, "--old", ".venv", "--new", "2.22.0", "--with", "toml==0.10.1", "train.py")

    old, new = (cell["packages"] for cell in cells(user).values())
    assert old["numpy"] == "1.26.2"
    for packages in (old, new):
        assert (packages["python-slugify"], packages["toml"]) == ("8.0.1", "0.10.1")
        assert "flask" not in packages

    user.tfmatrix("init")
    elsewhere = user.sibling()
    shutil.copytree(user.folder, elsewhere.folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".venv"))
    elsewhere.run(env=NO_INDEX)
    assert [cell["packages"] for cell in cells(elsewhere).values()] == [old, new]


def test_the_users_own_package_is_sent_from_where_it_was_installed(user, tmp_path):
    site = virtual_environment(tmp_path / "work", [("tensorflow", "2.15.1", "tensorflow")])
    user.write(tmp_path / "library/shop/__init__.py", "from .sizes import WIDTH")
    user.write(tmp_path / "library/shop/sizes.py", "WIDTH = 3")
    (site / "shop.pth").write_text(str(tmp_path / "library"))
    script(user, "from shop import WIDTH")

    checked = check(user, "--new", "2.22.0", "train.py", env={"VIRTUAL_ENV": str(tmp_path / "work")})
    assert checked["answer"] == "safe"


def test_a_missing_import_is_named_with_the_flag(user):
    script(user, "import sklearn.metrics\nimport cv2")
    checked = check(user, *SIDES, "train.py", status=1)

    assert (checked["answer"], checked["missing"], checked["accept"]) == ("cannot-tell", ["sklearn"], "")
    assert "--with scikit-learn" in checked["advice"][0]
    assert "--with opencv-python-headless" in checked["advice"][0]


# ---- Legacy Keras

USES_KERAS = "def model(tf):\n    return tf.keras\n"


@pytest.mark.tensorflow  # for the index
@pytest.mark.parametrize(
    ("body", "outcome"),
    [("assert IS_LEGACY or not IS_NEW", "works"), ("assert not IS_NEW", "fails"), ("", None)],
)
def test_legacy_keras_is_tried_where_keras_3_breaks(user, body, outcome):
    script(user, USES_KERAS + body)
    checked = check(user, "--old", "2.15.1", "--new", "2.21.0", "train.py", status=1 if outcome else 0)
    assert checked["legacy_keras"] == outcome


@pytest.mark.tensorflow  # for the index
@pytest.mark.parametrize(
    ("body", "shell"),
    [
        ("", {"TF_USE_LEGACY_KERAS": "1"}),
        ("os.environ['TF_USE_LEGACY_KERAS'] = '1'", {}),
        ("import settings", {}),
    ],
)
def test_who_has_chosen_legacy_keras_gets_it_from_the_start(user, body, shell):
    user.write("settings.py", "import os\nos.environ.setdefault('TF_USE_LEGACY_KERAS', 'true')\n")
    script(user, body)
    assert check(user, "--old", "2.15.1", "--new", "2.21.0", "train.py", env=shell)["answer"] == "safe"
    assert list(cells(user)) == ["2.15.1", "2.21.0 with legacy Keras"]


# The worker turns a script away like this where it finds the wrong Keras.
UNSUPPORTED = "from tfmatrix_worker.server.failure import Unsupported\n"


@pytest.mark.tensorflow  # for the index
@pytest.mark.parametrize("old", [["--old", "2.15.1"], []])
def test_a_script_that_chooses_legacy_keras_as_it_runs_gets_it_then(user, old):
    script(user, UNSUPPORTED + "if IS_NEW and not IS_LEGACY:\n    raise Unsupported('TF_USE_LEGACY_KERAS')")
    check(user, *old, "--new", "2.21.0", "train.py")
    assert list(cells(user))[-1] == "2.21.0 with legacy Keras"


@pytest.mark.tensorflow  # for the index
@pytest.mark.parametrize("old", [["--old", "2.15.1"], []])
def test_legacy_keras_is_no_way_out_for_a_script_that_it_cannot_run(user, old):
    body = "if IS_LEGACY:\n    raise Unsupported('change the import')\nassert not IS_NEW"
    script(user, UNSUPPORTED + USES_KERAS + body)
    checked = check(user, *old, "--new", "2.21.0", "train.py", status=1)

    assert checked["legacy_keras"] == "fails"
    assert "no way out yet: change the import" in checked["advice"][0]


@pytest.mark.parametrize(
    ("code", "is_chosen"),
    [
        ("import tf_keras as keras", True),
        ("from tf_keras.layers import Dense", True),
        ("os.environ.update(TF_USE_LEGACY_KERAS='1')", True),
        ("os.environ.update({'TF_USE_LEGACY_KERAS': 'True'})", True),
        ("os.environ['TF_USE_LEGACY_KERAS'] = '0'", False),
        ("print(os.environ.get('TF_USE_LEGACY_KERAS', '1'))", False),
        ("if args.legacy:\n    os.environ['TF_USE_LEGACY_KERAS'] = '1'", False),
        ("try:\n    import tf_keras\nexcept ImportError:\n    pass", False),
    ],
)
def test_only_a_choice_that_always_runs_counts_beforehand(code, is_chosen):
    assert legacy_keras.is_chosen_in(ast.parse(code)) is is_chosen


# ---- What comes next


def test_the_next_commands_need_no_file_and_keep_the_variables(user):
    user.write("src/train.py", CELL + "os.environ['TOKEN']\nVALUE = 1.6 if IS_NEW else 1.5\n")
    user.env["TOKEN"] = "hunter2-hunter2"
    before = contents(user.folder)
    check(user, *SIDES, "--env", "TOKEN", "src/train.py", "--batch", "8", status=1)
    assert contents(user.folder, but=["results"]) == before

    assert "KeyError" not in user.tfmatrix("explain").stdout
    user.tfmatrix("bug-report", "--out", "../report")
    assert b"hunter2" not in b"".join(path.read_bytes() for path in user.folder.parent.glob("report/*.*"))

    user.tfmatrix("init")
    written = (user.folder / "matrix.toml").read_text()
    assert 'cases = [{ capture = "src/train.py", args = ["--batch", "8"] }]' in written
    assert 'pass_env = ["TOKEN"]' in written
    assert "closer = true" in written
    assert "hunter2" not in written
    assert user.run(status=1).one(mode="graph", against="baseline")["verdict"] == "diverges"


@pytest.mark.tensorflow  # for the index
def test_bisect_goes_on_between_the_two_sides_with_the_scripts_keras_and_modes(user):
    body = """
        import tf_keras
        assert IS_LEGACY
        def VALUE():
            if os.environ["STUB_RUNNER"] != "eager":
                raise Unsupported("it was never meant to be traced")
            return 1.6 if VERSION >= "2.21" else 1.5
    """
    script(user, UNSUPPORTED + textwrap.dedent(body))
    user.write("tf_keras.py", "")
    check(user, "--old", "2.20.0", "--new", "2.22.0", "train.py", status=1)

    found = json.loads(user.tfmatrix("bisect", "--format", "json").stdout)
    assert (found["last_old"], found["first_new"]) == ("2.20.0", "2.21.0")
    assert {row["mode"] for row in user.rows() if row["verdict"] == "unsupported"} == {"graph"}


def test_results_from_somebody_else_run_nothing(user):
    script(user, "VALUE = 1.6 if IS_NEW else 1.5")
    check(user, *SIDES, "train.py", status=1)
    reader = user.sibling()
    shutil.copytree(user.folder / "results", reader.folder / "results")
    assert "matrix" in reader.tfmatrix("explain", status=2).stderr


@pytest.mark.parametrize("name", ["train.py", "study.ipynb"])
def test_init_writes_capture_for_a_script_or_a_notebook(user, name):
    script(user)
    nbformat.write(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell("1")]), user.folder / "study.ipynb")
    user.tfmatrix("init", name)
    assert f'cases = [{{ capture = "{name}" }}]' in (user.folder / "matrix.toml").read_text()
    user.tfmatrix("plan")


def test_from_python(user, monkeypatch):
    script(user, "assert sys.argv[1:] == ['--batch', '8']")
    monkeypatch.chdir(user.folder)
    monkeypatch.setitem(BACKENDS, STUB.name, STUB)
    for name, value in user.env.items():
        monkeypatch.setenv(name, value)

    checked = tfmatrix.check("train.py", args=["--batch", "8"], old="2.15.1", new="2.22.0")
    assert (checked.answer, checked.fails, checked.rows[0].case) == ("safe", False, "train")
    with pytest.raises(tfmatrix.Error, match="does not exist"):
        tfmatrix.check("trian.py")


# ---- On TensorFlow


def for_any_release(text):
    """Leaves out what depends on which release is the newest: its number, and where the lines break."""
    return re.sub(r"(?!2\.15\.1)\d\.\d+\.\d+", "NEWEST", " ".join(text.split()))


@pytest.mark.tensorflow
@pytest.mark.parametrize("checks", [1, pytest.param(3, marks=pytest.mark.exhaustive)])
def test_the_worked_upgrade_goes_as_written_from_the_projects_own_environment(project, tmp_path, checks):
    builder = project.sibling()
    builder.matrix(OLD, cases='["resnet50"]')
    builder.tfmatrix("build")
    site = virtual_environment(tmp_path / "venv")
    (site / "tensorflow.pth").write_text(builder.environment_variables()["PYTHONPATH"])
    shell = {"VIRTUAL_ENV": str(tmp_path / "venv"), "PATH": f"{tmp_path}/venv/bin:{project.env['PATH']}"}

    shutil.copytree(ROOT / "tests/scripts/churn", project.folder, dirs_exist_ok=True)
    project.write("out/metrics.json", "those of the last real run")

    blocks = re.findall(r"(?ms)^```(\w+)\n(.*?)^```", (ROOT / "docs/worked-upgrade.md").read_text())
    answers = []
    for language, block in blocks:
        if language == "diff" and len(answers) == checks:
            break
        if language == "diff":
            old, new = (line[1:] for line in block.splitlines())
            project.write("train.py", (project.folder / "train.py").read_text().replace(old, new))
        elif language == "sh":
            command, _, status = block.partition("# exit ")
            before = contents(project.folder, but=["results"])
            answers.append(project.tfmatrix(*command.split()[1:], status=int(status or 0), env=shell).stdout)
            assert contents(project.folder, but=["results"]) == before
        else:
            assert for_any_release(block) in for_any_release(answers[-1])

    assert len(answers) == checks
    in_readme = re.search(r"(?ms)^```text\n(.*?)^```", (ROOT / "README.md").read_text())[1]
    for part in in_readme.split("…"):
        assert for_any_release(part) in for_any_release(answers[0])


@pytest.mark.parametrize("sides", [["--old", "2.15.1", "--new", "2.22.0"], ["--new", "2.22.0"]])
def test_a_mode_that_was_asked_for_and_cannot_run_does_not_pass(user, sides):
    script(user)
    done = user.tfmatrix("check", *sides, "--mode", "session", "--format", "json", "train.py", status=1)
    assert json.loads(done.stdout)["answer"] == "cannot-tell"
