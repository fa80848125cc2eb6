"""Whatever a case does around its working folder, the worker goes on, and its failures reach the results as data."""

from tfmatrix.store.results import open_results

GOOD = "def step():\n    return 1.5\n"
# Each is what a case does, in its step. The names are those that a script might well choose.
HARMLESS = {
    "folder_in_out": "os.makedirs('../out/checkpoints', exist_ok=True)",
    "file_in_out": "os.makedirs('../out', exist_ok=True); open('../out/log.txt', 'w').close()",
    "own_result": "open('../result.json', 'w').write('[1')",
    "result_as_folder": "os.makedirs('../result.json', exist_ok=True)",
    "own_request": "open('../request.json', 'w').write('[1')",
    "pipe": "os.path.exists('../blob') or os.mkfifo('../blob')",
    "removes_its_parent": "shutil.rmtree('..', ignore_errors=True)",
    "removes_two_up": "shutil.rmtree('../..', ignore_errors=True)",
}
# These reach the worker's own files, whose place no case has a reason to know.
OWN = "glob.glob('../../../../jobs/' + os.getcwd().split('job-')[-1].split('/')[0])[0]"
HARMFUL = {
    "folder_among_blobs": f"os.makedirs({OWN} + '/out/' + 64 * 'a', exist_ok=True)",
    "garbled_report": f"open({OWN} + '/report.json', 'w').write('[1'); os._exit(0)",
    "removes_blobs": "shutil.rmtree('../../../../blobs', ignore_errors=True)",
    "kills_worker": "os.kill(os.getppid(), 15); time.sleep(5)",
}


def write_cases(stub, lines):
    """Each case that misbehaves is followed by one that does not."""
    for name, line in lines.items():
        stub.case(name, f"import glob, shutil, time\ndef step():\n    {line}\n    return 1.5\n")
        stub.case(f"{name}_innocent", GOOD)
    stub.matrix(top='modes = ["eager"]')


def test_a_case_may_write_and_delete_around_its_folder(stub):
    write_cases(stub, HARMLESS)
    stub.run("--jobs", 1).assert_agree()


def test_a_case_that_breaks_the_worker_costs_only_its_own_row(stub):
    write_cases(stub, HARMFUL)
    rows = stub.run("--jobs", 1, status=1)
    for name in HARMFUL:
        assert rows.one(name)["verdict"] == "not-run"
        assert "TensorFlow" not in rows.one(name)["detail"]
        assert rows.one(f"{name}_innocent")["verdict"] == "identical"
    assert stub.workers() == []


def test_a_case_whose_folder_another_deletes_is_not_blamed_or_cached(stub):
    stub.write("data.txt", "1.5")
    waiting = stub.folder / "waiting"
    done = stub.folder / "done"
    stub.case(
        "deletes",
        f"""
        import shutil, time
        if not os.path.exists({str(done)!r}):
            while not os.path.exists({str(waiting)!r}):
                time.sleep(0.01)
            shutil.rmtree(os.path.abspath("../../.."), ignore_errors=True)
            open({str(done)!r}, "w").close()
        def step():
            return 1.5
        """,
    )
    stub.case(
        "reads",
        f"""
        import time
        open({str(waiting)!r}, "w").close()
        while not os.path.exists({str(done)!r}):
            time.sleep(0.01)
        VALUE = float(open("data.txt").read())
        def step():
            return VALUE
        """,
    )
    stub.matrix(top='modes = ["eager"]\nfiles = ["data.txt"]\ntimeout = 60')
    assert stub.run("--jobs", 2, status=1).one("reads")["verdict"] == "not-run"
    stub.run().assert_agree()


def test_a_tensorflow_that_cannot_be_imported_is_tried_once(stub):
    log = stub.folder / "imports"
    for name in "abc":
        stub.case(name, GOOD)
    variables = f'{{ STUB_IMPORT_LOG = "{log}", STUB_IMPORT_ERROR = "no libtensorflow" }}'
    stub.matrix(axes=f'[[cell]]\nname = "broken"\nenv = {variables}')

    rows = stub.run("--jobs", 1, status=1)
    for row in rows.where(name="broken"):
        assert row["verdict"] == "not-run"
        assert "TensorFlow did not start: ImportError: no libtensorflow" in row["detail"]
    rows.where(name=None).assert_agree()
    assert log.read_text() == "imported\n"


CAUSES = {
    "exception": "def step():\n    raise KeyError(1)\n",
    "case-rule": "STEPS = 0\n" + GOOD,
    "exit": "def step():\n    raise SystemExit(3)\n",
    "signal": "def step():\n    os.abort()\n",
    "memory": "def step():\n    return np.ones(2**26).sum()\n",
}


def test_evidence_says_why_an_arm_failed(stub):
    for cause, body in CAUSES.items():
        stub.case(cause, body)
    stub.matrix(top='modes = ["eager"]\nmemory = "300MB"')
    stub.run(status=1)
    with open_results(stub.folder / "results") as results:
        found = {arm.case: results.load(arm).evidence.cause for arm in results.manifest.arms}
    assert found == {cause: cause for cause in CAUSES}
