import json

import pytest
from support import ROOT
from tfmatrix.cli.main import run
from tfmatrix.errors import Problem
from tfmatrix.plan import support
from tfmatrix.plan.matrix import environments, load

HEAD = 'cases = ["resnet50"]\n'
GRID = '[matrix]\ntensorflow = "2.21.0"\n'


def planned(tmp_path, text, encoding="utf-8"):
    (tmp_path / "matrix.toml").write_bytes(text.encode(encoding))
    return load(tmp_path / "matrix.toml", "linux/amd64")


def test_the_default_matrix():
    matrix = load(ROOT / "matrix.toml", "linux/amd64")
    assert (len(matrix.cells), len(environments(matrix.cells))) == (8, 3)
    assert (matrix.baseline.environment.keras, matrix.baseline.settings["onednn"]) == ("3.15.1", True)
    assert {cell.environment for cell in matrix.named} == {matrix.baseline.environment}


def test_exclude_and_what_a_cell_inherits(tmp_path):
    matrix = planned(
        tmp_path,
        HEAD
        + """
        [matrix]
        tensorflow = [{ version = "2.21.0", keras = "3.15.1", python = "3.12" }, "2.15.1"]
        onednn = [true, false]
        exclude = [{ tensorflow = "2.15.1", onednn = false }]
        [[cell]]
        tensorflow = "2.8.4"
        [[cell]]
        name = "mac"
        host = "mini"
        onednn = "default"
        [hosts.mini]
        ssh = "mini"
        platform = "macos/arm64"
        """,
    )
    old, mac = (cell.axes for cell in matrix.named)
    assert len(matrix.cells) == 5
    assert (old["keras"], old["python"], old["onednn"]) == ("default", "3.9", True)
    assert (mac["keras"], mac["python"], mac["platform"]) == ("3.15.1", "3.12", "macos/arm64")
    assert [matrix.labels()[cell] for cell in matrix.pick_cells(["name=mac"])] == ["mac"]
    assert len(matrix.pick_cells(["onednn=on", "tensorflow=2.21", "tensorflow=2.15.1"])) == 2


@pytest.mark.parametrize(
    ("axes", "words"),
    [
        ('tensorflow = ["2.21.0", "2.4.4"]\ndeterminism = true', "2.8"),
        ('tensorflow = ["2.21.0", "2.4.4"]\nonednn = true', "2.5"),
        ('tensorflow = ["2.21.0", "2.4.4"]\nonednn = true\ndeterminism = true', "2.8"),
        ('tensorflow = ["2.21.0", "2.8.4"]\nplatform = "linux/arm64"', "no wheel"),
        ('tensorflow = ["2.15.1", "2.21.0"]\nplatform = "macos/amd64"', "no wheel"),
        ('tensorflow = ["2.21.0", "2.15.1"]\npython = "3.12"', "Python 3.9 to 3.11"),
        ('tensorflow = ["2.21.0", "2.15.1"]\nkeras = "3.15.1"', "Keras of its own"),
    ],
)
def test_a_cell_that_cannot_exist_says_why(tmp_path, axes, words):
    assert words in support.why_no_cell(planned(tmp_path, f"{HEAD}[matrix]\n{axes}").cells[1])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (HEAD + "[matrix]\ntensorflow = 2.20", "quotes"),
        (HEAD + "[matrix]\ntensorflow = [2.15.1]", "quotes"),
        (HEAD + GRID + "python = 3.10", "matrix.python: put the version in quotes"),
        (HEAD + GRID + "onedn = true", "did you mean onednn"),
        (HEAD + GRID + 'onednn = "maybe"', "matrix.onednn"),
        (HEAD + GRID + "threads = 0", "matrix.threads"),
        (HEAD + GRID + 'isa = "AVX3"', "did you mean AVX"),
        (HEAD + GRID + 'host = "nowhere"', "[hosts.nowhere]"),
        (HEAD + GRID + "timeout = 5", "top of the file"),
        (HEAD + GRID + 'exclude = [{ tensorflow = "2.15.1" }]', "matrix.exclude[1] matches no cell"),
        (HEAD + GRID + 'packages = ["x @ https://me:secret@example.org/x.whl"]', "no credentials"),
        (HEAD + GRID + f"threads = {list(range(1, 41))}\ninter_threads = {list(range(1, 41))}", "limit of 1000"),
        (HEAD + GRID + '[[cell]]\ntensorflow = "2.4.4"\ndeterminism = true', "cell[1] cannot exist"),
        (HEAD + GRID + '[[accept]]\ncase = "resnet50"', "accept[1].reason is missing"),
        (HEAD + 'modes = ["eagre"]\n' + GRID, "did you mean eager"),
        (HEAD + "memory = 4\n" + GRID, '"4GB"'),
        (HEAD + "baseline = { onednn = false }\n" + GRID, "baseline matches no cell"),
        (HEAD + '[matrix]\ntensorflow = "2.4.4"\ndeterminism = true', "baseline cannot exist"),
        (HEAD + "[matrix]\nonednn = true", "matrix.tensorflow is missing"),
        ('cases = ["resnet5"]\n' + GRID, "did you mean resnet50"),
        ('cases = ["cases/*.py"]\n' + GRID, "cases/*.py matches no file"),
        ("cases = []\n" + GRID, "cases is empty"),
    ],
)
def test_a_mistake_gives_one_message(tmp_path, capsys, text, words):
    (tmp_path / "matrix.toml").write_text(text)
    assert run(["plan", str(tmp_path / "matrix.toml")]) == 2
    out, errors = capsys.readouterr()
    assert words in errors and errors.count("\n") == 1 and not out and "secret" not in errors


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_files_as_people_save_them(tmp_path, encoding):
    (tmp_path / "mes données").mkdir()
    (tmp_path / "mes données/café [1].py").touch()
    clean = 'cases = ["mes données/*.py"]\n' + GRID + "onednn = [true, false]\n"
    typed = clean.replace("[true, false]", '["on", "OFF"]').replace("\n", "\r\n")
    expected, found = planned(tmp_path, clean), planned(tmp_path, typed, encoding)
    assert (found.cells, found.cases) == (expected.cells, expected.cases) and found.cases[0].name == "café [1]"


