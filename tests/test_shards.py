"""Parts of a matrix, from machines with caches of their own."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from made_up import NOT_RUN, UNSUPPORTED, Run, cell, right, wrong
from support import IMAGE_PREFIX, docker, program
from tfmatrix.cli.main import run as tfmatrix

UNREPEATABLE = """
import os
def inputs():
    return {"x": np.frombuffer(os.urandom(8), np.uint8) / 7}
def step(x):
    return x * 3
"""


def clone(project, name):
    other = project.sibling(name)
    shutil.copytree(project.folder, other.folder, dirs_exist_ok=True)
    return other


@pytest.mark.tensorflow
def test_x86_and_emulated_arm_as_two_shards(project, base_image):
    project.copy_cases("cast_nan_to_int", "mlp_step")
    project.matrix(top='modes = ["eager"]', axes='platform = ["linux/amd64", "linux/arm64"]')
    assert "emulate = true" in project.run(status=1).one("mlp_step", against="repeat", platform="linux/arm64")["detail"]
    project.matrix(top='modes = ["eager"]\nemulate = true', axes='platform = ["linux/amd64", "linux/arm64"]')
    project.tfmatrix("freeze", "--out", "frozen")
    arm = clone(project, "arm")
    project.run("--cell", "platform=linux/amd64", "--fixtures", "frozen", "--out", "x86")
    arm.run("--cell", "platform=linux/arm64", "--fixtures", "frozen", "--out", "arm", "--backend", "docker")
    table = project.tfmatrix("merge", "x86", arm.folder / "arm", "--out", "merged").stdout
    rows = project.rows("merged")
    assert rows.one("cast_nan_to_int", "eager", "baseline", emulated=True)["verdict"] == "diverges"
    rows.where("mlp_step").assert_agree()
    cells = json.loads(project.tfmatrix("report", "merged", "--format", "json").stdout)["cells"]
    identity = cells[1]["recorded"]["runtime"]  # it is part of the key under which evidence is reused
    assert identity["base"] == docker("inspect", "--format", "{{.Id}}", f"{IMAGE_PREFIX}-base:arm64")
    assert identity["emulator"].endswith("-cpu cortex-a72")
    assert "(emulated)" in table and "(emulated)" in (project.folder / "merged/table.md").read_text()


def test_parts_without_one_fixture_are_incomparable_and_a_missing_part_did_not_run(stub):
    stub.case("drawn", UNREPEATABLE)
    stub.matrix(top='modes = ["eager"]', axes="threads = [1, 2, 3]")
    other = clone(stub, "other")
    assert {row["cell"]["threads"] for row in stub.run("--cell", "threads=1")} == {1}
    other.run("--cell", "threads=2")
    stub.tfmatrix("merge", "results", other.folder / "results", "--out", "merged")
    row = stub.rows("merged").one(against="baseline", threads=2)
    assert row["verdict"] == "incomparable" and "--fixtures" in row["detail"]
    assert {row["verdict"] for row in stub.rows("merged").where(threads=3)} == {"not-run"}
    stub.tfmatrix("report", "merged", "--check", status=1)


def test_the_workflow_passes_actionlint(project):
    hosts = '[[cell]]\nplatform = "linux/arm64"\n[[cell]]\nhost = "mini"\n'
    hosts += '[hosts.mini]\nssh = "mini"\nplatform = "macos/arm64"'
    project.write("train.py", "")
    project.matrix(cases='["resnet50", { capture = "train.py" }]', top='pass_env = ["DATA_TOKEN"]', axes=hosts)
    text = project.tfmatrix("workflow").stdout
    assert "DATA_TOKEN: ${{ secrets.DATA_TOKEN }}" in text
    assert text.count("--unprotected") == 4
    assert {"ubuntu-24.04", "ubuntu-24.04-arm", "macos-15"} == set(re.findall(r"runs-on: (\S+)", text))
    subprocess.run([program("actionlint"), project.write("tfmatrix.yml", text)], check=True)


@pytest.mark.tensorflow
def test_the_workflows_jobs_give_the_table_of_one_run(project):
    project.case("drawn", UNREPEATABLE)
    project.copy_cases("leaky_slope_above_one")
    project.matrix(axes="onednn = [true, false]")
    jobs = dict(
        re.findall(r"(?ms)^  ([\w-]+):\n(.*?)(?=^  \S|\Z)", project.tfmatrix("workflow").stdout.partition("jobs:")[2])
    )
    artifacts, summary, statuses = project.folder.parent / "artifacts", project.folder.parent / "summary.md", {}
    for name, job in jobs.items():
        runner = clone(project, name)
        variables = {
            **runner.env,
            "GITHUB_STEP_SUMMARY": str(summary),
            "PATH": f"{Path(sys.executable).parent}:{runner.env['PATH']}",
        }
        for step in job.split("      - ")[1:]:
            given = dict(re.findall(r"(?m)^ {10}(\w+): (.*)$", step))
            if "download-artifact" in step:
                for artifact in artifacts.glob(given.get("name") or given["pattern"]):
                    shutil.copytree(
                        artifact, runner.folder / given["path"] / ("" if "name" in given else artifact.name)
                    )
            elif "upload-artifact" in step:  # which leaves hidden files out
                shutil.copytree(
                    runner.folder / given["path"], artifacts / given["name"], ignore=shutil.ignore_patterns(".*")
                )
            elif "run: |" in step:
                script = step.partition("run: |")[2]
                statuses.setdefault(name, []).append(
                    subprocess.run(["bash", "-ec", script], cwd=runner.folder, env=variables).returncode
                )
    assert statuses == {"freeze": [0], "linux-amd64": [0], "merge": [0, 0, 1]}
    project.run("--fixtures", artifacts / "fixtures", status=1)
    of_one_run = (project.folder / "results/table.md").read_text()
    assert summary.read_text().replace(" tfmatrix-out/results ", " ") == of_one_run


@pytest.mark.parametrize(
    ("earlier", "later", "status"),
    [
        ({"graph": right, "reference": UNSUPPORTED}, {"graph": wrong}, 1),  # as the first release stored many a case
        ({"graph": right, "reference": right}, {"graph": wrong}, 1),
        ({"graph": right, "reference": right}, {"graph": right, "reference": NOT_RUN}, 0),
    ],
)
def test_a_reference_does_not_make_an_earlier_part_outrank_a_whole_later_one(tmp_path, earlier, later, status):
    first = Run(tmp_path / "earlier").add("one", cell("2.21.0"), eager=right, **earlier).write()
    second = Run(tmp_path / "later").add("one", cell("2.21.0"), eager=right, **later).write()
    assert tfmatrix(["merge", str(first), str(second), "--out", str(tmp_path / "merged")]) == 0
    assert tfmatrix(["report", str(tmp_path / "merged"), "--check"]) == status
