"""A new axis, mode or kind of case needs only its record and its key, and changes nothing that is stored."""

import ast
import json
import shutil

import pytest
from pydantic import create_model
from support import ROOT
from tfmatrix.backends.table import BACKENDS
from tfmatrix.cli.main import run as tfmatrix
from tfmatrix.errors import Problem
from tfmatrix.plan import axes, kinds, matching, modes, schema, support, values
from tfmatrix.plan.listing import listing
from tfmatrix.plan.matrix import plan
from tfmatrix.plan.starter import matrix_for
from tfmatrix.store.own_files import readable_copies
from tfmatrix.store.results import open_results

FORMAT_1 = ROOT / "tests/data/format-1.zip"
STORED_AXES = {"tensorflow": {"version": "2.21.0", "keras": "3.15.1"}, "onednn": [True, False]}
STORED_LABELS = {"ee4616c99cb1": "2.21.0, oneDNN on", "1aaea9edbe21": "2.21.0, oneDNN off"}


def turbo_variables(is_on):
    return {"TURBO": "1"} if is_on else {}


def why_no_turbo(is_on, tensorflow, platform):
    return "turbo came with TensorFlow 2.20" if is_on and tensorflow < (2, 20) else None


TURBO = axes.Axis(
    name="turbo",
    part=axes.Part.SETTING,
    default=False,
    types=(bool,),
    words=lambda is_on: "turbo" if is_on else "no turbo",
    variables=turbo_variables,
    why_impossible=why_no_turbo,
)


@pytest.fixture
def config_with_turbo(monkeypatch):
    """Add the axis to the table, and return the schema that one more line in `schema.Axes` would give."""
    monkeypatch.setitem(axes.AXES, TURBO.name, TURBO)

    new_line = create_model("NewLine", __base__=schema.Table, turbo=(values.Switch | None, None))
    named_axes = create_model("NamedAxes", __base__=(new_line, schema.NamedAxes))
    grid = create_model("Grid", __base__=(schema.lists_of(new_line), schema.Grid))
    monkeypatch.setattr(matching, "NamedAxes", named_axes)
    return create_model("Config", __base__=schema.Config, matrix=(grid, ...), cell=(list[named_axes], []))


def planned(config, folder, cases="resnet50", **keys):
    return plan(config.model_validate({"cases": cases, **keys}), folder, "linux/amd64")


def labels_by_id(matrix):
    return {cell.id: label for cell, label in matrix.labels().items()}


def test_stored_results_open_as_before_with_one_more_axis(config_with_turbo, capsys):
    with open_results(FORMAT_1) as results:
        assert results.labels == STORED_LABELS
        assert [cell.axes["turbo"] for cell in results.manifest.cells] == [False, False]

    assert tfmatrix(["report", str(FORMAT_1), "--check", "--verbose"]) == 1
    assert capsys.readouterr().out == (ROOT / "tests/data/format-1-reports/report.txt").read_text()


@pytest.mark.parametrize("more_axes", [{}, {"turbo": "off"}])
def test_cells_at_its_default_keep_their_ids(config_with_turbo, tmp_path, more_axes):
    matrix = planned(config_with_turbo, tmp_path, matrix={**STORED_AXES, **more_axes})
    assert labels_by_id(matrix) == STORED_LABELS
    assert "TURBO" not in matrix.baseline.settings.variables()


def test_another_value_gives_an_id_a_label_and_a_variable(config_with_turbo, tmp_path):
    matrix = planned(config_with_turbo, tmp_path, matrix={**STORED_AXES, "turbo": [False, True]})
    (cell,) = matrix.pick_cells(["turbo=on", "onednn=on"])

    assert len(labels_by_id(matrix)) == 4
    assert cell.id not in STORED_LABELS
    assert matrix.labels()[cell] == "2.21.0, oneDNN on, turbo"
    assert cell.settings.variables() == {"TF_ENABLE_ONEDNN_OPTS": "1", "TURBO": "1"}


def test_a_single_cell_inherits_it_and_may_not_support_it(config_with_turbo, tmp_path):
    grid = {"tensorflow": "2.21.0", "turbo": True}
    (cell,) = planned(config_with_turbo, tmp_path, matrix=grid, cell=[{"threads": 1}]).named
    assert cell.axes["turbo"] is True

    with pytest.raises(Problem, match="turbo came with TensorFlow 2.20"):
        planned(config_with_turbo, tmp_path, matrix=grid, cell=[{"tensorflow": "2.15.1"}])


