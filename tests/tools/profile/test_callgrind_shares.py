"""No cost is counted twice, and none hangs under the wrong function."""

import random
import re
import shutil

import pytest

from support.profiles import Calls
from valgrind_lsp.engine.reports import show
from valgrind_lsp.tools.profile.call_tree import CallTrees
from valgrind_lsp.workspace.workspace import Workspace

KEPT = ("--keep-reports", "raw")

INLINED_FIRST = """
    #include <algorithm>
    #include <string>
    #include <vector>
    int vowels(const std::string &text) {
        int count = 0;
        for (char c : text)
            count += c == 'a' || c == 'e';
        return count;
    }
    int main(int argc, char **) {
        std::string text(100000, 'e');
        long total = 0;
        for (int i = 0; i < 50; i++) {
            text[i] = 'x';
            total += vowels(text);
        }
        std::vector<int> numbers(5000, argc);
        std::sort(numbers.begin(), numbers.end(), [](int a, int b) { return a % 7 > b % 7; });
        return total == numbers[9];
    }
"""
REGIONS = """
    double values[50000];
    void fill(void) {
    #pragma omp parallel for num_threads(4)
        for (int i = 0; i < 50000; i++)
            for (int k = 0; k < 20; k++) values[i] += k;
    }
    void halve(int times) {
        while (times--) {
    #pragma omp parallel for num_threads(3)
            for (int i = 0; i < 50000; i++) values[i] /= 2;
    #pragma omp parallel for num_threads(3)
            for (int i = 0; i < 9000; i++) values[i] /= 3;
        }
    }
    int main(void) { fill(); halve(2); }
"""
DISPATCHER = """
    volatile int sum;
    void call(void (*f)(void)) { f(); }
    void work(void) { for (int i = 0; i < 200000; i++) sum++; }
    void rest(void) { for (int i = 0; i < 100000; i++) sum++; }
    void vm(void) { call(work); }
    void start(void) { vm(); }
    void later(void) { call(rest); }
    int main(void) { call(start); later(); }
"""
FORKS = """
    #include <sys/wait.h>
    #include <unistd.h>
    volatile int sum;
    void before(void) { for (int i = 0; i < 50000; i++) sum++; }
    void after(void) { for (int i = 0; i < 50000; i++) sum++; }
    int main(void) {
        before();
        for (int k = 0; k < 3; k++)
            if (!fork()) { after(); _exit(0); }
        while (wait(0) > 0);
    }
"""


def charged(calls):
    return sum(each["cost"]["Ir"] for each in calls.profile["charged"])


def inclusive(calls, name):
    return calls.function(name)["inclusive"]["Ir"]


