"""What a user reads from an optimised program's profile, and from its comparison with another."""

import json
import re

import lxml.html
import pytest

from support.profiles import Calls
from support.programs import require
from support.project import source
from valgrind_lsp.model.labels import Labels

pytestmark = pytest.mark.valgrind

INLINED = """
    #include <numeric>
    static volatile long sink;
    static long numbers[1000];
    struct Counter {
        __attribute__((always_inline)) void add(int n) {
            sink = std::accumulate(numbers, numbers + n, sink);
        }
    };
    __attribute__((always_inline)) static inline void spin(int n) {
        for (int i = 0; i < n; i++)
            sink = i;
    }
    int main(int count, char **) {
        Counter counter;
        numbers[count] = 1;
        for (int i = 0; i < 3000 * count; i++)
            counter.add(1000 * count);
        spin(1000000 * count);
    }
"""
SWAPPED = """
    static volatile long sink;
    static void alpha(int n) {
        for (int i = 0; i < n; i++)
            sink += i;
    }
    static void beta(int n) {
        for (int i = 0; i < n; i++)
            sink += i;
    }
    int main() { alpha(300000); beta(100000); }
"""


def page_data(ran):
    page = lxml.html.fromstring(ran.out)
    return json.loads(page.xpath("//script[@type='application/json']")[0].text)


def count_of(name, text):
    return int(
        re.search(rf"(?m)^ *([\d,]+) .*  {re.escape(name)}(?: |$)", text)[1].replace(",", "")
    )


def test_an_inlined_function_has_its_row_and_the_json_has_callgrinds_counts(project):
    calls = Calls(project, "main.cpp", INLINED, "--keep-reports", "raw", level="1")
    (raw,) = (project.root / "raw").glob("*.out")
    theirs = project.tool("callgrind_annotate", "--threshold=100", "--show=Ir", "--auto=no", raw)
    by_file = re.findall(r"([\d,]+) \(.*?([\w.]+):main\b", theirs.stdout)
    by_file = {file: int(cost.replace(",", "")) for cost, file in by_file}
    assert calls.function("main")["self"]["Ir"] == sum(by_file.values())

    project.write("stored.json", calls.ran.out)
    # Where the program may not be read, the source still tells whose each line is.
    assert count_of("spin", calls.text()) >= 3_000_000
    run = ("run", "--tool", "callgrind", "--opt-level", "1", "main.cpp")
    for words in (run, ("show", "stored.json")):
        text = project.cli(*words, "--top", "25").out
        assert count_of("Counter::add", text) == pytest.approx(by_file["stl_numeric.h"], rel=0.01)
        assert count_of("spin", text) >= 3_000_000 > 100 * count_of("main", text)
        tree = r"loop at main.cpp:16 in main .*3,000 iterations.*\n +Counter::add .* inlined"
        assert re.search(tree, text)
        assert re.search(r"spin .* inlined\n +loop at main.cpp:10 in spin .*1,000,000 it", text)
    assert project.show("stored.json").json["profile"] == calls.profile


async def test_its_lens_has_its_cost_and_the_trees_follow_an_edit(editor, project):
    await editor.start()
    editor.open("main.cpp", text := source(INLINED))
    await editor.run("main.cpp", tool="callgrind")
    lenses = {line: command.title for line, command in reversed(await editor.lenses("main.cpp"))}
    (add, _), (loop, _) = (re.findall(r"(\d+)% · (.*)", lenses[line])[0] for line in (5, 16))
    assert "inlined" in lenses[5] and 60 < int(add) <= int(loop) < 90

    editor.type("main.cpp", f"\n\n{text}")
    main, *_ = await editor.ask("tree", parent="calls")
    assert (await editor.ask("tree", parent=main.id))[0].label == "loop, line 18"


def test_an_inlined_rust_function_inside_an_iterator(project):
    require("cargo")
    project.write("Cargo.toml", '[package]\nname = "p"\nversion = "0.1.0"\nedition = "2021"\n')
    project.write(
        "src/main.rs",
        """
        #[inline(always)]
        fn mix(n: u64) -> u64 {
            (0..100).fold(n, |a, b| std::hint::black_box(a.wrapping_mul(31) ^ b))
        }
        fn main() {
            let all: Vec<u64> = (0..std::hint::black_box(20_000)).map(mix).collect();
            println!("{}", all.len());
        }
        """,
    )
    text = project.cli("run", "--tool", "callgrind", "--top", "25", "src/main.rs").out
    tree = text.partition("Top-down")[2]
    assert tree.split("\n")[1].startswith("  p::main")
    assert float(re.search(r"p::mix  ≈?([\d.]+)%", tree)[1]) > 80


