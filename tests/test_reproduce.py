"""The text of reproduce.py, from made-up results. `test_bug_report.py` runs real scripts on real TensorFlow."""

import ast
import dataclasses
import random
import subprocess
import sys

import numpy as np
import pytest
from made_up import SOURCE, Run, cell, error, right, wrong
from tfmatrix.bug_report import reported_row
from tfmatrix.bug_report.privacy import Privacy
from tfmatrix.bug_report.script import writing
from tfmatrix.errors import Problem
from tfmatrix.judge.rows import judge
from tfmatrix.plan import axes, kinds, modes
from tfmatrix.store.documents import CaseRecord, Evidence, Manifest, StoredArray
from tfmatrix.store.results import Results
from tfmatrix.worker.shared.messages import CaseFacts, Cause

WHOLE_CASE = f"{SOURCE}\n\ndef build():\n    pass\n\n\ndef reference(x):\n    return __file__\n"


def script_of(run, kind="case", entry="case.py", options=None):
    """Write the script for the one case of a made-up run."""
    ((name, case_modes),) = run.modes.items()
    contents = {"case.py": run.source.encode(), **run.files}
    case = CaseRecord(
        name=name,
        kind=kind,
        entry=entry,
        files={place: run.store.put_blob(data) for place, data in contents.items()},
        import_path=["."],
        modes=list(case_modes),
        options=options or {},
    )
    cells = list(run.cells.values())
    manifest = Manifest(tfmatrix="0", created="", baseline=cells[0].id, cells=cells, cases=[case], arms=run.arms)
    results = Results(manifest, run.store)
    subject = reported_row.choose(results, judge(results))
    return writing.write(results, subject, Privacy.hiding({}), about=["A title"]).text


def flat_script_of(run, **options):
    run.arms = [arm.model_copy(update={"fixture": None}) for arm in run.arms]
    return script_of(run, kinds.SCRIPT.name, options={"outputs": ["y"], **options})


def with_fields(run, function, **fields):
    return run.evidence(function).model_copy(update=fields)


@pytest.fixture
def run(tmp_path):
    return Run(tmp_path / "results")


# ---- Scripts of every shape

OUTPUTS = {
    "plain": lambda x: {"y": x},
    "complex": lambda x: {"y": x.astype(np.complex64)},
    "huge": lambda x: {"y": np.where(np.arange(x.size) == 0, np.float32(-1e9), x)},
    "words": lambda x: {"y": np.array([x.tobytes()[:4]], object)},
    "wider": lambda x: {"y": x.astype(np.float64 if x[0] < 0 else np.float32)},
    "absent": lambda x: {"y": np.ones(1), **({"more": x} if x[0] < 0 else {})},
    "sparse": lambda x: {"y/values": x, "y/dense_shape": np.ones(1)},
    "gradient": lambda x: {"grads/w": x},
    "variable": lambda x: {"variables/w": x},
    "loaded": lambda x: {"loaded/w": x},
    "slot": lambda x: {"variables/optimizer/w/momentums": x},
}
CHECKS = ("mode", "baseline", "reference", "same", "repeat", "error", "crash")


def give_variables(run, paths):
    stored = StoredArray(dtype="float32", shape=[2], blob=run.store.put_blob(bytes(8)))
    run.fixture = run.fixture.model_copy(update={"variables": dict.fromkeys(paths, stored)})


def add_fault(run, check, place, case_modes, outputs, chance, **fields):
    """Add the arms that make a row fail in the way that `check` names."""
    first, second = case_modes

    def doubled(x):  # so that no output shares its blob with the input
        return outputs(2 * x)

    def negated(x):
        return outputs(-x)

    def paired(x):
        return {"left": x, "right": -x}

    sound = with_fields(run, doubled, **fields)
    faulty = with_fields(run, negated, **fields)
    if check == "mode":
        run.add("a", place, **{first: sound, second: faulty})
    elif check == "baseline":
        run.add("a", cell("2.19.0", threads=3), **{first: sound}).add("a", place, **{first: faulty})
    elif check == "reference":
        run.add("a", place, **{first: faulty, modes.REFERENCE: sound})
    elif check == "same":
        run.add("a", place, **{first: with_fields(run, paired, same=[("left", "right")], **fields)})
    elif check == "repeat":
        run.add("a", place, **{first: with_fields(run, lambda x: outputs(x * chance.uniform(1, 9)), **fields)})
    elif check == "error":
        cause = chance.choice([Cause.EXCEPTION, Cause.SCRIPT_EXIT])
        run.add("a", place, **{first: error(cause=cause.value, **fields)})
    else:
        limit = chance.choice([{}, {"timeout": 2.5}, {"memory": 1e9}])
        run.add("a", place, **{first: Evidence(status="crash", limit=limit, **fields)})


