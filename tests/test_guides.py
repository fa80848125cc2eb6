"""Follow each guide. A command exits 0 unless its comment says otherwise, and quoted output is real."""

import re
import shlex
import shutil

import pytest
from known_run import known, reproduce  # noqa: F401
from support import ROOT

pytestmark = pytest.mark.tensorflow


def perform(project, line):
    command, _, status = line.partition("# exit ")
    command, _, target = command.partition(" > ")
    program, *words = shlex.split(command)
    if program == "python":
        return reproduce(project, project.folder / words[0], "2.22.0", int(status or 0))
    assert program == "tfmatrix"
    printed = project.tfmatrix(*words, status=int(status or 0)).stdout
    assert printed
    return "" if target else printed


@pytest.mark.parametrize("guide", ["upgrade", "bug-report", "formats"])
def test_the_guide_works_as_written(known, project, guide):  # noqa: F811
    shutil.copytree(known.folder, project.folder, dirs_exist_ok=True)
    project.env = known.env  # its cache has every arm already
    matrix, printed = "", ""
    blocks = re.findall(r"(?ms)^```(\w+)\n(.*?)^```", (ROOT / f"docs/{guide}.md").read_text())
    assert any(language == "sh" for language, _ in blocks)
    for language, text in blocks:
        if language == "toml":
            matrix = text if text.startswith("cases") else f"{matrix}\n{text}"
            project.write("matrix.toml", matrix)
        elif language == "sh":
            printed = "".join(perform(project, line) for line in text.splitlines())
        else:
            assert text in printed
