"""Every stored document reads back as it was written."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from test_cell_ids import CELLS
from tfmatrix.plan.axes import with_defaults
from tfmatrix.store import documents
from tfmatrix.store.publish import Frozen
from tfmatrix.worker.shared.messages import CaseFacts, Cause
from tfmatrix.worker.shared.scheme import SCHEMES

TEXT = st.text('ab/ "\\\n\0é😀', max_size=8)
DIGEST = st.binary(min_size=32, max_size=32).map(bytes.hex)
COUNT = st.integers(0, 2**40)
NUMBER = st.floats(allow_nan=False)  # a NaN equals nothing, not even itself
SPAN = st.tuples(COUNT, COUNT)
SCALAR = st.none() | st.booleans() | COUNT | TEXT | st.floats(allow_nan=False, allow_infinity=False)


def some(items, least=0):
    return st.lists(items, min_size=least, max_size=least + 2)


def by_name(items):
    return st.dictionaries(TEXT, items, max_size=2)


def records(kind, /, **strategies):
    """Make records of this kind. Each field with a default is left out of some, since defaults are not stored."""
    assert strategies.keys() == kind.model_fields.keys() - {"format"}, f"give each field of {kind.__name__} a strategy"
    required = {}
    optional = {}
    for name, strategy in strategies.items():
        if kind.model_fields[name].is_required():
            required[name] = strategy
        else:
            optional[name] = strategy
    return st.fixed_dictionaries(required, optional=optional).map(kind.model_validate)


def texts(*names):
    return dict.fromkeys(names, TEXT)


def flags(*names):
    return dict.fromkeys(names, st.booleans())


FREE_FORM = by_name(SCALAR | some(SCALAR) | by_name(SCALAR))

ARRAY = records(documents.StoredArray, dtype=TEXT, shape=some(COUNT), blob=DIGEST)
FIXTURE = records(
    documents.Fixture,
    scheme=st.sampled_from(list(SCHEMES)),
    frozen_by=TEXT,
    **flags("movable", "sixteen_bit", "keras"),
    inputs=by_name(ARRAY),
    variables=by_name(ARRAY),
    nudge=COUNT,
    changed=some(TEXT),
    still=some(TEXT),
    pushed=some(TEXT),
    traits=some(TEXT),
    longest_sum=COUNT,
    bfloat16_products=COUNT,
    cross_entropy=st.none() | st.floats(0, 100),
    peak=COUNT,
    outside=st.none() | DIGEST,
)

SUMMARY = records(
    documents.Summary,
    **texts("dtype", "places", "preview"),
    shape=some(COUNT),
    digest=DIGEST,
    peak=NUMBER,
    nonfinite=COUNT,
    sketch=SPAN,
    second=SPAN,
    update=records(documents.Update, sketch=SPAN, changed_norm=NUMBER),
    beside=records(documents.BesideMask, sketch=SPAN, peak=NUMBER, masked=COUNT),
)
DRIFT_POINT = records(documents.DriftPoint, sketch=SPAN, scalars=by_name(st.none() | NUMBER))
PINNED_SITE = records(
    documents.PinnedSite, **texts("kind", "layer"), decisions=COUNT, flipped=COUNT, flipped_by_nudge=COUNT
)
TALLY = records(documents.Tally, draws=COUNT, values=COUNT, layer_class=TEXT, **flags("can_be_off", "is_recurrent"))
NODE = records(documents.Node, cpu=TEXT, cores=COUNT, memory=COUNT, kind=TEXT)
NESTED_EVIDENCE = st.builds(documents.Evidence, status=st.just("ok"), values=DIGEST)
EVIDENCE = records(
    documents.Evidence,
    **texts("detail", "exception", "message", "ending", "place", "source_line", "log", "scheme", "start", "code"),
    status=st.sampled_from(["ok", "error", "crash", "not-run", "unsupported"]),
    op=TEXT,
    cause=st.sampled_from([cause.value for cause in Cause]),
    notes=some(TEXT),
    facts=st.builds(CaseFacts, steps=COUNT, **flags("has_build", "has_reference", "wrap", "own_weights", "reseed")),
    random_layers=some(TEXT),
    unmatched=by_name(TEXT),
    same=some(st.tuples(TEXT, TEXT)),
    **flags("has_fixed_shuffles", "sketches_only", "truncates_products", "runtime_keeps_state"),
    counterpart=st.none() | NESTED_EVIDENCE,
    keras_backend=TEXT,
    machine=st.none() | NODE,
    draws=by_name(TALLY),
    further=some(NESTED_EVIDENCE),
    fixed_signs=st.none() | NESTED_EVIDENCE,
    layers_off=some(TEXT),
    tensors=by_name(records(documents.Tensor, runs=some(SUMMARY, least=2), start=some(SUMMARY))),
    values=DIGEST,
    drift=records(documents.Drift, steps=some(COUNT), plain=some(DRIFT_POINT), nudged=some(DRIFT_POINT)),
    pinning=records(documents.Pinning, decisions=DIGEST, sites=some(PINNED_SITE), **flags("has_missed_some")),
    replays=some(records(documents.Replay, change=TEXT, evidence=NESTED_EVIDENCE, is_partial=st.booleans())),
    extra=FREE_FORM,
    seconds=NUMBER,
    peak=COUNT,
    outside=st.none() | DIGEST,
    limit=by_name(NUMBER),
).filter(lambda evidence: evidence.cause or evidence.status != "error")  # reading would give such an error a cause

ELEMENTWISE = records(
    documents.Elementwise,
    over=COUNT,
    largest=NUMBER,
    index=some(COUNT),
    values=st.tuples(TEXT, TEXT),
    cosine=st.none() | NUMBER,
    signs_only=st.booleans(),
    flips=COUNT,
)

CELL = records(
    documents.CellRecord,
    **texts("id", "name", "backend", "lock_name"),
    axes=CELLS.map(with_defaults),
    nodes=some(NODE),
    mode_locks=by_name(records(documents.ModeLock, lock=DIGEST, lock_name=TEXT, packages=by_name(TEXT))),
    emulated=st.booleans(),
    lock=DIGEST,
    packages=by_name(TEXT),
    runtime=by_name(TEXT),
    machine=FREE_FORM,
    in_effect=FREE_FORM,
    warnings=some(TEXT),
)
CASE = records(
    documents.CaseRecord,
    **texts("name", "kind", "entry"),
    files=by_name(DIGEST),
    import_path=some(TEXT),
    modes=some(TEXT, least=1),
    limit=NUMBER,
    options=FREE_FORM,
)
ACCEPT = records(
    documents.Accept, **texts("case", "reason", "mode", "against"), outputs=some(TEXT), limit=NUMBER, axes=FREE_FORM
)
FIGURES_OF_ROUNDS = some(st.floats(min_value=1e-9, max_value=1e12), least=1)
COST = records(documents.Cost, run=TEXT, **dict.fromkeys(["step", "first_call", "memory"], FIGURES_OF_ROUNDS))
ARM = records(
    documents.Arm, **texts("case", "cell", "mode"), evidence=DIGEST, fixture=DIGEST, cost=st.none() | COST, look=DIGEST
)
EXPLANATION = records(documents.Explanation, **texts("case", "cell", "mode", "against", "summary"), findings=FREE_FORM)
MANIFEST = records(
    documents.Manifest,
    **texts("tfmatrix", "created", "matrix", "baseline"),
    cells=some(CELL),
    cases=some(CASE),
    accept=some(ACCEPT),
    arms=some(ARM),
    has_costs=st.booleans(),
    max_slowdown=st.none() | NUMBER,
    max_memory_growth=st.none() | NUMBER,
    merged_from_other_code=some(TEXT),
    interrupted=st.booleans(),
    explanations=some(EXPLANATION),
)

STRATEGIES = {
    documents.Fixture: FIXTURE,
    documents.Evidence: EVIDENCE,
    documents.Figures: records(documents.Figures, tensors=by_name(ELEMENTWISE)),
    documents.Manifest: MANIFEST,
    Frozen: records(Frozen, fixtures=by_name(DIGEST), decisions=by_name(DIGEST)),
}


@pytest.mark.parametrize("kind", documents.Document.__subclasses__())
@settings(max_examples=40)
@given(data=st.data())
def test_a_document_reads_back_as_it_was_written(kind, data):
    document = data.draw(STRATEGIES[kind])
    stored = document.encode()

    read = kind.decode(stored, "the file")
    assert read == document
    assert read.encode() == stored  # its digest is its name

    with_later_key = json.dumps({**json.loads(stored), "of_a_later_release": 1}).encode()
    assert kind.decode(with_later_key, "the file") == document
