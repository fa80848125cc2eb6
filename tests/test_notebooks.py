"""A notebook is its code cells, as IPython would read them."""

import json
import subprocess
import sys

import pytest
from tfmatrix.errors import Problem
from tfmatrix.plan import notebooks
from tfmatrix.worker.shared import notebook_cells


def code(source, **more):
    return {"cell_type": "code", "source": source, "metadata": {}, "outputs": [], "execution_count": 1, **more}


def saved(folder, *cells, encoding="utf-8", language="python"):
    metadata = {"kernelspec": {"name": "any", "display_name": "any", "language": language}}
    body = {"nbformat": 4, "nbformat_minor": 2, "metadata": metadata, "cells": list(cells)}
    path = folder / "study.ipynb"
    path.write_text(json.dumps(body, ensure_ascii=False), encoding=encoding)
    return path


def printed_by(path):
    script = path.with_suffix(".py")
    script.write_text(notebooks.as_script(path).source, encoding="utf-8")
    done = subprocess.run([sys.executable, "-S", script], cwd=path.parent, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_a_cell_shows_its_last_value_as_in_jupyter(tmp_path):
    path = saved(
        tmp_path,
        {"cell_type": "markdown", "source": "print('prose')", "metadata": {}},
        code(["x = 2\r\n", "x + 1  # shown"]),
        code("x + 2;"),
        code("print('printed')"),
        code("é = 'é'; (x +\n  3)"),
        code("display(x)"),
        code("1 / 0", metadata={"tags": ["skip-execution"]}),
        encoding="utf-8-sig",
    )
    assert printed_by(path) == ["3", "printed", "5", "2"]


def test_shell_lines_are_skipped_with_a_note_that_does_not_quote_their_arguments(tmp_path):
    path = saved(
        tmp_path,
        code("%pip install secret-package\n%matplotlib inline"),
        code("for n in range(2):\n    !touch made \\\n      too\n    print(n)"),
        code("found = !ls\nlen(found)"),
        code("%%bash\ntouch made"),
        code('text = """\n!kept\n"""\nprint(text, 7 %\n4)'),
    )
    assert printed_by(path) == ["0", "1", "0", "!kept", "3"]
    assert not (tmp_path / "made").exists()
    assert notebooks.as_script(path).notes == [
        "the notebook's shell lines and magics were skipped: %pip, !touch, !ls, %%bash"
    ]


def test_magics_that_hold_code_or_set_it_up_take_effect(tmp_path):
    path = saved(
        tmp_path,
        code("%%writefile helper.py\nVALUE = 4"),
        code("from __future__ import annotations\nimport helper, os"),
        code("%env COLOUR=blue\n%time a = helper.VALUE"),
        code("%%time\nb: undefined = a + 1\n!echo no\nb"),
        code("%%capture out\nc = b + 1\nc"),
        code("%timeit -n 1 -r1 print(c, os.environ['COLOUR'])"),
        code("total = %time c + 1\ntotal"),
    )
    assert printed_by(path) == ["5", "6", "blue", "7"]


def test_what_the_cells_once_printed_is_no_part_of_the_script(tmp_path):
    output = {"output_type": "stream", "name": "stdout", "text": "private"}
    with_output = notebooks.as_script(saved(tmp_path, code("x = 1", outputs=[output], execution_count=9)))
    assert with_output == notebooks.as_script(saved(tmp_path, code("x = 1")))


def test_a_line_of_the_script_is_traced_back_to_its_cell(tmp_path):
    cells = [code("x = 1\nx"), code(""), code("\n \n!ls\nfirst = 1"), code("%%time\n# a remark\nsecond = 2")]
    lines = notebooks.as_script(saved(tmp_path, *cells)).source.splitlines()
    assert notebook_cells.place_words(lines, lines.index("first = 1") + 1) == "code cell 3, line 4"
    assert notebook_cells.place_words(lines, lines.index("second = 2") + 1) == "code cell 4, line 3"
    assert notebook_cells.place_words(lines, 1) == ""


@pytest.mark.parametrize("text", ["", "[]", "<<<<<<< HEAD\n{}", '{"nbformat": 4, "cells": 3}'])
def test_a_damaged_notebook_is_named(tmp_path, text):
    (tmp_path / "bad.ipynb").write_text(text)
    with pytest.raises(Problem, match="bad.ipynb is not a notebook"):
        notebooks.as_script(tmp_path / "bad.ipynb")


def test_a_notebook_with_no_python_is_refused(tmp_path):
    with pytest.raises(Problem, match="no code cell"):
        notebooks.as_script(saved(tmp_path, code(" ")))
    with pytest.raises(Problem, match="for R"):
        notebooks.as_script(saved(tmp_path, code("x <- 1"), language="R"))
