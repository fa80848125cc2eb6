"""A cached result is the one that a fresh run would give."""

import os
import re
import signal
import time

import pytest
from support import RANDOM, wait_for
from tfmatrix.store.cache import Cache
from tfmatrix.store.results import open_results

EAGER = 'modes = ["eager"]'
INPUTS = "def inputs():\n    return {'x': np.float32([1.1, 2.2, 3.3])}\n"
REFERENCE = "def reference(x):\n    return x\n"


@pytest.fixture
def elsewhere(tmp_path):
    """A folder that the matrix does not list."""
    folder = tmp_path / "elsewhere"
    folder.mkdir()
    return folder


def arms_run(project):
    return int(re.search(r"Ran (\d+) arms", project.last.stderr)[1])


def fixture_of(project):
    with open_results(project.folder / "results") as results:
        return results.fixture(results.manifest.arms[0].fixture)


def test_a_fixture_from_a_step_that_raised_does_not_outlive_the_mistake(stub):
    step = "def step(x):\n    os.environ['NEEDED']\n    return np.sin(x * 8192)\n"
    stub.case("one", f"def inputs():\n    return {{'x': np.random.uniform(1, 2, 256).astype('f')}}\n{step}")
    stub.matrix(top=EAGER)
    stub.run(status=1)
    guessed = fixture_of(stub).nudge
    stub.run(status=1)
    assert arms_run(stub) == 0

    stub.matrix(top=EAGER, axes='env = { NEEDED = "1" }')
    stub.run()
    assert fixture_of(stub).nudge < guessed


@pytest.mark.parametrize(
    "reading",
    [
        "sys.path.insert(0, FOLDER)\nfrom gain import GAIN",
        "GAIN = float(open(FOLDER + '/gain.py').read()[7:])",
        "GAIN = float(np.loadtxt(FOLDER + '/gain.py', usecols=2))",
        "import pathlib\nGAIN = float(next(pathlib.Path(FOLDER).glob('*.py')).read_text()[7:])",
    ],
    ids=["import", "open", "numpy", "glob"],
)
def test_code_and_data_from_outside_files_are_tracked(stub, elsewhere, reading):
    # The path is put together at run time, so that no search of the source finds it.
    start = f"import sys\nFOLDER = os.sep.join({list(map(str, ['', *elsewhere.parts[1:]]))})\n{reading}\n"
    stub.case("one", f"{start}{INPUTS}{REFERENCE}def step(x):\n    return GAIN * x\n")
    stub.matrix(top=EAGER)
    (elsewhere / "gain.py").write_text("GAIN = 1.0")
    stub.run()
    stub.run()
    assert arms_run(stub) == 0

    (elsewhere / "gain.py").write_text("GAIN = 2.25")
    assert stub.run(status=1).one(against="reference")["verdict"] == "diverges"


@pytest.mark.parametrize(
    "asking",
    [
        "os.path.exists(FOLDER + '/ready')",
        "pathlib.Path(FOLDER, 'ready').is_file()",
        "subprocess.run(['/usr/bin/test', '-e', FOLDER + '/ready']).returncode == 0",
        "os.system(f'/usr/bin/test -e {FOLDER}/ready') == 0",
        "os.access('SPELT/ready', os.F_OK)",
        "os.access(os.environ['ROOT'] + '/ready', os.F_OK)",
    ],
)
def test_a_file_that_comes_later_is_noticed(stub, elsewhere, asking):
    start = f"import pathlib, subprocess\nFOLDER = os.sep.join({list(map(str, ['', *elsewhere.parts[1:]]))})\n"
    start += f"GAIN = 2 if {asking.replace('SPELT', str(elsewhere))} else 1\n"
    stub.case("one", f"{start}{INPUTS}{REFERENCE}def step(x):\n    return GAIN * x\n")
    stub.matrix(top=EAGER, axes=f'env = {{ ROOT = "{elsewhere}" }}' if "ROOT" in asking else "")
    stub.run()
    stub.run()
    assert arms_run(stub) == 0

    (elsewhere / "ready").touch()
    assert stub.run(status=1).one(against="reference")["verdict"] == "diverges"


