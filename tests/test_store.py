"""Stored results: they keep opening, and someone else's can do no harm."""

import json
import os
import shutil
import zipfile

import numpy as np
import pytest
from arms import arm
from support import ROOT
from tfmatrix.store import archive, trim
from tfmatrix.store.cache import Cache

# Written by the first release. Never regenerate it: a later format gets a file of its own.
FORMAT_1 = ROOT / "tests/data/format-1.zip"


@pytest.fixture
def results(stub):
    shutil.unpack_archive(FORMAT_1, stub.folder)
    return stub.folder / "results"


def test_results_of_format_1_open_as_a_zip_and_as_a_folder(stub, results):
    rows = stub.rows(FORMAT_1)
    assert rows == stub.rows(results)
    assert rows.one("leaky_slope_above_one", "graph", "mode", onednn=True)["verdict"] == "diverges"
    assert rows.one("xla_gather_out_of_range", "graph", "mode", onednn=True)["verdict"] == "error"
    rows.where("keras_batchnorm").assert_agree()
    stub.tfmatrix("merge", FORMAT_1, "--out", "merged")
    assert stub.rows("merged") == rows


@pytest.mark.tensorflow
def test_fixtures_of_format_1_start_a_new_run(project):
    project.copy_cases("keras_batchnorm")
    project.matrix(axes="onednn = false")
    project.run("--fixtures", FORMAT_1)
    project.tfmatrix("merge", FORMAT_1, "results", "--out", "merged")
    project.rows("merged").where("keras_batchnorm").assert_agree()


def test_the_table_fits_80_columns_and_has_a_legend(stub):
    table = stub.tfmatrix("report", FORMAT_1, "--verbose").stdout
    assert max(map(len, table.splitlines())) <= 80 and "DIVERGES   a real difference" in table


def test_a_newer_format_is_refused(stub, results):
    manifest = json.loads((results / "manifest.json").read_text())
    (results / "manifest.json").write_text(json.dumps({**manifest, "format": 2}))
    assert "upgrade tfmatrix" in stub.tfmatrix("report", status=2).stderr


def test_damaged_evidence_is_refused(stub, results):
    path = next((results / "evidence").iterdir())
    path.write_text(path.read_text() + " ")
    assert "damaged" in stub.tfmatrix("report", status=2).stderr


@pytest.mark.parametrize("name", ["../escaped", "a/../../escaped", "..\\escaped", "/escaped"])
def test_a_zip_cannot_write_outside_its_folder(stub, name):
    with zipfile.ZipFile(stub.folder / "theirs.zip", "w") as theirs:
        theirs.writestr(name if name[0] != "/" else f"{stub.folder}{name}", "")
    (stub.folder / "tmp").mkdir()
    refused = stub.tfmatrix("report", "theirs.zip", status=2, env={"TMPDIR": str(stub.folder / "tmp")})
    assert "outside its folder" in refused.stderr and not list(stub.folder.rglob("escaped"))


def test_a_zip_that_unpacks_to_too_much_is_refused_unread(stub):
    with zipfile.ZipFile(stub.folder / "theirs.zip", "w") as theirs:
        theirs.writestr("manifest.json", "")
        theirs.filelist[0].file_size = archive.MOST_BYTES + 1
    assert "the limits are 4.0 GB" in stub.tfmatrix("report", "theirs.zip", status=2).stderr


@pytest.mark.parametrize("words", [["run"], ["freeze"], ["merge", FORMAT_1]])
def test_out_never_overwrites_another_folder(stub, words):
    stub.matrix(cases='["resnet50"]')
    mine = stub.write("mine/manifest.json", '{"format": 1}')
    assert "not tfmatrix's" in stub.tfmatrix(*words, "--out", "mine", status=2).stderr
    assert list(mine.parent.iterdir()) == [mine]


def test_trimming_drops_what_was_used_longest_ago(tmp_path):
    cache = Cache(tmp_path)
    for age, key in enumerate(("new", "old")):
        cache.file_under(key, arm(cache, lambda x: {"y": x}, np.arange(100_000, dtype=np.float32) + age).id)
        os.utime(cache.index_path(key), (100 - age, 100 - age))
    trim.trim(cache, 600_000)
    assert [path.name for path in (cache.root / "index").iterdir()] == ["new"]
    assert 400_000 < sum(trim.sizes(cache).values()) <= 600_000


def test_a_built_folder_that_lost_a_file_is_built_again(tmp_path):
    cache, builds = Cache(tmp_path), []
    with cache.in_use():
        for _ in range(2):
            folder = cache.built("environments", "one", lambda new: builds.append((new / "file").write_text("x")))
        (folder / "file").unlink()
        cache.built("environments", "one", lambda new: builds.append((new / "file").write_text("x")))
    assert len(builds) == 2 and (folder / "file").exists()


def test_what_a_killed_run_writes_late_is_cleared_too(tmp_path):
    cache = Cache(tmp_path)
    with cache.in_use():
        (cache.scratch.with_name("dead") / "site-packages").mkdir(parents=True)
    assert list(cache.scratch.parent.iterdir()) == []
