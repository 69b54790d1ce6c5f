import re
import typing
from pathlib import Path

import msgspec
import pytest

from support.project import LEAK, REPOSITORY
from valgrind_lsp.model.notes import FrontEnd, kinds_of_note
from valgrind_lsp.model.stack import Location

SAMPLES = {str: "x", int: 2, float: 2.0, bool: True, Path: Path("x"), Location: Location(Path(), 1)}


def sample(annotation):
    if annotation in SAMPLES:
        return SAMPLES[annotation]
    parts = [sample(each) for each in typing.get_args(annotation) if each not in (..., type(None))]
    return tuple(parts) if typing.get_origin(annotation) is tuple else parts[0]


@pytest.mark.parametrize("front_end", FrontEnd)
def test_every_kind_of_note_is_a_sentence(front_end):
    for kind in kinds_of_note():
        note = kind(**{field.name: sample(field.type) for field in msgspec.structs.fields(kind)})
        assert re.fullmatch(r"[^{}]*[.x]", note.worded(front_end)), kind


def test_no_code_that_was_published_is_gone():
    published = (REPOSITORY / "tests/released/note-codes.txt").read_text().split()
    assert set(published) <= {kind.__struct_config__.tag for kind in kinds_of_note()}


def test_codes_stand_beside_the_notes_and_survive_storing(project):
    project.write("main.c", LEAK.replace("return 0", "return 3"))
    ran = project.run("main.c")
    assert ran.json["note_codes"] == ["exited-early", "which-build"]
    assert "status 3" in ran.json["notes"][0]
    assert (
        project.show(project.write("r.json", ran.out)).json["note_codes"] == ran.json["note_codes"]
    )
    project.write("main.c", "int main(void) { broken }")
    assert project.run("main.c").json["note_codes"] == ["build-failed"]