@pytest.mark.parametrize("changed", ["nothing", "the file", "the variable"])
def test_a_run_of_one_case_keeps_only_those_rows_of_the_others_that_still_hold(stub, elsewhere, changed):
    gain = elsewhere / "gain"
    gain.write_text("1")
    stub.case("one", f"{INPUTS}def step(x):\n    return x\n")
    stub.case("two", f"{INPUTS}def step(x):\n    return x * float(open('{gain}').read()) * float(os.environ['GAIN'])\n")
    stub.matrix(top=f'{EAGER}\npass_env = ["GAIN"]')
    stub.env["GAIN"] = "1"
    stub.run()

    if changed == "the file":
        gain.write_text("2")
    if changed == "the variable":
        stub.env["GAIN"] = "2"
    stub.tfmatrix("run", "--case", "one")
    assert stub.rows().one("two")["verdict"] == ("identical" if changed == "nothing" else "not-run")


@pytest.mark.parametrize("form", ["junit", "csv"])
def test_a_part_of_a_matrix_says_so_to_programs_too(stub, form):
    stub.case("one", f"{INPUTS}def step(x):\n    return x\n")
    stub.case("two", f"{INPUTS}def step(x):\n    return x\n")
    stub.matrix(top=EAGER)
    stub.run("--case", "one")
    assert "partial: only 1 of 2 cases" in stub.tfmatrix("report", "--format", form).stdout


@pytest.mark.parametrize("quoting", ["str", "repr", "json.dumps", "os.fsencode"])
def test_a_passed_value_of_several_lines_stays_out_of_the_results(stub, quoting):
    stub.case("one", f"import json\ndef step():\n    raise ValueError({quoting}(os.environ['KEY']))\n")
    stub.matrix(top=f'{EAGER}\npass_env = ["KEY"]')
    stub.env["KEY"] = "made-up-first\nmade-up-sécond"
    stub.run(status=1)
    stored = b"".join(path.read_bytes() for path in (stub.folder / "results/evidence").iterdir())
    assert b"$KEY" in stored and b"made-up" not in stored


def test_a_named_file_is_tracked_though_python_never_opens_it(stub, elsewhere):
    gain = elsewhere / "gain"
    reading = f"import subprocess\nGAIN = float(subprocess.check_output(['/bin/cat', '{gain}']))\n"
    stub.case("one", f"{reading}{INPUTS}{REFERENCE}def step(x):\n    return GAIN * x\n")
    stub.matrix(top=EAGER)
    gain.write_text("1")
    stub.run()
    gain.write_text("2")
    stub.run(status=1)


def test_a_file_that_inputs_reads_is_frozen_again_when_it_changes(stub, elsewhere):
    batch = elsewhere / "batch.txt"
    stub.case("one", f"def inputs():\n    return {{'x': np.loadtxt('{batch}')}}\ndef step(x):\n    return x\n")
    stub.matrix(top=EAGER)
    starts = []
    for text in ("1.1 2.2", "1.1 2.2", "1.1 3.3"):
        batch.write_text(text)
        stub.run()
        starts.append(fixture_of(stub).start)
    assert starts[0] == starts[1] != starts[2]
    assert str(elsewhere) not in "".join(path.read_text() for path in stub.folder.glob("results/*/*.json"))


@pytest.mark.parametrize("reading", ["os.environ['SIZE']", "os.getenv('SIZE')", "dict(os.environ)['SIZE']"])
def test_a_variable_that_inputs_reads_is_tracked_and_no_other_is(stub, reading):
    stub.case("one", RANDOM.replace("urandom(9)", f"urandom(int({reading}))"))

    def frozen_under(variables):
        stub.matrix(top=EAGER, axes=f"env = {{ {variables} }}")
        stub.run()
        return fixture_of(stub).inputs["x"]

    first = frozen_under('SIZE = "8"')
    if "dict" not in reading:
        assert frozen_under('SIZE = "8", OTHER = "1"') == first
    assert frozen_under('SIZE = "9"').shape == [9]


