"""Documents of the first release gain, when they are read, the facts that it wrote only as sentences."""

import json

import pytest
from tfmatrix.store.documents import Damaged, Evidence, Manifest


def decoded(kind=Evidence, **body):
    return kind.decode(json.dumps({"format": 1, **body}).encode(), "the file")


@pytest.mark.parametrize(
    ("status", "detail", "cause"),
    [
        ("ok", "", ""),
        ("crash", "passed the time limit of 5 s; raise `timeout` if the case needs more", "timeout"),
        ("crash", "passed the memory limit of 900 MiB; raise `memory` if the case needs more", "memory"),
        ("crash", "died of SIGSEGV", "signal"),
        ("crash", "died of SIGKILL, perhaps for lack of memory", "signal"),
        ("crash", "exited with status 3 before it had a result", "exit"),
        ("crash", "called exit(None) before it had a result", "exit"),
        ("crash", "a sentence that no release wrote", ""),
        ("unsupported", "a step with WRAP = False makes its own graphs, so it has no session mode", "unsupported"),
        ("unsupported", 'Keras 3 does not run in a TF1 session; try `keras = "legacy"`', "unsupported"),
        ("unsupported", "the case has no reference()", "unsupported"),
        ("unsupported", "op determinism came with TensorFlow 2.8", ""),
        ("not-run", "the cell's disk is full; free some space and run again", "disk-full"),
        ("not-run", "the cell could not start the arm: Cannot allocate memory", "worker"),
        ("not-run", "the worker ended: TensorFlow did not start: ImportError: no numpy", "no-tensorflow"),
        ("not-run", "no part holds this cell; run its shard and merge again", ""),
    ],
)
def test_a_sentence_gives_the_cause(status, detail, cause):
    assert decoded(status=status, detail=detail).cause == cause


@pytest.mark.parametrize(
    ("exception", "message", "cause"),
    [
        ("ValueError", "died of shame", "exception"),
        ("ValueError", "the script ended with exit status 1", "exception"),
        ("CaseError", "step() returned nothing", "case-rule"),
        ("StagingError", "CaseError: step() returned nothing", "case-rule"),
        ("CaseError", "the script ended with exit status 3", "script-exit"),
    ],
)
def test_an_error_is_told_from_a_broken_rule(exception, message, cause):
    assert decoded(status="error", exception=exception, message=message, detail=message).cause == cause


@pytest.mark.parametrize(
    ("detail", "ending"),
    [
        ("died of SIGSEGV", "SIGSEGV"),
        ("died of SIGKILL, perhaps for lack of memory", "SIGKILL"),
        ("exited with status 3 before it had a result", "3"),
        ("called exit(None) before it had a result", "None"),
        ("the script ended with exit status 4", "4"),
        ("passed the time limit of 5 s; raise `timeout` if the case needs more", ""),
    ],
)
def test_a_sentence_gives_the_signal_or_the_exit_status(detail, ending):
    assert decoded(status="crash", detail=detail).ending == ending


@pytest.mark.parametrize(
    ("end", "place", "source_line"),
    [
        ("; op GatherV2; at cases/a.py:17: y = f(x); z = y", "cases/a.py:17", "y = f(x); z = y"),
        ("; at a.py:3: open(name); a cell sees only what `files` in matrix.toml lists", "a.py:3", "open(name)"),
        ("; at keras/src/saving.py:120", "", ""),
    ],
)
def test_a_sentence_gives_the_line_that_raised(end, place, source_line):
    evidence = decoded(status="error", detail=f"ValueError: bad shape{end}")
    assert (evidence.place, evidence.source_line) == (place, source_line)


def test_a_note_gives_the_random_layers():
    notes = ["another note", "random layers were switched off: Dropout, RandomFlip"]
    evidence = decoded(status="ok", notes=notes)
    assert evidence.random_layers == ["Dropout", "RandomFlip"]
    assert evidence.notes == notes


def test_what_is_stored_as_data_wins_over_a_sentence():
    notes = ["random layers were switched off: Dropout"]
    evidence = decoded(status="crash", detail="died of SIGKILL", cause="memory", notes=notes, random_layers=["Other"])
    assert (evidence.cause, evidence.random_layers) == ("memory", ["Other"])


@pytest.mark.parametrize(
    ("kind", "body"),
    [
        (Evidence, {}),
        (Evidence, {"status": []}),
        (Evidence, {"status": "crash", "detail": 5}),
        (Evidence, {"status": "error", "message": 5}),
        (Evidence, {"status": "ok", "notes": [5]}),
        (Evidence, {"status": "ok", "notes": 5}),
        (Evidence, {"status": "ok", "format": float("inf")}),
        (Manifest, {"cells": 5}),
        (Manifest, {"cells": ["one"]}),
        (Manifest, {"cells": [{"axes": None}]}),
    ],
)
def test_a_malformed_document_is_refused_as_damaged(kind, body):
    with pytest.raises(Damaged):
        decoded(kind, **body)
