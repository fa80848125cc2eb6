"""The page, in headless Chromium. TFMATRIX_TEST_SCREENSHOTS names a folder that keeps a picture of each test's end."""

import os
from pathlib import Path

import pytest
from browser import chromium
from made_up import Run, amplified, cell, cost, error, many_cells, right, wrong
from support import ROOT
from tfmatrix.cli.main import run as tfmatrix
from tfmatrix.judge.verdicts import ORDER
from tfmatrix.report.page import SYMBOLS
from tfmatrix.store.documents import Drift, DriftPoint, Explanation

MARKUP = "</script><img src=x onerror='document.title=1'><!-- größe"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("profile")) as started:
        yield started


@pytest.fixture
def show(browser, tmp_path, capsys, request):
    """Gives a function that opens the page of some results. At the end, the page must have loaded nothing else."""
    page = tmp_path / "page.html"

    def open_page(results):
        assert tfmatrix(["report", str(results), "--format", "html"]) == 0
        page.write_text(capsys.readouterr().out, "ascii")
        browser.open(page)
        return browser

    yield open_page

    assert browser.complaints() == []
    assert browser.requests() == [page.as_uri()]
    folder = os.environ.get("TFMATRIX_TEST_SCREENSHOTS")
    if folder:
        browser.screenshot(Path(folder, f"{request.node.name}.png"))


def distance_from_top(page, look):
    """Measures how far down in its plot the first point of this class is."""
    return page.value(f"document.querySelector('.{look}:has(title)').getBBox().y")


def test_a_click_opens_the_tensors_with_their_plot(show, tmp_path):
    place = cell("2.21.0")
    found = Explanation(case="a", cell=place.id, mode="graph", against="mode", summary="Remapping causes it.")
    run = Run(tmp_path / "r").add("a", place, eager=right, graph=wrong, xla=amplified)
    page = show(run.write(explanations=[found]))
    assert page.texts(".line button") == ["= identical", "✕ DIVERGES", "~ amplified"]
    assert not page.texts(".opened")

    page.click(".line th")  # the line itself opens its worst row
    assert page.texts(".opened tbody td:nth-child(-n+3)") == ["y", "✕ diverges", "4.8e-2", "z", "= identical", ""]
    assert "Explained: Remapping causes it." in page.texts(".opened p")
    # A fault's gap stands far above its noise.
    assert distance_from_top(page, "fault") + 100 < distance_from_top(page, "beside")

    page.click("button.amplified")
    assert page.texts(".opened h4") == ["a, xla against eager, in [2.21.0]: amplified"]

    page.click("button.amplified")
    assert not page.texts(".opened")


def drift_points(starts):
    return [DriftPoint(sketch=(start, start + 40), scalars={}) for start in starts]


def with_drift(evidence):
    drift = Drift(steps=[1, 50, 100], plain=drift_points([0, 40, 80]), nudged=drift_points([80, 120, 160]))
    return evidence.model_copy(update={"drift": drift})


def test_drift_is_plotted_over_the_steps(show, tmp_path):
    run = Run(tmp_path / "r")
    run.add("a", cell("2.21.0"), eager=with_drift(run.evidence(right)), graph=with_drift(run.evidence(amplified)))
    page = show(run.write())

    page.click("button.amplified")
    plot = "document.querySelector('svg[aria-label=\"Drift over the steps\"]')"
    assert page.value(f"[...{plot}.querySelectorAll('polyline')].map(line => line.points.length)") == [3, 3]


def test_text_from_a_case_stays_text(show, tmp_path):
    def named(x):
        return {MARKUP: x}

    run = Run(tmp_path / "r")
    run.add(MARKUP, cell("2.21.0", name=MARKUP), eager=named, graph=error(detail=MARKUP, log=MARKUP))
    page = show(run.write())

    page.click("button.error")
    assert page.texts("h3") == page.texts(".opened pre") == [MARKUP]

    page.click("button.identical")
    assert page.texts(".opened tbody td:first-child") == [MARKUP]
    assert page.value("[document.images.length, document.scripts.length]") == [0, 2]


def test_two_hundred_cells_stay_readable(show, tmp_path):
    page = show(many_cells(tmp_path / "r").write())
    assert len(page.texts(".line")) == 200 and len(page.texts("#glance tbody tr")) < 50
    assert page.value("document.documentElement.scrollWidth <= innerWidth")

    page.click("#failures")
    assert len(page.texts(".line")) == len(page.texts("#glance a.fails")) < 50

    page.click("#filter")
    page.ask("Input.insertText", text="2.17.0 off")
    labels = page.texts(".line th")
    assert labels
    assert all(label.startswith("2.17.0, oneDNN off") for label in labels)

    page.click("#glance a")  # an entry leads to its row, even if a filter hid it
    assert page.texts("#glance tbody th")[0] in page.texts(".opened h4")[0]
    assert page.value("document.querySelector('.opened').getBoundingClientRect().top < innerHeight")


def test_the_page_opens_with_the_answer_and_a_table_with_labelled_columns(show, tmp_path):
    run = Run(tmp_path / "r").add("a", cell("2.15.1"), eager=right).add("a", cell("2.21.0"), eager=wrong)
    page = show(run.write())
    assert page.texts(".summary") == ["a changes from 2.15.1 to 2.21.0."]
    assert page.texts("#glance thead th") == ["case", "2.15.1 (baseline)", "2.21.0"]
    assert page.texts("#glance a") == ["same", "changed"]
    assert page.texts("h2") == ["Problems", "Where it ran", "Every comparison"]


def test_time_and_memory_are_plotted(show, tmp_path):
    run = Run(tmp_path / "r").add("a", cell("2.15.1"), eager=right).add("a", cell("2.21.0"), eager=right)
    page = show(run.with_costs(cost(), cost(step=[3.9, 4.0, 4.1])).write(has_costs=True))

    step, first_call, memory = page.value("[...document.querySelectorAll('#cost circle')].map(dot => dot.getBBox().x)")
    assert step > first_call + 50 and first_call == memory
    assert "4.0 times" in page.texts("#cost text")


def test_results_of_the_first_release_have_a_page(show):
    page = show(ROOT / "tests/data/format-1.zip")
    assert "keras_batchnorm" in page.texts("#glance tbody th") and page.texts(".line button")


def test_no_verdict_rests_on_colour():
    assert len(set(SYMBOLS.values())) == len(SYMBOLS)
    assert set(SYMBOLS) == set(ORDER)
