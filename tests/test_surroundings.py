"""What a captured script finds around it: its folder, large data, shell variables and downloads."""

import hashlib
import json

import pytest
import servers
from support import in_private_mounts
from tfmatrix.plan.folder_walk import MOST_LISTED_FILES
from tfmatrix.plan.matrix import load
from tfmatrix.plan.surroundings import MOST_COPIED_BYTES

SCRIPT = '[{ capture = "train.py" }]'
# Has the name and the variables of Keras's function, which is all that the worker goes by.
GET_FILE = """
import os, urllib.request
def get_file(fname, origin, file_hash=None, extract=False, cache_subdir="datasets", force_download=False):
    download_target = os.path.join(os.environ["KERAS_HOME"], fname + ("_archive" if extract else ""))
    return urllib.request.urlretrieve(origin, download_target)[0]
"""


def large_file(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.write(b"large")
        file.truncate(MOST_COPIED_BYTES + 1)


def stored(project):
    return b"".join(path.read_bytes() for path in (project.folder / "results").rglob("*") if path.is_file())


def passes(project, *words, **options):
    rows = project.run(*words, **options)
    assert rows.one(mode="graph", against="mode")["verdict"] == "identical"
    return rows


@pytest.fixture
def web(tmp_path):
    with servers.web(tmp_path / "web") as server:
        (tmp_path / "web/table.csv").write_text("from the server")
        yield server


def test_the_folder_goes_unlisted_less_hidden_files_environments_and_results(stub):
    stub.write("helpers/shapes.py", "SIZE = 3\n")
    stub.write("data/part 1.csv", "unnamed-content")
    stub.write(".env", "TOKEN=1")
    stub.write("credentials.json", "{}")
    stub.write("my-env/pyvenv.cfg", "")
    stub.write("earlier/.tfmatrix-results", "")
    (stub.folder / "logs").mkdir()
    stub.write(
        "train.py",
        """
        import glob, os
        from helpers.shapes import SIZE
        assert sorted(os.listdir()) == ["data", "helpers", "logs", "train.py"], os.listdir()
        assert [len(open(name).read()) for name in glob.glob("data/*")] == [15]
        """,
    )
    stub.matrix(cases=SCRIPT)

    passes(stub)
    assert b"SIZE = 3" in stored(stub)
    assert b"unnamed-content" not in stored(stub)

    passes(stub)
    assert "Ran 0 arms" in stub.last.stderr

    stub.write("data/part 1.csv", "shorter")
    assert "AssertionError" in stub.run(status=1).where(mode="graph")[0]["detail"]


@pytest.mark.parametrize(
    ("written", "args"),
    [
        ('"../data/x.csv"', []),
        ('"data/x.csv"', []),
        ("sys.argv[1]", ["data/x.csv"]),
        ('pathlib.Path(__file__).parent.parent / "data" / "x.csv"', []),
        ('os.path.expanduser("~/sets/x.csv")', []),
    ],
)
def test_a_script_in_a_subfolder_finds_its_data(stub, written, args):
    stub.write("data/x.csv", "1,2")
    home = stub.write("../home/sets/x.csv", "1,2").parent.parent
    stub.write("src/train.py", f"import os, pathlib, sys\nassert open({written}).read() == '1,2'\n")
    stub.matrix(cases=f'[{{ capture = "src/train.py", args = {json.dumps(args)} }}]')
    passes(stub, env={"HOME": str(home)})


def test_large_data_is_read_in_place_and_a_change_to_it_is_seen(stub):
    large_file(stub.folder / "data/big.bin")
    for number in range(MOST_LISTED_FILES + 1):
        stub.write(f"data/images/{number % 2}/{number}.png", "")
    stub.write(
        "train.py",
        f"""
        import pathlib
        assert open("data/big.bin", "rb").read(5) == b"large"
        assert len(list(pathlib.Path("data").rglob("*.png"))) == {MOST_LISTED_FILES + 1}
        """,
    )
    matrix = stub.matrix(cases=SCRIPT)
    assert sorted(load(matrix).cases[0].surroundings.in_place) == ["data/big.bin", "data/images"]

    passes(stub)
    assert len(stored(stub)) < MOST_COPIED_BYTES / 100
    assert max(path.stat().st_size for path in (stub.cache.root / "blobs").iterdir()) < MOST_COPIED_BYTES / 100

    (stub.folder / "data/images/0/0.png").unlink()
    stub.run(status=1)


def test_a_host_that_lacks_large_data_is_told_what_to_do(stub, tmp_path):
    """The worker starts with an empty folder in the place of the data, as on another machine."""
    large_file(stub.folder / "data/big.bin")
    stub.write("train.py", "import glob\nfor name in glob.glob('data/*'): open(name).close()\n")
    stub.write("other.py", "")
    stub.matrix(cases='[{ capture = "train.py" }, { capture = "other.py" }]')
    hidden = in_private_mounts('mount -t tmpfs none "$1" && shift && exec "$@"', str(stub.folder / "data"))
    elsewhere = {"STUB_PREFIX": json.dumps(hidden)}

    rows = stub.run(status=1, env=elsewhere)
    lacking = rows.where("train", "graph")[0]
    assert lacking["verdict"] == "not-run"
    assert "does not have data/big.bin" in lacking["detail"]
    assert "`files`" in lacking["detail"]
    assert rows.one("other", "graph", "mode")["verdict"] == "identical"
    assert "is not on this host" in stub.last.stdout

    stub.matrix(cases=SCRIPT, top='files = ["data/big.bin"]')
    passes(stub, env=elsewhere)


def test_a_variable_is_passed_on_only_by_name_and_its_value_is_never_stored(stub):
    stub.write("train.py", "import os\nprint(os.environ['TOKEN'])\nassert 'OTHER' not in os.environ\n")
    stub.matrix(cases=SCRIPT)
    shell = {"TOKEN": "hunter2-hunter2", "OTHER": "1"}

    assert "KeyError" in stub.run(status=1, env=shell).where(mode="graph")[0]["detail"]
    passes(stub, "--env", "TOKEN", env=shell)
    passes(stub, "--env", "TOKEN", env={**shell, "TOKEN": "another"})
    assert "reused 0" in stub.last.stderr

    stub.write("train.py", "import os\nprint(os.environ['TOKEN'], flush=True)\nint(os.environ['TOKEN'])\n")
    stub.matrix(cases=SCRIPT, top='pass_env = ["TOKEN"]')
    assert "'$TOKEN'" in stub.run(status=1, env=shell).where(mode="graph")[0]["detail"]
    assert b"hunter2" not in stored(stub)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("NOT_SET_ANYWHERE", "export NOT_SET_ANYWHERE="),
        ("TOKEN=hunter2", "give only the name TOKEN"),
        ("$TOKEN", "without a $"),
        ("HOME", "each arm has its own"),
        ("TF_ENABLE_ONEDNN_OPTS", "the axis `env`"),
    ],
)
def test_a_variable_that_cannot_be_passed_on_is_refused(stub, name, words):
    stub.write("train.py", "")
    stub.matrix(cases=SCRIPT)
    errors = stub.tfmatrix("run", "--env", name, status=2).stderr
    assert words in errors
    assert "hunter2" not in errors