def test_refreeze_makes_a_new_fixture_and_later_runs_keep_it(stub):
    stub.case("one", RANDOM)
    stub.matrix(top=EAGER)
    starts = []
    for flags in ([], ["--fresh"], ["--refreeze"], []):
        stub.run(*flags)
        starts.append(fixture_of(stub).start)
    assert starts[0] == starts[1] != starts[2] == starts[3]


def test_what_cannot_be_tracked_is_not_reused_and_the_row_says_why(stub):
    server = "import socket\nserver = socket.create_server(('127.0.0.1', 0))\n"
    stub.case("one", f"{server}socket.create_connection(server.getsockname())\ndef step():\n    return 1.5\n")
    stub.matrix(top=EAGER)
    stub.run()
    assert "uses the network" in " ".join(stub.run().one()["notes"])
    assert arms_run(stub) == 1


@pytest.mark.parametrize("error", ["FileNotFoundError(2, 'gone')", "MemoryError()", "ModuleNotFoundError('gone')"])
def test_an_error_of_the_machine_is_not_kept(stub, elsewhere, error):
    mended = elsewhere / "mended"
    stub.case("one", f"def step():\n    if not os.path.exists('{mended}'):\n        raise {error}\n    return 1.5\n")
    stub.matrix(top=EAGER)
    stub.run(status=1)
    mended.touch()
    stub.run().assert_agree()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_an_arm_that_was_signalled_from_outside_runs_again(stub, elsewhere, number):
    pid = elsewhere / "pid"
    waits = f"if not {stub.IS_EAGER} and not os.path.exists('{pid}'):\n"
    waits += f"        print(os.getpid(), file=open('{pid}', 'w'), flush=True)\n        time.sleep(100)"
    stub.case("one", f"import time\ndef step():\n    {waits}\n    return 1.5\n")
    stub.matrix()

    process = stub.start("run")
    os.kill(int(wait_for(lambda: pid.exists() and pid.read_text())), number)
    process.communicate()
    assert process.returncode == 1
    stub.run().assert_agree()


def test_no_arm_sees_what_another_wrote_to_a_large_file(stub):
    (stub.folder / "large.bin").write_bytes(bytes(9_000_000))
    stub.case("a_writes", "def step():\n    open('large.bin', 'r+b').write(b'1')\n    return 1.5\n")
    stub.case("b_reads", "def step():\n    assert open('large.bin', 'rb').read(1) == bytes(1)\n    return 1.5\n")
    stub.matrix(top=f'{EAGER}\nfiles = ["large.bin"]')
    stub.run("--jobs", "1").assert_agree()


def test_stray_bytecode_rebuilds_no_environment(tmp_path):
    builds = []

    def build(folder):
        builds.append(folder)
        (folder / "__pycache__").mkdir()
        (folder / "__pycache__/built.pyc").write_text("whole")

    cache = Cache(tmp_path)
    with cache.in_use():
        folder = cache.built("environments", "one", build)
        stray = folder / "__pycache__/stray.pyc"
        stray.write_text("a stray file")
        os.utime(stray, (time.time() + 5,) * 2)
        cache.built("environments", "one", build)
        assert len(builds) == 1

        (folder / "__pycache__/built.pyc").unlink()
        cache.built("environments", "one", build)
        assert len(builds) == 2 and not stray.exists()


def test_a_case_can_start_a_multiprocessing_manager(stub):
    step = "def step():\n    with multiprocessing.Manager() as manager:\n        return manager.list([1.5])[0]\n"
    stub.case("one", f"import multiprocessing\n{step}")
    stub.matrix(top=EAGER)
    stub.run().assert_agree()


def test_an_error_keeps_the_rows_of_an_array(stub):
    stub.case("one", "def step():\n    raise ValueError(f'not {np.eye(2, dtype=int).tolist()} [[{{{{node a}}}}]]')\n")
    stub.matrix(top=EAGER)
    assert "ValueError: not [[1, 0], [0, 1]];" in stub.run(status=1).one()["detail"]
