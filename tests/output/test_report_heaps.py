"""The report's heaps, against arithmetic and Valgrind's own files."""

import json
import re

import lxml.html
import pytest

BEFORE = """
    #include <stdlib.h>
    void *volatile kept;
    void table(void) {
        kept = malloc(4000);
        kept = malloc(900000);
    }
    void cache(void) { kept = malloc(50000); }
    int main(void) { table(); cache(); }
"""
AFTER = """
    #include <stdlib.h>
    void *volatile kept;
    void queue(void) { kept = malloc(7000); }

    void table(void) {
        kept = malloc(4000);
        kept = malloc(300000);
    }
    int main(void) { table(); queue(); }
"""


def page_of(project, *words):
    return lxml.html.fromstring(project.cli(*words, "--format", "html").out)


def words_in(element):
    return " ".join(" ".join(element.itertext()).split())


def rows(page, title):
    return [words_in(row) for row in page.xpath("//*[@aria-label=$t]//tbody/tr", t=title)]


@pytest.mark.valgrind
@pytest.mark.parametrize("tool", ["massif", "dhat"])
def test_changes_by_function_and_line_survive_moved_lines(project, tool):
    run = ("run", "--tool", tool, "--opt-level", "0", "main.c")
    project.write("main.c", BEFORE)
    project.cli(*run, "--format", "json", "--output", "before.json")
    project.write("main.c", AFTER)
    page = page_of(project, *run, "--baseline", "before.json")
    assert "Peak: 954.0 kB before, 311.0 kB now" in words_in(page.find_class("total")[0])
    assert [row.replace("\N{MINUS SIGN}", "-") for row in rows(page, "Changes by function")] == [
        "table main.c 904.0 kB 304.0 kB -600.0 kB (66.4%)",
        "cache main.c 50.0 kB 0 B -50.0 kB (gone)",
        "queue main.c 0 B 7.0 kB +7.0 kB (new)",
    ]
    lines = [re.search(r"(was )?main.c:\d+", row)[0] for row in rows(page, "Changes by line")]
    assert lines == ["main.c:7", "was main.c:7", "main.c:3"]
    bars = page.find_class("heap-flame")[0].xpath(".//button")
    assert {bar.text.strip(): bar.get("class") for bar in bars} == {
        **dict.fromkeys(["all", "main", "table", "cache"], "got-better"),
        "queue": "got-worse",
    }


@pytest.mark.valgrind
def test_a_dhat_file_with_no_lines_and_mangled_names_has_a_row_for_each_function(project):
    source = """
        #include <cstdlib>
        namespace app {
        char *volatile kept;
        void often(int n) { kept = (char *)malloc(16); *kept = n; n = *kept; free(kept); }
        void unread() { kept = (char *)malloc(5000); *kept = 1; }
        }
        int main() { app::unread(); for (int i = 0; i < 300; i++) app::often(i); }
    """
    project.write("main.cpp", source)
    project.tool("g++", "main.cpp", "-o", "app")
    project.tool("valgrind", "--tool=dhat", "--demangle=no", "--dhat-out-file=out", "./app")
    assert "_ZN3app5oftenEi" in project.read("out")
    (often,) = [point for point in json.loads(project.read("out"))["pps"] if point["tbk"] == 300]
    page = page_of(project, "show", "out")
    assert rows(page, "Most often allocated")[0] == "app::often app 300 4.8 kB"
    assert rows(page, "Short-lived") == [f"app::often app 300 {often['tl'] // 300:,}"]
    assert "app::unread app 5.0 kB 1 B" in rows(page, "Never read")
    assert not any("often" in row for row in rows(page, "Never read"))
    assert "app::unread  5,000 B" in project.cli("show", "out").out


def test_the_json_of_rusts_dhat_crate_has_microseconds_and_no_accesses(project):
    project.write("src/main.rs", "fn main() {\n    let ones = vec![1u8; 500];\n}\n")
    project.write("src/vec/mod.rs", "// Not the standard library's.\n")
    frames = [
        "[root]",
        "0x1: <dhat::Alloc as core::alloc::global::GlobalAlloc>::alloc (dhat-0.3.3/src/lib.rs:9:9)",
        "0x2: alloc::vec::from_elem (src/vec/mod.rs:1:5)",
        "0x3: demo::main (demo/src/main.rs:2:16)",
        "0x4: _RNvCs1234abcdefg_4demo5spare (???:0:0)",
    ]
    points = [
        {"tb": 100_000, "tbk": 200, "tl": 600, "gb": 500, "fs": [1, 2, 3]},
        {"tb": 64, "tbk": 1, "tl": 9000, "gb": 64, "fs": [1, 4]},
    ]
    head = {"dhatFileVersion": 2, "mode": "rust-heap", "bkacc": False, "tu": "µs", "te": 9000}
    project.write("dhat-heap.json", json.dumps({**head, "pps": points, "ftbl": frames}))
    ran = project.show("dhat-heap.json")
    assert ran.marks == [("main.rs", 2, "HeapShortLived")]
    assert "each lives about 3 µs" in ran.findings[0]["message"]
    project.write("stored.json", ran.out)
    assert rows(page_of(project, "show", "stored.json"), "Sites") == [
        "let ones = vec![1u8; 500]; src/main.rs:2 500 B 88.7% 100.0 kB 200 3",
        "demo::spare 64 B 11.3% 64 B 1 9,000",
    ]


def test_the_tree_keeps_its_wrappers_and_has_the_bytes_of_ms_print(project):
    text = """
        #include <vector>
        int main() {
            std::vector<long> small(1000);
            std::vector<long> large(3000);
        }
    """
    project.write("main.cpp", text)
    flags = ("--tool", "massif", "--opt-level", "0", "--keep-reports", "raw", "--format", "html")
    page = lxml.html.fromstring(project.cli("run", *flags, "main.cpp").out)
    (raw,) = (project.root / "raw").glob("*.out")
    printed = project.tool("ms_print", raw).stdout
    assert re.search(r"(?m)^->\S+ \(32,000B\) 0x\w+: \S+allocator<long>::allocate", printed)
    trees = (tree.find_class("tree-row") for tree in page.find_class("snapshot-tree"))
    rows = max(([" ".join(row.text_content().split()) for row in tree] for tree in trees), key=len)
    wrapper, large, small = (row for row in rows if re.search("wrapper|main", row))
    assert re.match(r"32.0 kB .*allocate and \d+ more wrappers", wrapper)
    assert re.match(r"24.0 kB .* main main.cpp:4", large) and small.startswith("8.0 kB")


def test_a_stored_heap_without_sources_has_its_functions(project):
    tree = "n2: 90 (heap allocation functions)\n n0: 30 0x1: grow(int) (in /opt/app)\n"
    tree += " n0: 60 in 9 places, all below massif's threshold (1.00%)\n"
    snapshot = "#-----------\nsnapshot={0}\n#-----------\ntime={0}\nmem_heap_B=90\n"
    snapshot += f"mem_heap_extra_B=0\nmem_stacks_B=0\nheap_tree=detailed\n{tree}"
    head = "desc: (none)\ncmd: app\ntime_unit: i\n"
    project.write("massif.out", head + snapshot.format(0) + snapshot.format(1))
    project.write("stored.json", project.show("massif.out").out)
    assert re.search(r"peak:\n  grow  30 B.*\n  below", project.cli("show", "stored.json").out)
    page = lxml.html.fromstring(project.cli("show", "--format", "html", "stored.json").out)
    assert ["grow" in each.text_content() for each in page.find_class("snapshot-tree")] == [
        True
    ] * 2
