import json
import shutil

import jsonschema_rs
import pytest

from support.programs import require_file
from support.project import LEAK, REPOSITORY, Project


@pytest.fixture
def elsewhere(project, tmp_path):
    project.write("src/main.c", LEAK)
    project.write("valgrind-lsp.toml", "")
    assert project.run("--output", "baseline.json", "src/main.c").code == 1
    return Project(shutil.copytree(project.root, tmp_path / "another checkout"))


def against_baseline(project, text, *flags):
    project.write("src/main.c", text)
    return project.run("--baseline", "baseline.json", *flags, "src/main.c")


def test_a_baseline_passes_elsewhere_after_lines_have_moved(elsewhere):
    ran = against_baseline(elsewhere, "\n\n\n" + LEAK)
    assert (ran.code, [finding["state"] for finding in ran.findings]) == (0, ["unchanged"])


def test_a_second_leak_in_the_same_function_is_new(elsewhere):
    ran = against_baseline(
        elsewhere,
        LEAK.replace("int main(void) {", "int main(void) {\n!malloc(5) ? exit(0) : (void)0;"),
    )
    assert ran.code == 1
    assert sorted((f["bytes"], f["state"]) for f in ran.findings) == [(5, "new"), (40, "unchanged")]


def test_a_mended_leak_is_fixed(elsewhere):
    ran = against_baseline(elsewhere, LEAK.replace("lost = NULL", "free(lost)"))
    assert (ran.code, [finding["bytes"] for finding in ran.json["fixed"]]) == (0, [40])


def test_a_baseline_that_does_not_fit_is_no_verdict(elsewhere):
    assert "is from memcheck" in against_baseline(elsewhere, LEAK, "--tool", "drd").err
    assert elsewhere.run("--baseline", "absent.json", "src/main.c").code == 2


def test_a_json_result_from_another_checkout_is_shown_on_this_ones_files(elsewhere):
    (finding,) = elsewhere.show("baseline.json").findings
    assert finding["path"] == str(elsewhere.root / "src/main.c")


async def test_the_editor_compares_with_the_previous_run(editor):
    await editor.start()
    await editor.check("main.c", LEAK)
    assert (await editor.check("main.c", "\n" + LEAK)).endswith("1 error")
    overrun = LEAK.replace("lost = NULL", "lost[40] = 0; free(lost)")
    assert (await editor.check("main.c", overrun)).endswith("1 error, 1 new, 1 fixed")


def test_sarif_is_valid_with_relative_paths_stacks_and_fingerprints(project):
    schema = require_file(REPOSITORY / ".tools/sarif-schema.json")
    project.write("valgrind-lsp.toml", "")
    project.write(
        "a b/é.c",
        LEAK.replace("lost = NULL;", "lost[40] = 0;\n        lost = malloc(1);\n        lost = 0;"),
    )
    document = json.loads(project.cli("run", "--format", "sarif", "a b/é.c").out)
    # The published schema has a stray bracket in its pattern for languages.
    published = schema.read_text(encoding="utf-8-sig").replace("{2}]?$", "{2}$")
    jsonschema_rs.validate(json.loads(published), document)
    results = document["runs"][0]["results"]
    leak = results[1]  # The bad write comes first.
    place = leak["locations"][0]["physicalLocation"]
    assert place["artifactLocation"]["uri"] == "a%20b/%C3%A9.c"
    assert place["region"] == {"startLine": 3, "endLine": 3, "startColumn": 27, "endColumn": 37}
    assert all(result["stacks"][0]["frames"] for result in results)
    assert len({result["partialFingerprints"]["valgrindLsp/v1"] for result in results}) == 3
    hashed = leak["partialFingerprints"]["primaryLocationLineHash"]
    rest = (project.root / "a b/é.c").read_text().split("\n", 2)[2].replace(" ", "") + "\uffff"
    total = sum(ord(each) * 37 ** (99 - place) for place, each in enumerate(rest[:100]))
    assert hashed == f"{total % 2**64:x}:1"


def test_a_known_leak_that_gains_a_caller_is_new_and_one_that_loses_one_is_not(project):
    helper = "#include <stdlib.h>\nvoid make(void) { char *volatile p = malloc(5); p = 0; }\n"
    callers = (
        "void one(void) { make(); }\nvoid two(void) { make(); }\nvoid three(void) { make(); }\n"
    )
    project.write("src/main.c", helper + callers + "int main(void) { one(); two(); }")
    project.run("--output", "baseline.json", "src/main.c")
    for calls, code in (("one();", 0), ("two();", 0), ("one(); three();", 1)):
        assert (
            against_baseline(project, f"{helper}{callers}int main(void) {{ {calls} }}").code == code
        )


def test_known_leaks_are_not_new_when_they_move_to_a_wrappers_callers(project):
    text = """
        #include <stdlib.h>
        static void *volatile latest;
        static void make(int size) { latest = malloc(size); latest = 0; }
        static void one(void) { make(1); }
        int main(void) {
            one();
            make(2);
        }
    """
    project.write("main.c", text)
    before = project.run("main.c")
    project.write("known.json", before.out)
    project.write("valgrind-lsp.toml", 'allocators = ["make"]')
    after = project.run("main.c", "--baseline", "known.json")
    assert (len(before.findings), len(after.findings), after.code) == (1, 2, 0)