def test_a_loops_iterations_are_divided_among_its_callers(project):
    text = """
        volatile long sink;
        static void spin(long n) {
            for (long i = 0; i < n; i++)
                sink += i;
        }
        static void small(void) { spin(100000); }
        static void large(void) { spin(700000); }
        int main(void) { small(); large(); }
    """
    tree = Calls(project, "main.c", text, "--keep-reports", "raw").text("--top", "25")
    assert re.findall(r"≈([\d,]+) iterations of its 800,000", tree) == ["700,000", "100,000"]


@pytest.mark.parametrize("tool", ["cachegrind", "callgrind"])
def test_misses_in_a_library_lead_and_can_be_summed(project, tool):
    project.write(
        "main.c",
        """
        #include <stdlib.h>
        #include <string.h>
        int main(int count, char **arguments) {
            size_t size = (size_t)count << 24;
            char *volatile bytes = malloc(size);
            memset(bytes, 1, size);
        }
        """,
    )
    project.write("valgrind-lsp.toml", 'options.caches = { LL = "1048576,16,64" }')
    stored = project.run("--tool", tool, "--opt-level", "0", "main.c")
    project.write("stored.json", stored.out)
    text = project.cli("show", "--event", "LLm", "stored.json").out
    totals = stored.json["profile"]["totals"]
    assert count_of("whole program", text) == totals["ILmr"] + totals["DLmr"] + totals["DLmw"]
    first = re.search(r"Line.*\n *([\d,]+) .*  (\S+)", text)
    assert int(first[1].replace(",", "")) == pytest.approx(2**24 / 64, rel=0.01)
    assert first[2].startswith("main.c:6" if tool == "callgrind" else ("memset", "__memset"))


def test_a_function_that_moved_or_has_another_signature_is_the_same(project):
    lines = source(SWAPPED).split("\n")
    project.write("before.json", Calls(project, "main.cpp", SWAPPED).ran.out)
    project.write("main.cpp", "\n".join([lines[0], *lines[5:9], *lines[1:5], *lines[9:]]))
    run = ("run", "--tool", "callgrind", "--opt-level", "0", "--baseline", "before.json")
    changes = project.cli(*run, "main.cpp").out.partition("Changes")[2]
    assert not re.search("alpha|beta|main.cpp:", changes.partition("note:")[0])
    data = page_data(project.cli(*run, "--format", "html", "main.cpp"))
    own = next(index for index, file in enumerate(data["files"]) if file["path"])
    now, before = (
        {row[1:] for row in zip(t["file"], t["line"], t["cost"][0], strict=True) if row[0] == own}
        for t in (data["lines"], data["before"]["lines"])
    )
    assert now == before

    # The stored result is now beside an edited source.
    shown = project.cli("show", "before.json").out
    assert "from before an edit of main.cpp" in shown

    edited = source(SWAPPED).replace("beta(int n)", "beta(int n, int = 0)")
    project.write("main.cpp", edited.replace("100000)", "200000)"))
    changes = project.cli(*run, "main.cpp").out.partition("Changes")[2]
    assert re.search(r"beta  \+[\d,]+ instructions ▲100.0%", changes)
    assert not re.search("gone|new", changes.partition("note:")[0])


def test_a_stored_result_puts_no_cost_beside_another_lines_text(project):
    project.write("stored.json", Calls(project, "main.cpp", SWAPPED).ran.out)
    edited = source(SWAPPED).replace("sink += i;", "sink -= i;", 1)
    project.write("main.cpp", f"// One.\n// Two.\n{edited}")
    rows = re.findall(r"main\.cpp:(\d+)(?:: (.*))?", project.cli("show", "stored.json").out)
    then = source(SWAPPED).split("\n")
    assert len(rows) == 4 and all(code == then[int(line) - 1].strip() for line, code in rows)


def test_a_difference_of_two_runs_has_signs_and_the_largest_first(project):
    project.write(
        "diff.out", "events: Ir\nfl=a.c\nfn=f\n0 50\nfn=g\n0 -80\nfn=h\n0 31\nsummary: 1\n"
    )
    text = project.cli("show", "diff.out").out
    assert re.findall(r"([-+]\d+)  (\w)$", text, re.M) == [("-80", "g"), ("+50", "f"), ("+31", "h")]
    assert "%" not in text