def random_script(folder, seed):
    """Write a script. Any 77 seeds in a row have each kind of output with each check, and the rest is by chance."""
    chance = random.Random(seed)
    check = CHECKS[seed % len(CHECKS)]
    output_kind = list(OUTPUTS)[seed % len(OUTPUTS)]
    outputs = OUTPUTS[output_kind]
    is_about_variables = output_kind in ("gradient", "variable", "loaded", "slot")

    def sometimes():
        return chance.random() < 0.3

    files = {"layers.py": b""} if sometimes() else {}
    source = WHOLE_CASE + ("MODEL = None\n" if sometimes() else "")
    run = Run(folder, size=1100 if sometimes() else 8, source=source, files=files)
    version = chance.choice(["1.15.5", "2.2.3", "2.22.0"])
    place = cell(version, determinism=sometimes(), threads=chance.choice(["default", 2]))

    if check in ("baseline", "repeat", "error", "crash") and not is_about_variables and sometimes():
        add_fault(run, check, place, (kinds.SCRIPT.own_mode, ""), outputs, chance)
        return flat_script_of(run)

    kind = kinds.MODEL if check != "reference" and sometimes() else kinds.CASE
    fields = {"facts": CaseFacts(steps=9 if sometimes() else 1, wrap=not sometimes(), reseed=sometimes())}
    if is_about_variables or sometimes():
        untracked = ["untracked"] if sometimes() else []
        give_variables(run, ["w", *untracked, "optimizer/iterations", "optimizer/w/momentums"])
        fields["facts"] = dataclasses.replace(fields["facts"], has_build=not sometimes())
        fields["random_layers"] = chance.choice([[], ["Dropout"], ["RandomFlip"]])
    in_tensorflow = [name for name in modes.MODES if not modes.is_converted(name)]
    case_modes = chance.sample([name for name in in_tensorflow if name not in kind.lacks_modes], 2)
    add_fault(run, check, place, case_modes, outputs, chance, **fields)

    if sometimes():  # as in a zip that the fixture did not fit into
        run.store.blob_path(run.fixture.inputs["x"].blob).unlink()
    if kind.is_source:
        return script_of(run)
    entry = chance.choice(["case.py", "folder"])  # only a Keras file is among its case's files
    return script_of(run, kind.name, entry, options=chance.choice([{}, {"signature": "serve"}]))


def unused_globals(script):
    """Find the script's own functions and constants that nothing reads, which ruff does not look for."""
    tree = ast.parse(script)
    read = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}
    stored = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and node.id.isupper()}
    functions = {node.name for node in tree.body if isinstance(node, ast.FunctionDef)}
    return (stored | functions) - read - {"build", "reference", "MODEL"}