def test_two_cases_may_not_share_a_name(tmp_path):
    for folder in ("a", "b"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "case.py").touch()
    with pytest.raises(Problem, match="both named case"):
        planned(tmp_path, 'cases = ["*/case.py"]\n' + GRID)


def test_a_wheel_is_known_by_its_content(tmp_path):
    wheel = tmp_path / "tensorflow-2.21.0-cp312-cp312-linux_x86_64.whl"
    text = f'{HEAD}[matrix]\ntensorflow = {{ wheel = "{wheel.name}" }}'
    wheel.write_text("stock")
    stock = planned(tmp_path, text).baseline
    wheel.write_text("patched")
    assert planned(tmp_path, text).baseline.id != stock.id and stock.environment.python == "3.12"


@pytest.mark.parametrize(
    ("name", "version", "python"),
    [
        ("tf_nightly-2.22.0.dev20260101-1-cp310-cp310-linux_x86_64.whl", "2.22.0.dev20260101", "3.10"),
        ("tensorflow-2.21.0+My_build-cp312-cp312-linux_x86_64.whl", "2.21.0+My_build", "3.12"),
        ("tensorflow-2.21.0-py3-none-any.whl", "2.21.0", "3.11"),
        ("tensorflow-2.21.0-cp312.cp313-abi3-any.whl", "2.21.0", "3.11"),
    ],
)
def test_a_wheels_name_gives_its_version_and_python(tmp_path, name, version, python):
    (tmp_path / name).touch()
    environment = planned(tmp_path, f'{HEAD}[matrix]\ntensorflow = {{ wheel = "{name}" }}').baseline.environment
    assert (environment.version, environment.python) == (version, python)


@pytest.mark.parametrize(
    "name", ["tensorflow.whl", "tensorflow-2.21.0-cp312-cp312-any.zip", "tf-mine-py3-none-any.whl"]
)
def test_a_renamed_wheel_is_refused(tmp_path, name):
    (tmp_path / name).touch()
    with pytest.raises(Problem, match="not named like a wheel"):
        planned(tmp_path, f'{HEAD}[matrix]\ntensorflow = {{ wheel = "{name}" }}')


def test_plan_builds_and_writes_nothing(stub):
    stub.tfmatrix("init")
    assert "24 arms" in stub.tfmatrix("plan").stdout
    assert [path.name for path in stub.folder.iterdir()] == ["matrix.toml"]
    assert "exists already" in stub.tfmatrix("init", status=2).stderr


def test_the_published_schema_is_current(stub):
    schema = json.loads(stub.tfmatrix("schema").stdout)
    assert schema == json.loads((ROOT / "docs/matrix.schema.json").read_text())
    reference = (ROOT / "docs/matrix.md").read_text() + (ROOT / "docs/clusters.md").read_text()
    keys = {key for table in (schema, *schema["$defs"].values()) for key in table["properties"]}
    assert [key for key in keys if key not in reference] == []