def downloading(project, call, expected="from the server"):
    project.write("keras/__init__.py", GET_FILE)
    project.write("train.py", f"from keras import get_file\nassert open({call}).read() == {expected!r}\n")
    project.matrix(cases=SCRIPT, axes="onednn = [true, false]")
    return {"HOME": str(project.folder.parent / "home"), "KERAS_HOME": "", "no_proxy": "127.0.0.1"}


def test_a_file_is_downloaded_once_for_all_cells_and_later_runs(stub, web):
    shell = downloading(stub, f"get_file('t.csv', '{web.address}/table.csv')")
    stub.run(env=shell).where(mode="graph").assert_agree()
    assert web.requests == ["/table.csv"]

    stub.write("notes.txt", "so that the arms run again")
    stub.run(env=shell)
    assert "reused 0" in stub.last.stderr
    assert len(web.requests) == 1

    stub.run("--fresh", env=shell)
    assert len(web.requests) == 2


HASH = hashlib.sha256(b"the user's own").hexdigest()


@pytest.mark.parametrize(
    ("saved_as", "options"),
    [("t", ""), ("t.tar.gz", "extract=True"), ("as-keras-2-named-it", f"file_hash='{HASH}'")],
)
def test_nothing_is_downloaded_if_the_user_has_the_file(stub, web, saved_as, options):
    stub.write(f"../home/.keras/datasets/{saved_as}", "the user's own")
    shell = downloading(stub, f"get_file('t', '{web.address}/table.csv', {options})", expected="the user's own")
    stub.run(env=shell).where(mode="graph").assert_agree()
    assert web.requests == []


def test_a_file_of_the_users_with_the_wrong_hash_is_not_taken(stub, web):
    stub.write("../home/.keras/datasets/t", "half of it")
    right = hashlib.md5(b"from the server").hexdigest()
    shell = downloading(stub, f"get_file('t', '{web.address}/table.csv', '{right}')")
    stub.run(env=shell).where(mode="graph").assert_agree()


def test_a_failed_download_is_no_verdict_and_is_tried_again(stub, web, tmp_path):
    shell = downloading(stub, f"get_file('t', '{web.address}/late.csv?key=hunter2')")
    errors = stub.tfmatrix("run", status=2, env=shell)
    said = " ".join((errors.stdout + errors.stderr).split())
    assert "late.csv could not be downloaded: the server answered 404" in said
    assert "hunter2" not in said
    assert len(web.requests) == 1

    (tmp_path / "web/late.csv").write_text("from the server")
    stub.run(env=shell).where(mode="graph").assert_agree()


def test_half_a_download_is_never_kept(stub, web):
    shell = downloading(stub, f"get_file('t', '{web.address}/cut')", expected="half")
    stub.tfmatrix("run", status=None, env=shell)
    assert web.requests
    assert not stub.cache.blob_path(hashlib.sha256(b"half").hexdigest()).exists()


def test_a_script_may_also_open_an_address_itself(stub, web):
    stub.write(
        "train.py",
        f"""
        from urllib.request import urlopen
        with urlopen("{web.address}/table.csv") as response:
            assert (response.status, response.headers.get_content_type()) == (200, "text/csv")
            assert response.read() == b"from the server"
        """,
    )
    stub.matrix(cases=SCRIPT)
    passes(stub, env={"no_proxy": "127.0.0.1"})
    assert web.requests == ["/table.csv"]