@pytest.mark.parametrize("count", [77, pytest.param(770, marks=pytest.mark.exhaustive)])
def test_a_script_of_any_shape_is_python_3_7_with_no_undefined_or_unused_name(tmp_path, count):
    for seed in range(count):
        script = random_script(tmp_path / f"results-{seed}", seed)
        (tmp_path / f"shape_{seed}.py").write_text(script)
        ast.parse(script, feature_version=(3, 7))
        assert "given." not in script and not unused_globals(script), seed

    options = ["--isolated", "--no-cache", "--select", "F", "--target-version", "py37", "--output-format", "concise"]
    done = subprocess.run([sys.executable, "-m", "ruff", "check", *options, tmp_path], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_parts_are_read_and_never_imported(run):
    script_of(run.add("a", cell("2.21.0"), eager=right, graph=wrong))
    assert not [name for name in sys.modules if name.startswith("tfmatrix.bug_report.script.parts")]


# ---- What the case has


@pytest.mark.parametrize(
    ("facts", "line"),
    [
        (CaseFacts(wrap=False), "tf.config.run_functions_eagerly(True)"),
        (CaseFacts(reseed=True), "eager_context.context()._rng = "),
        (CaseFacts(steps=7), "for _ in range(7 - 1):"),
        (CaseFacts(has_build=True), "BUILT_MODEL = [build()]"),
    ],
)
def test_what_a_case_imports_reaches_its_script(tmp_path, facts, line):
    def script(facts):
        run = Run(tmp_path / "results", source=f"from keys import RESEED, STEPS, WRAP, build\n{SOURCE}")
        return script_of(run.add("a", cell("2.21.0"), eager=error(facts=facts)))

    assert line in script(facts)
    assert line not in script(CaseFacts())


def test_evidence_without_facts_falls_back_on_the_literals_of_the_case(tmp_path):
    run = Run(tmp_path / "results", source=f"WRAP = False\nRESEED = True\nSTEPS = 2 * 4\n{WHOLE_CASE}")
    script = script_of(run.add("a", cell("2.21.0"), eager=error()))
    for line in ("run_functions_eagerly(True)", "._rng = ", "range(STEPS - 1)", "[build()]"):
        assert line in script


def test_a_flat_script_gets_its_arguments(tmp_path):
    arguments = ["-n", 'it\'s "3"']
    run = Run(tmp_path / "results", source=f"import sys\nraise SystemExit(3 * (sys.argv[1:] == {arguments!r}))\n")
    run.add("a", cell("2.21.0"), script=error("CaseError", "in any words", cause=Cause.SCRIPT_EXIT.value))
    (tmp_path / "reproduce.py").write_text(flat_script_of(run, args=arguments))
    assert subprocess.run([sys.executable, tmp_path / "reproduce.py"], capture_output=True).returncode == 1


@pytest.mark.parametrize(("cause", "status"), [(Cause.SCRIPT_EXIT, 1), (Cause.CASE_RULE, 2)])
def test_a_flat_script_shows_its_exit_only_if_that_was_the_cause(tmp_path, cause, status):
    run = Run(tmp_path / "results", source="raise SystemExit(3)\n")
    run.add("a", cell("2.21.0"), script=error("CaseError", "in any words", cause=cause.value))
    (tmp_path / "reproduce.py").write_text(flat_script_of(run))
    assert subprocess.run([sys.executable, tmp_path / "reproduce.py"], capture_output=True).returncode == status


def test_only_an_output_that_one_side_lacks_may_be_absent(tmp_path):
    def script(graph):
        return script_of(Run(tmp_path / "results").add("a", cell("2.21.0"), eager=right, graph=graph))

    assert '"absent"' in script(lambda x: {"y": 2 * x})
    assert '"absent"' not in script(wrong)


def test_the_script_gives_way_where_the_case_has_the_same_name(tmp_path):
    source = f"import tensorflow.compat.v1 as tf\nLIMITS = LIMITS_ = verdict = np.__file__, __file__\n{WHOLE_CASE}"
    run = Run(tmp_path / "results", source=source)
    run.add("a", cell("2.21.0"), eager=lambda x: {"no verdict yet": x}, graph=lambda x: {"no verdict yet": -x})
    script = script_of(run)
    for text in ("import tensorflow as tf_", "LIMITS__ = {", "def verdict_(", '"no verdict yet"'):
        assert text in script
    assert "LIMITS = LIMITS_ = verdict = np.__file__, CASE_FILE" in script


# ---- New entries in the tables


def add_axis(monkeypatch, **fields):
    axis = axes.Axis(name="flavour", part=axes.Part.SETTING, default=axes.DEFAULT, types=(str,), **fields)
    monkeypatch.setitem(axes.AXES, axis.name, axis)


def test_a_new_axis_reaches_the_script(run, monkeypatch):
    add_axis(monkeypatch, variables=lambda value: {"FLAVOUR": value}, call=lambda value: f"tf.flavour({value!r})")
    script = script_of(run.add("a", cell("2.21.0", flavour="mint"), eager=error()))
    assert script.index('os.environ["FLAVOUR"] = "mint"') < script.index("import tensorflow")
    assert script.index("import tensorflow") < script.index("tf.flavour('mint')")


def test_a_new_axis_that_a_script_cannot_set_is_refused(run, monkeypatch):
    add_axis(monkeypatch)
    with pytest.raises(Problem, match="cannot set flavour to 'mint'"):
        script_of(run.add("a", cell("2.21.0", flavour="mint"), eager=error()))


def test_a_stored_value_never_becomes_code_by_way_of_a_call(run):
    with pytest.raises(Problem, match="cannot set threads"):
        script_of(run.add("a", cell("2.21.0", threads="1); print(1"), eager=error()))


def test_a_new_mode_with_a_known_runner_reaches_the_script(run, monkeypatch):
    mode = dataclasses.replace(modes.XLA, name="bare_xla", disables_grappler=True)
    monkeypatch.setitem(modes.MODES, mode.name, mode)
    script = script_of(run.add("a", cell("2.21.0"), eager=right, bare_xla=wrong))
    assert 'STEP_FUNCTION = tf.function(step, jit_compile=True) if MODE == "bare_xla" else step' in script
    assert 'if MODE == "bare_xla":\n    tf.config.optimizer.set_experimental_options' in script


@pytest.mark.parametrize("is_in_table", [True, False])
def test_a_mode_that_a_script_cannot_run_is_refused(run, monkeypatch, is_in_table):
    if is_in_table:
        monkeypatch.setitem(modes.MODES, "lite", modes.Mode(name="lite", runner="lite"))
    with pytest.raises(Problem, match="cannot run a step in the mode 'lite'"):
        script_of(run.add("a", cell("2.21.0"), eager=right, lite=wrong))


def test_a_kind_that_a_script_cannot_load_is_refused(run):
    with pytest.raises(Problem, match="kind 'notebook'"):
        script_of(run.add("a", cell("2.21.0"), eager=error()), kind="notebook")