def tree_of(calls):
    """Each path of the printed top-down tree, with its figures."""
    text = calls.text("--top", "25")
    rows = re.findall(r"^( +)(.+?)  (.*)", text.split("Top-down")[1].split("\n\n")[0], re.MULTILINE)
    paths, path = {}, []
    for indent, name, figures in rows:
        path[len(indent) // 2 - 1 :] = [name.removesuffix(" (recursive)")]
        paths[" ".join(path)] = figures
    return paths


def test_a_function_is_whose_it_is_whatever_its_first_instruction(project):
    calls = Calls(project, "main.cpp", INLINED_FIRST, level="1")
    (vowels,) = (f for f in calls.profile["functions"] if f["name"].startswith("vowels"))
    assert (vowels["path"], vowels["line"]) == (calls.path, 4)
    sorts = [f for f in calls.profile["functions"] if "introsort" in f["name"]]
    assert sorts
    assert calls.path not in [each["path"] for each in sorts]
    assert charged(calls) == pytest.approx(inclusive(calls, "main"), rel=0.001)


def test_a_function_has_the_cost_of_its_regions_in_every_thread(project):
    calls = Calls(project, "main.c", REGIONS)
    functions = calls.profile["functions"]
    for holder in ("fill", "halve"):
        regions = sum(f["self"]["Ir"] for f in functions if f["name"].startswith(f"{holder}._omp"))
        assert inclusive(calls, holder) == pytest.approx(regions, rel=0.02)
    whole = inclusive(calls, "fill") + inclusive(calls, "halve")
    assert inclusive(calls, "main") == pytest.approx(whole, rel=0.001)
    assert charged(calls) <= calls.profile["totals"]["Ir"]
    loops, halve = calls.on_line("loops", "while (times--)"), calls.function("halve")
    (loop,) = (each for each in loops if each["function"] == halve["id"])
    assert loop["inclusive"]["Ir"] == pytest.approx(inclusive(calls, "halve"), rel=0.001)


def test_the_tree_follows_real_chains_through_a_dispatcher(project):
    plain = tree_of(Calls(project, "main.c", DISPATCHER, *KEPT))
    assert "main call start vm call work" in plain
    assert "main call work" not in plain
    assert "≈" in plain["main later call rest"]  # Two callers share the first level of `call`.

    shutil.rmtree(project.root / "raw")
    separated = tree_of(Calls(project, "main.c", DISPATCHER, "--separate-callers", *KEPT))
    assert {path for path in separated if "loop" not in path and path.count(" ") > 1} == {
        "main call start",
        "main call start vm",
        "main call start vm call",
        "main call start vm call work",
        "main later call",
        "main later call rest",
    }
    assert not any(figures.startswith("≈") for figures in separated.values())


def test_forked_workers_add_what_they_do_after_the_fork(project):
    calls = Calls(project, "main.c", FORKS)
    before, after = calls.function("before"), calls.function("after")
    assert (before["calls"], after["calls"]) == (1, 3)
    assert after["self"]["Ir"] == 3 * before["self"]["Ir"]
    assert inclusive(calls, "main") == pytest.approx(4 * before["self"]["Ir"], rel=0.01)


def test_the_text_is_one_screen_with_start_up_in_one_row(project):
    calls = Calls(project, "main.c", DISPATCHER, *KEPT)
    linker = [f for f in calls.profile["functions"] if "/ld-linux" in (f["object"] or "")]
    text = calls.text()
    assert re.search(rf"{sum(f['self']['Ir'] for f in linker):,} .* start-up", text)
    assert len(text.splitlines()) < 35
    assert "do_lookup_x" not in text + calls.text("--top", "99")
    assert re.findall(r"\d  (work|rest)$", calls.text("--top", "1"), re.MULTILINE) == ["work"]


def random_program(seed):
    """Functions that call one another directly, in loops, through a pointer and through `qsort`."""
    choose, count = random.Random(seed), 7
    ways = (
        "f{n}(depth - 1);",
        "for (int i = 0; i < 2; i++)\nf{n}(depth - 1);",
        "call(f{n}, depth - 1);",
        "{{ int two[] = {{depth - 1, depth - 1}};\nqsort(two, 2, sizeof *two, by{n}); }}",
        "for (int i = 0; i < {n}00; i++)\nsum += i;",
        "free(malloc({n}));",
    )
    lines = [
        "#include <stdlib.h>",
        "volatile int sum;",
        "void call(void (*f)(int), int n) { f(n); }",
    ]
    for n in range(count):
        lines += [f"void f{n}(int);", f"int by{n}(const void *a, const void *b) {{"]
        lines += [f"f{n}(*(const int *)a);", "return a != b; }"]
    for n in range(count):
        body = [choose.choice(ways).format(n=choose.randrange(count)) for _ in range(3)]
        lines += [f"void f{n}(int depth) {{", "if (depth < 0) return;", *body, "}"]
    return "\n".join([*lines, "int main(void) {", "f0(5);", "f1(4);", "}", ""])


@pytest.mark.parametrize("seed", range(4))
def test_no_share_exceeds_the_whole_and_a_caller_holds_its_callees(project, seed):
    flags = ["--separate-callers"] if seed % 2 else []
    calls = Calls(project, "main.c", random_program(seed), *KEPT, *flags)
    by_id = {each["id"]: each for each in calls.profile["functions"]}
    main = inclusive(calls, "main")
    assert 0.99 * main <= charged(calls) <= main
    for call in calls.profile["calls"]:
        assert call["inclusive"]["Ir"] <= by_id[call["callee"]]["inclusive"]["Ir"]
        if by_id[call["caller"]]["path"] == calls.path:
            assert call["inclusive"]["Ir"] <= by_id[call["caller"]]["inclusive"]["Ir"] <= main

    profile = show(Workspace.at(project.root), list((project.root / "raw").glob("*.out"))).profile
    trees = CallTrees(profile, profile.graph, "Ir")
    waiting = trees.tops()
    assert [each.cost for each in waiting] == [main, calls.profile["totals"]["Ir"] - main]
    while waiting:
        branch = waiting.pop()
        below = trees.below(branch)
        assert sum(each.cost for each in below) <= branch.cost
        if branch.kind == "function" and branch.cost > main / 20:  # So nothing is lost either.
            assert branch.own + sum(each.cost for each in below) >= 0.9 * branch.cost
        waiting += [each for each in below if each.cost > main / 2000]
