"""Requirements as people have them either work, or get a message that names the line and the way out."""

import pytest
from tfmatrix.environments import locks, own_pins, uv_settings
from tfmatrix.errors import NotRun, Problem
from tfmatrix.plan.matrix import load

HASH = " \\\n    --hash=sha256:00"
POETRY = f"""\
--extra-index-url http://127.0.0.1:1/simple

colorama==0.4.6 ; python_version >= "3.9" and python_version < "3.11" and sys_platform == "win32"{HASH}
tensorflow-macos==2.14.0 ; python_version < "3.11" and sys_platform == "darwin"{HASH}
tensorflow==2.15.1 ; python_version >= "3.9" and python_version < "3.11" and sys_platform == "linux"{HASH}
"""
PYLOCK = """\
lock-version = "1.0"
packages = [
  { name = "shop", directory = { path = ".", editable = true } },
  { name = "colorama", version = "0.4.6", marker = "sys_platform == 'win32'" },
  { name = "tensorflow-cpu", version = "2.21.0" },
]
"""


def environment_of(project, name, text, platform="linux/amd64"):
    project.write(name, text)
    path = project.matrix(f'{{ requirements = "{name}" }}', cases='["mlp-drift"]')
    return load(path, platform).baseline.environment


def test_an_included_file_is_found_beside_its_own_and_is_in_the_locks_name(stub):
    stub.write("requirements/shared/base.txt", "tensorflow-cpu==2.21.0\n-c limits.txt\n-r ../prod.txt\n")
    stub.write("requirements/shared/limits.txt", "numpy<2.3\n")
    before = environment_of(stub, "requirements/prod.txt", "-r shared/base.txt  # the rest\nkeras==3.15.1\n")
    assert before.version == "2.21.0"
    assert own_pins.lines(before) == ["tensorflow-cpu==2.21.0", "keras==3.15.1"]
    assert own_pins.constraints(before) == ["numpy<2.3"]

    stub.write("requirements/shared/limits.txt", "numpy<2.2\n")
    assert locks.lock_name(load(stub.folder / "matrix.toml").baseline.environment) != locks.lock_name(before)


@pytest.mark.parametrize(
    "platform, packages", [("linux/amd64", {"tensorflow": "2.15.1"}), ("macos/arm64", {"tensorflow-macos": "2.14.0"})]
)
def test_markers_choose_the_version_and_the_python(stub, platform, packages):
    environment = environment_of(stub, "poetry.txt", POETRY, platform)
    assert environment.python == "3.10"
    assert locks.obtain(environment, stub.build_context()).packages == packages


def test_a_build_for_other_platforms_is_blamed_on_its_line(stub):
    environment = environment_of(stub, "prod.txt", "six\ntensorflow-cpu==2.21.0\n", "linux/arm64")
    with pytest.raises(NotRun, match=r"tensorflow-cpu has no wheel for linux/arm64; in .*prod\.txt.*write tensorflow"):
        locks.obtain(environment, stub.build_context())


def test_a_pylock_gives_its_pins(stub):
    environment = environment_of(stub, "pylock.toml", PYLOCK)
    assert own_pins.lines(environment) == ["tensorflow-cpu==2.21.0"]
    assert "the package shop is a project of your own" in own_pins.notes(environment)[0]


@pytest.mark.parametrize(
    "line", ["-e .", "-e ./shop", "--editable=.", ".[dev]", "-e git+ssh://git@127.0.0.1/shop#egg=a"]
)
def test_the_users_own_project_is_left_out_with_a_word(stub, line):
    environment = environment_of(stub, "r.txt", f"tensorflow-cpu==2.21.0\n{line}\n")
    assert own_pins.lines(environment) == ["tensorflow-cpu==2.21.0"]
    assert "r.txt, line 2" in own_pins.notes(environment)[0]


@pytest.mark.parametrize(
    "line, words",
    [
        ("absl-py @ file:///feedstock/work", "absl-py comes from a local path .* `pip list --format=freeze`"),
        ("shop @ git+https://me:hunter2@127.0.0.1/shop", "shop comes from .* credentials"),
        ("./wheels/shop-1.0-py3-none-any.whl", "add its code to `files`"),
        ("numpy=1.26.4=py311_0", "write it as name==version"),
    ],
)
def test_a_line_that_no_lock_can_hold_is_named(stub, line, words):
    environment = environment_of(stub, "r.txt", f"# pins\ntensorflow-cpu==2.21.0{HASH}\n{line}\n")
    with pytest.raises(NotRun, match=f"r.txt, line 4.*{words}") as raised:
        locks.obtain(environment, stub.build_context())
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    "name, text, words",
    [
        ("uv.lock", "version = 1", "uv export"),
        ("poetry.lock", "", "poetry export"),
        ("environment.yml", "", "pip list --format=freeze"),
        ("r.txt", "tensorflow @ file:///feedstock/work", "pip list --format=freeze"),
        ("r.txt", "\n-r gone.txt", "r.txt, line 2 includes gone.txt, which does not exist"),
    ],
)
def test_a_file_that_gives_no_pins_gets_the_way_out(stub, name, text, words):
    with pytest.raises(Problem, match=words):
        environment_of(stub, name, text)


@pytest.mark.tensorflow
def test_a_package_of_an_index_that_the_file_names_gets_its_line_and_the_way_out(project):
    text = "--extra-index-url http://127.0.0.1:1/simple\ntensorflow-cpu==2.21.0\nkeras==3.99.1\n"
    with pytest.raises(NotRun, match="see r.txt, line 3.*the index in r.txt, line 1 is not used"):
        locks.obtain(environment_of(project, "r.txt", text), project.build_context())


def test_pips_extra_index_is_searched_as_pip_does(tmp_path):
    given = {"PIP_EXTRA_INDEX_URL": "http://127.0.0.1:1/extra", "XDG_CONFIG_HOME": str(tmp_path)}
    assert uv_settings.settings(given, tmp_path).variables["UV_INDEX_STRATEGY"] == "unsafe-best-match"
