import re

import pytest

from support.project import example

pytestmark = pytest.mark.valgrind

ARRAY_BYTES = 200_000 * 8
PHASES = """
    #include <cstdlib>
    #include <vector>
    static void *xmalloc(size_t size) { return malloc(size); }
    int main() {
        void *early = xmalloc(300000);
        free(early);
        std::vector<char> late(1000000);
        void *kept = xmalloc(200000);
        _Exit(kept == nullptr);
    }
"""


def held(project, name, ran):
    path = str(project.root / name)
    return {
        site["line"]: site["bytes"] for site in ran.json["heap"]["sites"] if site["path"] == path
    }


@pytest.mark.parametrize("tool", ["massif", "dhat"])
async def test_the_three_arrays_carry_their_exact_sizes(editor, project, tool):
    await editor.start()
    editor.open("stream.c", example("stream.c"))
    await editor.run("stream.c", tool=tool)
    hints = await editor.hints("stream.c")
    for array in "abc":
        line = project.line("stream.c", f"{array} = malloc")
        assert hints[line].endswith(" · 1.6 MB at peak")
    hover = await editor.hover("stream.c", line)
    assert hover.startswith(f"**33% of the heap at the peak** ({ARRAY_BYTES:,} of 4,80")
    assert any(
        lens.title.endswith("% of the heap · 4.8 MB") for _, lens in await editor.lenses("stream.c")
    )


def test_a_peak_that_is_never_freed_is_charged_through_the_library_and_a_wrapper(project):
    project.write("main.cpp", PHASES)
    ran = project.run("--tool", "massif", "main.cpp")
    assert held(project, "main.cpp", ran) == {7: 1_000_000, 8: 200_000}
    assert ran.json["heap"]["peak"] == max(each["heap"] for each in ran.json["heap"]["snapshots"])
    text = project.cli("run", "--tool", "massif", "main.cpp").out
    assert "█" in text
    assert "Largest sampled" in text
    assert "main.cpp:7  1,000,000 B" in text


async def test_choosing_a_snapshot_moves_the_hints(editor):
    await editor.start(plug_in=True)
    editor.open("main.cpp", PHASES)
    await editor.run("main.cpp", tool="heap")
    rows = await editor.ask("tree", parent="snapshots")
    early = next(
        row for row in rows if hasattr(row, "location") and row.location.range.start.line == 4
    )
    await editor.command("setSnapshot", **vars(early.command.arguments[0]))
    await editor.settle()
    ((line, hint),) = (await editor.hints("main.cpp")).items()
    assert line == 5 and "% · 300,000 B at snapshot" in hint
    await editor.command("setSnapshot")
    await editor.settle()
    assert list(await editor.hints("main.cpp")) == [7, 8]


def test_stacks_the_time_unit_and_pages_are_options(project):
    project.write("main.cpp", PHASES)
    project.write("valgrind-lsp.toml", '[options]\nheap_stacks = true\nheap_time_unit = "B"')
    heap = project.run("--tool", "massif", "main.cpp").json["heap"]
    assert heap["time_unit"] == "B"
    assert max(each["stack"] for each in heap["snapshots"]) > 0
    project.write("valgrind-lsp.toml", "options.heap_pages = true")
    assert project.run("--tool", "massif", "main.cpp").json["heap"]["peak"] % 4096 == 0


def test_a_cut_massif_file_keeps_its_whole_snapshots(project):
    project.write("main.cpp", PHASES)
    whole = project.run("--tool", "massif", "--keep-reports", "raw", "main.cpp").json["heap"]
    project.write("cut", next((project.root / "raw").glob("*.out")).read_bytes()[:-30])
    ran = project.show("cut")
    assert (ran.json["status"], ran.json["heap"]["snapshots"][0]) == (
        "incomplete",
        whole["snapshots"][0],
    )
    assert len(ran.json["heap"]["snapshots"]) == len(whole["snapshots"]) - 1


def test_dhat_accounts_for_each_line_and_points_out_waste(project):
    project.write(
        "main.c",
        """
        #include <stdlib.h>
        int main(void) {
            char *idle = malloc(5000);
            int sum = 0;
            for (int i = 0; i < 1000; i++) {
                volatile int *brief = malloc(16);
                *brief = i;
                sum += *brief + *brief;
                free((void *)brief);
            }
            free(idle);
            return sum == 0;
        }
        """,
    )
    ran = project.run("--tool", "dhat", "main.c")
    assert (ran.code, ran.marks) == (
        0,
        [("main.c", 3, "HeapNeverUsed"), ("main.c", 6, "HeapShortLived")],
    )
    assert {finding["severity"] for finding in ran.findings} == {"hint"}
    assert "16,000 bytes in 1,000 blocks" in ran.findings[1]["message"]
    usage = next(site["usage"] for site in ran.json["heap"]["sites"] if site["line"] == 6)
    assert [usage[key] for key in ("blocks", "peak_bytes", "read", "written")] == [
        1000,
        16,
        8000,
        4000,
    ]
    assert ran.json["heap"]["peak"] == 5016


def test_memory_from_mmap_is_pointed_out_until_pages_are_counted(project):
    project.write(
        "main.c",
        """
        #include <stdlib.h>
        #include <sys/mman.h>
        static char *take(size_t size) {
            return mmap(0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        }
        int main(void) {
            for (int i = 0; i < 3; i++) munmap(take(40960000), 40960000);
            munmap(take(40960000), 20480000);
            take(40960000);
            abort();
        }
        """,
    )
    ran = project.run("--tool", "massif", "main.c")
    assert ran.json["status"] == "crashed"
    assert re.search(r"up to 61\.[45] MB with `mmap`", ran.notes)  # The loader maps a little too.
    assert "heap_pages" in ran.notes
    project.write("valgrind-lsp.toml", "options.heap_pages = true")
    assert "mmap" not in project.run("--tool", "massif", "main.c").notes