@pytest.fixture
def later_results(tmp_path):
    """Results of a later release, whose two cells differ only in an axis that this one lacks."""
    shutil.unpack_archive(FORMAT_1, tmp_path)
    path = tmp_path / "results/manifest.json"
    manifest = json.loads(path.read_text())
    for cell, precision in zip(manifest["cells"], ["full", "mixed"], strict=True):
        cell["axes"].update(onednn=True, precision=precision, same_everywhere=1)
    manifest["cases"][0]["kind"] = "study"
    path.write_text(json.dumps(manifest))
    return path.parent


def test_an_unknown_axis_tells_cells_apart_and_survives_a_merge(later_results, tmp_path, capsys):
    assert tfmatrix(["merge", str(later_results), "--out", str(tmp_path / "merged")]) == 0
    assert "precision=mixed" in capsys.readouterr().out

    with open_results(tmp_path / "merged") as results:
        assert results.labels == {
            "ee4616c99cb1": "2.21.0, oneDNN on, precision=full",
            "1aaea9edbe21": "2.21.0, oneDNN on, precision=mixed",
        }


@pytest.mark.parametrize("form", ["table", "markdown", "json", "csv", "junit", "html"])
def test_every_format_reports_results_with_an_unknown_axis(later_results, capsys, form):
    assert tfmatrix(["report", str(later_results), "--format", form]) == 0
    assert "precision=mixed" in capsys.readouterr().out


def test_a_stored_cell_that_lacks_an_axis_of_format_1_is_refused(later_results):
    path = later_results / "manifest.json"
    manifest = json.loads(path.read_text())
    del manifest["cells"][0]["axes"]["threads"]
    path.write_text(json.dumps(manifest))

    with pytest.raises(Problem, match="damaged"), open_results(later_results):
        pass


def test_a_new_mode_is_planned_where_it_can_exist(monkeypatch, tmp_path):
    lite = modes.Mode(name="lite", runner="lite", since=(2, 20), needs="the converter")
    monkeypatch.setitem(modes.MODES, lite.name, lite)
    accept = {"case": "*", "reason": "known", "mode": "lite"}
    grid = {"tensorflow": ["2.21.0", "2.15.1"]}
    matrix = planned(schema.Config, tmp_path, modes=["eager", "Lite"], matrix=grid, accept=accept)

    assert matrix.cases[0].modes == ("eager", "lite")
    assert support.why_no_mode(matrix.cells[1], "lite") == "the converter came with TensorFlow 2.20"
    assert listing(matrix, matrix.cells, matrix.cases).endswith("3 arms")


@pytest.fixture
def config_with_studies(monkeypatch):
    """Add the kind to the table, and return the schema that two more lines in `schema.CaseTable` would give."""
    study = kinds.CaseKind(name="study", loader="study", suffixes=(".qmd",), options=("upto",), own_mode="study")
    monkeypatch.setitem(kinds.KINDS, study.name, study)

    new_lines = {"study": (values.Text | None, None), "upto": (values.Count | None, None)}
    case_table = create_model("CaseTable", __base__=schema.CaseTable, **new_lines)
    return create_model("Config", __base__=schema.Config, cases=(list[case_table], ...))


def test_a_new_kind_is_planned_with_its_options(config_with_studies, tmp_path):
    (tmp_path / "study.qmd").touch()
    (tmp_path / "study.txt").touch()
    grid = {"tensorflow": "2.21.0"}

    (case,) = planned(config_with_studies, tmp_path, [{"study": "study.qmd", "upto": 3}], matrix=grid).cases
    assert (case.name, case.kind, case.modes, case.options) == ("study", "study", ("study",), {"upto": 3})

    with pytest.raises(Problem, match="study.txt is not a .qmd file"):
        planned(config_with_studies, tmp_path, [{"study": "study.txt"}], matrix=grid)
    with pytest.raises(ValueError, match="upto goes with `study = …` only"):
        planned(config_with_studies, tmp_path, [{"case": "resnet50", "upto": 3}], matrix=grid)


def test_init_and_results_know_a_new_kind(config_with_studies, later_results, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "study.qmd").touch()
    assert matrix_for(tmp_path / "study.qmd").startswith('cases = [{ study = "study.qmd" }]\n\n')

    with open_results(later_results) as results:
        assert "cases/keras_batchnorm.qmd" in readable_copies(results.manifest)


def test_a_name_from_a_table_is_spelt_out_in_four_files_at_most():
    """Names that are also ordinary words of the code, such as "python" and "case", cannot be counted."""
    settings = [axis.name for axis in axes.of_part(axes.Part.SETTING)]
    files = {name: set() for name in [*settings, *modes.MODES, *BACKENDS, kinds.SCRIPT.name, kinds.MODEL.name]}
    for path in (ROOT / "runner/tfmatrix").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Constant) and node.value in files:
                files[node.value].add(path)
    assert {name: paths for name, paths in files.items() if not 1 <= len(paths) <= 4} == {}
