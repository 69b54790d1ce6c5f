import re

import pytest

from support.profiles import Calls
from support.project import example

pytestmark = pytest.mark.valgrind

RECURSION = """
    #include <stdlib.h>
    static int fib(int n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }
    static int odd(int n);
    static int even(int n) { return n == 0 || odd(n - 1); }
    static int odd(int n) { return n != 0 && even(n - 1); }
    static void apply(void (*step)(void)) { step(); }
    static void leaf(void) { free(malloc(8)); }
    static void branch(void) { apply(leaf); }
    int main(void) {
        int sum = fib(20);
        sum += even(1000);
        apply(branch);
        return sum != 6766;
    }
"""
FIB_CALLS = 2 * 10946 - 1  # Twice fib(21), less one.


def test_recursion_folds_into_exact_calls_and_inclusive_costs(project):
    calls = Calls(project, "main.c", RECURSION, "--keep-reports", "raw")
    fib, even, odd = map(calls.function, ("fib", "even", "odd"))
    assert (fib["calls"], even["calls"], odd["calls"]) == (FIB_CALLS, 501, 500)
    assert [level["calls"] for level in fib["levels"]] == [1, FIB_CALLS - 1]
    assert fib["inclusive"] == fib["self"]
    assert (
        even["inclusive"]["Ir"] == even["self"]["Ir"] + odd["self"]["Ir"] > odd["inclusive"]["Ir"]
    )
    total = calls.profile["totals"]["Ir"]
    assert all(each["inclusive"]["Ir"] <= total for each in calls.profile["calls"])
    assert not any("'" in function["name"] for function in calls.profile["functions"])
    # `apply` is in two chains at once, but `branch` never calls itself.
    assert calls.cycles() == [["even", "odd"]]

    (raw,) = (project.root / "raw").glob("*.out")
    listing = project.tool(
        "callgrind_annotate", "--threshold=100", "--show=Ir", "--auto=no", raw
    ).stdout
    theirs = re.findall(r"([\d,]+) \(.*main\.c:(\w+)", listing)
    for name in ("fib", "even", "odd", "main"):
        own = sum(int(cost.replace(",", "")) for cost, function in theirs if function == name)
        assert calls.function(name)["self"]["Ir"] == own


@pytest.mark.parametrize(
    "flags",
    [
        "--separate-recs=1",
        "--separate-callers=2",
        "--dump-every-bb=50000",
        "--separate-threads=yes",
    ],
)
def test_other_ways_of_running_callgrind_give_the_same_answers(project, flags):
    project.write("main.c", RECURSION)
    project.tool("cc", "-g", "main.c", "-o", "app")
    project.tool("valgrind", "--tool=callgrind", flags, "--callgrind-out-file=out", "./app")
    ran = project.show("out", *(path.name for path in project.root.glob("out.*")))
    functions = {f["name"]: f for f in ran.json["profile"]["functions"] if f["path"]}
    assert (functions["fib"]["calls"], functions["odd"]["calls"]) == (FIB_CALLS, 500)
    assert functions["fib"]["inclusive"] == functions["fib"]["self"]
    both = functions["even"]["self"]["Ir"] + functions["odd"]["self"]["Ir"]
    assert functions["odd"]["self"]["Ir"] < functions["odd"]["inclusive"]["Ir"] <= both
    assert functions["even"]["inclusive"]["Ir"] == both
    assert ran.code == 0


def test_allocations_are_counted_once_on_the_line_that_causes_them(project):
    calls = Calls(project, "words.cpp", example("words.cpp"))
    (word,) = calls.on_line("allocations", "new Word")
    (vector,) = calls.on_line("allocations", "push_back")
    assert (word["calls"], word["estimate"]) == (500 * 9, False)
    assert vector["calls"] == 500 * 5  # Room for 1, 2, 4, 8 and 16 words.


def test_inlined_library_code_is_charged_to_the_users_line(project):
    source = """
        #include <algorithm>
        #include <numeric>
        static int numbers[100000];
        int main() {
            std::iota(numbers, numbers + 100000, 0);
            std::sort(numbers, numbers + 100000, std::greater<int>());
            return numbers[0] != 99999;
        }
    """
    calls = Calls(project, "main.cpp", source, level="2")
    iota, sort = (calls.on_line("charged", name)[0]["cost"]["Ir"] for name in ("iota", "sort("))
    assert iota >= 100000 / 8
    assert iota + sort >= 0.99 * calls.function("main")["inclusive"]["Ir"]


def test_growth_past_the_limit_fails_and_says_where(project):
    project.write("baseline.json", Calls(project, "main.c", RECURSION).ran.out)
    gate = [
        "--tool",
        "callgrind",
        "--opt-level",
        "0",
        "--baseline",
        "baseline.json",
        "--max-increase",
    ]
    project.write("main.c", "\n" + RECURSION.replace("fib(20)", "fib(21)").replace("6766", "10947"))
    ran = project.cli("run", *gate, "10", "main.c")
    assert ran.code == 1
    assert re.search(
        r"Changes.*Functions, by self cost\s+fib  \+[\d,]+ instructions ▲61\.8%", ran.out, re.S
    )
    assert re.search(r"Lines\s+main.c:3  \+", ran.out)
    assert project.cli("run", *gate, "70", "main.c").code == 0


def test_a_short_string_is_not_charged_for_a_long_ones_allocation(project):
    source = """
        #include <string>
        int main() {
            for (int i = 0; i < 100; i++) {
                std::string small("short");
                std::string large("long enough to need a block of its own");
            }
        }
    """
    calls = Calls(project, "main.cpp", source)
    assert calls.on_line("allocations", "small") == []
    assert calls.on_line("allocations", "large")[0]["calls"] == 100