@pytest.mark.parametrize("directive", ["parallel sections num_threads(2)", "task"])
def test_a_recursive_region_is_within_the_function_that_starts_it(project, directive):
    part = "section" if "sections" in directive else "task"
    top = "" if part == "section" else "#pragma omp parallel num_threads(2)\n#pragma omp single"
    text = f"""
volatile long sink;
static void leaf(void) {{ for (long i = 0; i < 200000; i++) sink += i; }}
static void split(int depth) {{
    if (!depth) {{ leaf(); return; }}
{f"#pragma omp {directive}" if part == "section" else ""}
    {{
#pragma omp {part}
        split(depth - 1);
#pragma omp {part}
        split(depth - 1);
    }}
}}
int main(void) {{
{top}
    split(4);
}}
"""
    calls = Calls(project, "main.c", text, env={"OMP_WAIT_POLICY": "passive"})
    main, leaf = (calls.function(name)["inclusive"]["Ir"] for name in ("main", "leaf"))
    assert leaf <= main <= 1.01 * leaf
    traced = project.run("--tool", "openmp", "main.c").json
    assert 0 < traced["regions"][0]["elapsed"] <= traced["timeline"]["duration"]


@pytest.mark.parametrize(
    ("names", "labels"),
    [
        (["f(int)", "g(int)"], ["f", "g"]),
        (["f(int)", "f(long)"], ["f(int)", "f(long)"]),
        (["int f<int>(int)", "long f<long>(long)"], ["f<int>", "f<long>"]),
        (["A::get() const", "A::get()"], ["A::get const", "A::get"]),
        (["bool operator< <A>(A)", "bool operator< <B>(B)"], ["operator< <A>", "operator< <B>"]),
        (
            ["<A as Debug>::fmt", "<A as Display>::fmt"],
            ["<A as Debug>::fmt", "<A as Display>::fmt"],
        ),
        (["bool operator==<A>(A)", "bool operator!=<A>(A)"], ["operator==", "operator!="]),
        (
            ["A::operator bool() const", "B::operator bool()"],
            ["A::operator bool", "B::operator bool"],
        ),
        (["f", "f"], ["f (#1)", "f (#2)"]),
        (
            [
                f"m<std::pair<a_rather_long_name, another_long_name>, {t}, less>::at(int)"
                for t in "XY"
            ],
            ["m<…X…>::at", "m<…Y…>::at"],
        ),
    ],
)
def test_two_functions_never_look_the_same(names, labels):
    assert Labels(names).all() == [Labels(names)[index] for index in range(2)] == labels


def test_inlined_namesakes_that_change_places_are_still_themselves(project):
    one = "static inline void f(long n) { while (n--) sink = sink + 1; }\n"
    other = "static inline void f(double n) { while (n-- > 0) sink = sink + 2; }\n"
    rest = "int main(int c, char **) { f(90000L * c); f(1000.0 * c); }\n"
    head = "static volatile long sink;\n"
    project.write(
        "a.json", Calls(project, "main.cpp", head + one + other + rest, level="2").ran.out
    )
    project.write("main.cpp", head + other + one + rest)
    run = ("run", "--tool", "callgrind", "--opt-level", "2", "--baseline", "a.json", "main.cpp")
    assert not re.search(r"(?m)^    (f|main)\b", project.cli(*run).out.partition("Changes")[2])


def test_an_inlined_function_is_not_charged_for_the_region_after_it(project):
    text = """
        static volatile long sink;
        static inline void small(int n) {
            #pragma omp parallel for num_threads(2)
            for (int i = 0; i < n; i++) sink = i;
        }
        int main(int count, char **arguments) {
            small(1000 * count);
            #pragma omp parallel for num_threads(2)
            for (int i = 0; i < 2000000; i++) sink = i;
        }
    """
    profile = Calls(project, "main.c", text, level="2", env={"OMP_WAIT_POLICY": "passive"}).profile
    (small,) = (each for each in profile["inlined"]["functions"] if each["name"] == "small")
    main = next(each for each in profile["functions"] if each["name"] == "main")
    assert 20 * small["inclusive"]["Ir"] < main["inclusive"]["Ir"] > 4_000_000


def test_a_python_profiles_names_stay_whole(project):
    names = ["<method 'read' of 'file' objects>", "<method 'read' of 'Pipe' objects>", "f a.b:12"]
    costs = "".join(f"fn={name}\n1 {3 - n}\n" for n, name in enumerate(names))
    project.write("out", f"version: 1\nevents: Ticks\nfl=x.py\n{costs}")
    assert re.findall(r"%  (.*)", project.cli("show", "out").out)[1:4] == names
