"""The cases at the edge of the rule, on real TensorFlow. test_draws.py has those about dropout, shuffles and traces."""

import shutil

import pytest
from known_run import reproduce
from support import BASELINE, CASES, OLD, ROOT

pytestmark = pytest.mark.tensorflow

# Each with the words that its row must have.
FAULTY = {
    "rule/faulty_beside_mask": "Beside its mask, scores differs",
    "rule/faulty_bias_correction": "differs by 26%",
    "rule/faulty_mixed_gradient": "the other times a constant",
    "rule/faulty_update_wrong_sign": "The update of variables/",
    "hard/bfloat16_gradient": "grads/0 differs",
    "hard/one_wrong_value": "a few of its values are far off",
    "hard/svd_wrong_sign": "u differs",
}
INNOCENT = (
    "rule/innocent_bf16_mlp",
    "rule/innocent_round_start",
    "hard/confident_log_softmax",
    "hard/confident_loss",
    "hard/ill_conditioned_solve",
    "hard/principal_components",
    "hard/sum_of_equal_terms",
    "hard/svd_signs",
)
TIES = ("rule/innocent_exact_ties", "hard/ties_in_a_minimum")
HIDDEN = "rule/faulty_mixed_attention_scale"
TIE_HINT = "round-off may break such ties"
ALL_HINTS = (TIE_HINT, "up to sign", "No nudge", "may be round-off")
RELEASED = ROOT / "tests/data/scheme-1"


def name_of(path):
    return path.rpartition("/")[2]


def entries(paths, modes):
    return [f'{{ case = "cases/{name_of(path)}.py", modes = {modes} }}' for path in paths]


@pytest.fixture(scope="module")
def rows(shared_project):
    in_graph = [*FAULTY, HIDDEN]
    in_xla = [*INNOCENT, *TIES, "rule/real_bf16_bias_gradient"]  # only XLA rounds in another way on every CPU
    shared_project.copy_cases(*in_graph, *in_xla)
    cases = entries(in_graph, ["eager", "graph"]) + entries(in_xla, ["eager", "xla"])
    shared_project.matrix(BASELINE, f"[{', '.join(cases)}]", axes="onednn = true")
    return shared_project.run(status=1)


def assert_caught(rows, path):
    for row in rows.where(name_of(path), "graph", "mode"):
        assert row["verdict"] == "diverges"
        assert FAULTY[path] in row["detail"]
        assert [hint for hint in ALL_HINTS if hint in row["detail"]] == []


def assert_caught_or_stated(rows):
    for row in rows.where(name_of(HIDDEN), "graph", "mode"):
        assert row["verdict"] == "diverges" or row["smallest_visible_fault"] > 0.03


def assert_alarms_have_the_hint(rows, path):
    alarms = [row for row in rows.where(name_of(path)) if row["fails"]]
    assert [row["detail"] for row in alarms if TIE_HINT not in row["detail"]] == []


@pytest.mark.parametrize("path", FAULTY)
def test_a_fault_diverges_and_no_hint_excuses_it(rows, path):
    assert_caught(rows, path)


@pytest.mark.parametrize("path", INNOCENT)
def test_a_healthy_step_agrees(rows, path):
    rows.where(name_of(path)).assert_agree()
    assert rows.one(name_of(path), "xla", "mode")["verdict"] != "identical"


def test_a_fault_in_16_bit_noise_lies_within_the_stated_blind_spot(rows):
    assert_caught_or_stated(rows)


@pytest.mark.parametrize("path", TIES)
def test_an_alarm_on_exact_ties_says_so(rows, path):
    assert_alarms_have_the_hint(rows, path)


def test_a_bfloat16_sum_that_saturates_diverges(rows):
    row = rows.one("real_bf16_bias_gradient", "xla", "mode")
    assert row["verdict"] == "diverges"
    assert all(name.endswith("/bias") for name in row["failing"])


def test_a_note_says_that_free_signs_differ(rows):
    assert "have the other sign" in " ".join(rows.one("svd_signs", "xla", "mode")["notes"])


@pytest.mark.parametrize("case", ["faulty_update_wrong_sign", "faulty_beside_mask"])
def test_a_bug_reports_script_shows_the_fault_and_not_its_cure(rows, shared_project, case):
    shared_project.tfmatrix("bug-report", "results", "--case", case, "--out", case)
    script = shared_project.folder / case / "reproduce.py"
    reproduce(shared_project, script, "2.21.0", status=1)

    script.write_text(script.read_text().replace("return not tf.executing_eagerly()", "return False"))
    reproduce(shared_project, script, "2.21.0", status=0)


def test_fixtures_of_the_first_release_keep_its_scheme_and_compare_with_its_results(project):
    shutil.copytree(RELEASED, project.folder, dirs_exist_ok=True)
    shutil.unpack_archive(RELEASED / "results.zip", project.folder / "old")
    rows = project.run("--fixtures", "old/results", status=1)

    healthy = rows.one("dropout_and_adam", "graph", "mode")
    assert "random layers were switched off: Dropout" in healthy["notes"]
    assert {row["case"] for row in rows if row["fails"]} == {"beside_mask", "update_wrong_sign"}

    answer = project.tfmatrix("compare", "old/results", "results", "--case", "dropout_and_adam").stdout
    assert "looks safe" in answer

    project.tfmatrix("bug-report", "old/results", "--case", "update_wrong_sign", "--out", "report")
    reproduce(project, project.folder / "report/reproduce.py", "2.21.0", status=1)


@pytest.mark.exhaustive
def test_every_case_in_two_versions_with_onednn_on_and_off(project):
    paths = [path.relative_to(CASES).with_suffix("") for path in CASES.glob("*/*.py")]
    project.copy_cases(*map(str, paths))
    project.matrix(f"[{BASELINE}, {OLD}]", top='modes = ["eager", "graph", "xla"]', axes="onednn = [true, false]")
    rows = project.run(status=1)

    for path in FAULTY:
        assert_caught(rows, path)
    for path in TIES:
        assert_alarms_have_the_hint(rows, path)
    assert_caught_or_stated(rows)

    innocent = {*INNOCENT, *(str(path) for path in paths if path.name.startswith("innocent_"))}
    for path in innocent - set(TIES):
        rows.where(name_of(path)).assert_agree()

    for case in ("real_dropout_rate", "real_lstm_dropout_mask", "real_moving_variance"):
        assert {row["verdict"] for row in rows.where(case, against="baseline", tensorflow="2.15.1")} == {"diverges"}
    assert {row["verdict"] for row in rows.where("real_bf16_bias_gradient", "xla", "mode")} == {"diverges"}
