from pathlib import Path

import pytest

from support.oracle import cachegrind_costs

pytestmark = pytest.mark.valgrind

SWEEP = """
    #include <stdlib.h>
    static long sweep(volatile char *bytes, long size) {
        long sum = 0;
        for (long i = 0; i < size; i += 64)
            sum += bytes[i];
        return sum;
    }
    int main(void) {
        char *bytes = calloc(1 << 22, 1);
        long sum = sweep(bytes, 1 << 22) + sweep(bytes, 1 << 22);
        free(bytes);
        return sum;
    }
"""


def test_every_count_equals_cachegrinds_own(project):
    path = project.write("main.c", SWEEP)
    ran = project.run("--tool", "cachegrind", "--keep-reports", "raw", "main.c")
    costs, summary = cachegrind_costs(next((project.root / "raw").glob("*.out")))
    profile = ran.json["profile"]
    ours = {row["line"]: row["self"] for row in profile["lines"] if row["path"] == str(path)}
    assert ours == {line: dict(cost) for (file, line), cost in costs.items() if file == str(path)}
    assert profile["totals"] == summary
    outside = 1 - sum(cost["Ir"] for cost in ours.values()) / summary["Ir"]
    assert f"{outside:.1%} of the cost" in ran.notes
    assert "moderate optimisation" in ran.notes
    assert ran.code == 0


@pytest.mark.parametrize(("size", "sweeps_that_miss"), [(2**20, 2), (2**23, 1)])
def test_the_configured_cache_is_the_one_simulated(project, size, sweeps_that_miss):
    path = project.write("main.c", SWEEP)
    project.write("valgrind-lsp.toml", f'options.caches.LL = "{size},16,64"')
    profile = project.run("--tool", "cachegrind", "main.c").json["profile"]
    line = project.line("main.c", "sum += bytes")
    (row,) = [r for r in profile["lines"] if (r["path"], r["line"]) == (str(path), line)]
    assert row["self"]["DLmr"] == pytest.approx(sweeps_that_miss * 2**22 // 64, abs=2)
    assert profile["caches"]["LL"] == f"{size},16,64"


def test_the_default_caches_are_the_operating_systems(project):
    project.write("main.c", SWEEP)
    caches = project.run("--tool", "cachegrind", "main.c").json["profile"]["caches"]
    described = sorted(Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size"))
    size = int(described[-1].read_text().strip("K\n")) * 1024 if described else 8 * 2**20
    assert int(caches["LL"].split(",")[0]) == pytest.approx(size, rel=0.05)


def test_the_table_lists_the_users_file_function_and_line_first(project):
    project.write("main.c", "int main(void) {\n    return 0;\n}\n")
    project.write("sweep.c", SWEEP)
    text = project.cli("run", "--tool", "cachegrind", "--top", "25", "sweep.c").out
    rows = text.split("File, function, line\n")[1].splitlines()
    assert rows[0].endswith("  sweep.c")
    assert rows[1].endswith("    sweep")
    assert "      line " in rows[2]


def test_a_forked_childs_profile_is_not_added_to_its_parents(project):
    project.write(
        "main.c",
        """
        #include <sys/wait.h>
        #include <unistd.h>
        int main(void) {
            for (volatile int i = 0; i < 100000; i++) {}
            if (fork()) wait(NULL);
        }
        """,
    )
    ran = project.run("--tool", "cachegrind", "--keep-reports", "raw", "main.c")
    files = sorted((project.root / "raw").glob("*.out"), key=lambda f: int(f.name.split(".")[1]))
    assert len(files) == 2
    assert ran.json["profile"]["totals"] == cachegrind_costs(files[0])[1]
    assert project.show(*files[::-1]).json["profile"]["totals"] == cachegrind_costs(files[0])[1]
    assert "1 forked child" in ran.notes
