"""What users stored with a release still opens whole. `released/1` was written by version 1."""

import json
import shutil
from pathlib import Path

import pytest

from valgrind_lsp.workspace import answers
from valgrind_lsp.workspace.folders import state_folder

RELEASED = Path(__file__).with_name("released") / "1"


@pytest.fixture
def checkout(project):
    shutil.copytree(RELEASED, project.root, dirs_exist_ok=True)
    return project


@pytest.mark.parametrize("tool", ["memcheck", "callgrind", "massif", "dhat", "openmp"])
def test_a_result_is_shown_whole_and_moves_to_this_checkout(checkout, tool):
    stored = checkout.read(f"{tool}.json").replace('"/project', f'"{checkout.root}')
    shown, expected = checkout.show(f"{tool}.json").json, json.loads(stored)
    for document in (shown, expected):  # The order of a profile's calls means nothing.
        document.get("profile", {}).get("calls", []).sort(key=str)
    assert shown.pop("note_codes") == ["quoted"] * len(expected["notes"])
    assert shown == expected


def test_its_configuration_and_baselines_still_serve(checkout):
    ran = checkout.run("app", "--baseline", "memcheck.json")
    assert (ran.code, [finding["state"] for finding in ran.findings]) == (0, ["unchanged"])
    gate = ["--tool=callgrind", "--function=sum", "--baseline=callgrind.json", "--max-increase=50"]
    assert checkout.run("app", *gate).code == 0
    assert checkout.run("app", *gate, "--", "twice").code == 1


def test_remembered_answers_are_recalled():
    shutil.copytree(RELEASED / "answers", state_folder() / "answers")
    recalled = answers.recall(Path("/project"))
    assert (recalled.run_on_save, recalled.choices) == (True, {"program": ["app"]})
    (saved,) = json.loads(next(RELEASED.glob("answers/*.json")).read_text())["kept"].values()
    assert recalled.kept["app"].args == ["one", "two"]
    assert answers.input_file(Path("/project"), saved["input"]).read_bytes() == b"typed\n"
