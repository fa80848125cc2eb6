"""What a case has is found by importing it, so it does not matter how the case came to have it."""

import pytest
from support import BASELINE, NEW

WRONG_STEP = """
def inputs():
    return {"x": np.random.normal(size=8).astype(np.float32)}
def step(x):
    return {"y": 2 * x}
"""
SHARED = "def reference(x):\n    return {'y': 3 * x}\n"
WAYS_TO_HAVE_A_REFERENCE = {
    "parentheses": "from shared import (reference)",
    "several_lines": "from shared import (\n    reference  # the truth\n)",
    "star": "from shared import *",
    "unpacked": "import shared\n[reference] = [shared.reference]",
    "walrus": "import shared\n(reference := shared.reference)",
    "attribute": "import shared, sys\nsetattr(sys.modules[__name__], 'refer' + 'ence', shared.reference)",
    "conditional": "if True:\n    from shared import reference",
}
WAYS_TO_HAVE_NONE = {
    "comment": "# def reference(x):",
    "deleted": "from shared import reference\ndel reference",
    "none": "reference = None",
}


def test_a_reference_gets_its_row_however_it_is_defined(stub):
    stub.write("shared.py", SHARED)
    for name, line in (WAYS_TO_HAVE_A_REFERENCE | WAYS_TO_HAVE_NONE).items():
        stub.case(name, f"{line}\n{WRONG_STEP}")
    stub.matrix(top='files = ["shared.py"]\nmodes = ["eager"]')
    found = {row["case"]: row["verdict"] for row in stub.run(status=1).where(against="reference")}
    assert found == dict.fromkeys(WAYS_TO_HAVE_A_REFERENCE, "diverges")


def test_each_cell_says_for_itself_what_the_case_has(stub):
    stub.write("shared.py", SHARED)
    stub.case("newer", f"if os.environ['STUB_TENSORFLOW'] == '2.22.0':\n    from shared import reference\n{WRONG_STEP}")
    stub.matrix(f"[{BASELINE}, {NEW}]", top='files = ["shared.py"]\nmodes = ["eager"]')
    row = stub.run(status=1).one(against="reference")
    assert (row["cell"]["tensorflow"], row["verdict"]) == ("2.22.0", "diverges")


def test_an_arm_does_not_pass_alone_where_the_description_failed(stub):
    """Only an arm has STUB_RUNNER, so in the new cell the case imports for its arms and not for its description."""
    stub.case("odd", f"assert os.environ['STUB_TENSORFLOW'] != '2.22.0' or 'STUB_RUNNER' in os.environ\n{WRONG_STEP}")
    stub.matrix(f"[{BASELINE}, {NEW}]", top='modes = ["eager"]')
    rows = stub.run(status=1)
    assert rows.one(against="baseline")["verdict"] == "identical"
    assert rows.one(against="reference", tensorflow="2.22.0")["verdict"] == "error"


NOT_FOR_XLA = """
@tf.function
def as_text(x):
    return tf.strings.length(tf.strings.as_string(x))
def inputs():
    return {"x": np.arange(4, dtype=np.int32)}
def step(x):
    return {"y": as_text(x)}
"""
WAYS_NOT_TO_WRAP = {
    "literal": "WRAP = False",
    "imported": "from shared import WRAP",
    "computed": "WRAP = tf.__version__ == 'none'",
    "indented": "if True:\n    WRAP = 0",
}
WAYS_TO_MAKE_A_FUNCTION = {
    "partial": "functools.partial(as_text)",
    "object": "type('Text', (), {'__call__': lambda self, x, inner=as_text: inner(x)})()",
    "layer": "tf.keras.layers.Lambda(as_text)",
}


@pytest.mark.tensorflow
def test_a_mode_reaches_a_cases_own_functions_however_wrap_is_set(project):
    project.write("shared.py", "WRAP = False\n")
    for name, line in WAYS_NOT_TO_WRAP.items():
        project.case(name, f"{line}\n{NOT_FOR_XLA}")
    # This one imports in eager mode alone, and has to be described all the same.
    calls_at_import = "@tf.function\ndef one():\n    return float(tf.ones(()).numpy())\nONE = one()\n"
    project.case("eager_import", f"{calls_at_import}from shared import WRAP\ndef step():\n    return ONE\n")
    dies_when_traced = "import os\ntf.function(lambda: tf.executing_eagerly() or os._exit(1))()\nWRAP = False\n"
    project.case("eager_survives", f"{dies_when_traced}def step():\n    return 1.5\nreference = step\n")
    for name, function in WAYS_TO_MAKE_A_FUNCTION.items():
        own = NOT_FOR_XLA.replace("@tf.function\n", "") + f"as_text = tf.function({function})\n"
        project.case(name, f"import functools\nWRAP = False\n{own}")
        project.case(f"{name}_wrapped", f"import functools\n{own}")
    project.matrix(top='files = ["shared.py"]\nmodes = ["eager", "xla"]')

    rows = project.run(status=1)
    for name in ("eager_import", "eager_survives"):
        rows.where(name, "eager").assert_agree()
    for name in WAYS_TO_MAKE_A_FUNCTION:
        assert "add `WRAP = False`" in rows.one(f"{name}_wrapped", "eager")["detail"]
    for name in WAYS_NOT_TO_WRAP | WAYS_TO_MAKE_A_FUNCTION:
        rows.where(name, "eager").assert_agree()
        row = rows.one(name, "xla")
        assert row["verdict"] == "error" and "XLA" in row["detail"]
