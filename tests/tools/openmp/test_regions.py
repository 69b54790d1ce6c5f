import json
import re
import subprocess

import otf2
import pytest

from support.mpi import configure_mpi
from support.programs import require
from support.project import REPOSITORY, example
from valgrind_lsp.build.preloads import FLAGS

FOUR = {"OMP_NUM_THREADS": "4", "OMP_WAIT_POLICY": "passive"}
TRIANGLE = """
    #define N 1200
    static double rows[N];
    int main(void) {
    #pragma omp parallel for schedule(static)
        for (int i = 0; i < N; i++)
            for (int j = 0; j < 4 * i; j++)
                rows[i] += 1.0 / (j + 1);
        return rows[1] < 2;
    }
"""
FORTRAN_TRIANGLE = """
    program triangle
      real :: rows(1200) = 0
      !$omp parallel do &
      !$omp private(j)
      do i = 1, 1200
        do j = 1, 4 * i
          rows(i) = rows(i) + 1.0 / j
        end do
      end do
      if (rows(1) < 2) stop 1
    end program
"""
WASTEFUL = """
    #include <omp.h>
    #include <unistd.h>
    int main(void) {
        usleep(900000);
    #pragma omp parallel // crowded
        {
    #pragma omp for
            for (int i = 0; i < 4; i++)
                usleep(1000);
            for (int i = 0; i < 25; i++) {
    #pragma omp critical
                usleep(2000);
            }
    #pragma omp barrier
            usleep(1000);
        }
        volatile int cells[4];
        for (int i = 0; i < 20000; i++) {
    #pragma omp parallel // tiny
            cells[omp_get_thread_num()] = i;
        }
    }
"""
# The last of four blocks of a triangle holds 7/16 of it, against a mean of 4/16.
TRIANGULAR = 1.75


def analysed(project, name, text, *flags):
    project.write(name, text)
    return project.run("--tool", "openmp", *flags, name, env=FOUR)


def test_the_library_compiles_without_a_warning(tmp_path):
    sources = (REPOSITORY / "server/valgrind_lsp/tools/openmp/tracing").glob("*.c")
    words = ["cc", *FLAGS, "-Wall", "-Wextra", "-Werror", *sources, "-o", tmp_path / "library.so"]
    assert subprocess.run(words, capture_output=True, text=True).stderr == ""


async def test_a_triangular_loop_is_unbalanced_until_the_offered_fix(editor, project):
    project.write(
        "valgrind-lsp.toml",
        f"defaults.env = {{ {', '.join(f'{k} = {v!r}' for k, v in FOUR.items())} }}",
    )
    await editor.start()
    editor.open("main.c", TRIANGLE)
    await editor.run("main.c", tool="openmp")

    async def lens():
        return next(command.title for line, command in await editor.lenses("main.c") if line == 4)

    assert "1 entry by 4 threads. By instructions" in await editor.hover("main.c", 4)
    assert f"imbalance {TRIANGULAR}" in await lens()
    assert re.search(r"Thread \| +Instructions \| +Work", await editor.hover("main.c", 4))
    assert "UnbalancedLoop" in [mark.code for mark in editor.squiggles("main.c")]
    editor.apply("main.c", (await editor.actions("main.c", 4, only=["quickfix"]))[0])
    await editor.check("main.c")
    assert "imbalance 1.00" in await lens()
    assert "UnbalancedLoop" not in [mark.code for mark in editor.squiggles("main.c")]


def test_a_fortran_region_sits_on_the_start_of_its_directive(project):
    require("gfortran")
    (region,) = analysed(project, "main.f90", FORTRAN_TRIANGLE).json["regions"]
    assert (region["line"], region["threads"], region["basis"]) == (3, 4, "instructions")
    assert region["imbalance"] == pytest.approx(TRIANGULAR, abs=0.02)


def test_each_construct_is_counted_on_its_directive_and_waste_gets_advice(project):
    ran = analysed(project, "main.c", WASTEFUL)
    line = lambda fragment: project.line("main.c", fragment)  # noqa: E731
    regions = {region["line"]: region for region in ran.json["regions"]}
    assert regions[line("tiny")]["entries"] == 20000
    constructs = {
        (c["kind"], c["line"]): c["entries"] for c in regions[line("crowded")]["constructs"]
    }
    assert constructs == {
        ("barrier", line("omp for")): 4,
        ("critical", line("omp critical")): 100,
        ("barrier", line("omp barrier")): 4,
    }
    # However long the run, each thread keeps only so many spans.
    timeline = ran.json["timeline"]
    assert timeline["is_cut"]
    assert 0 < max(len(lane["stretches"]) for lane in timeline["lanes"]) < 20000
    assert ran.code == 0


def test_a_dynamic_schedule_is_judged_by_time_and_a_balanced_program_gets_no_such_advice(project):
    (region,) = analysed(project, "dynamic.c", TRIANGLE.replace("(static)", "(dynamic)")).json[
        "regions"
    ]
    assert region["basis"] == "time"
    ran = analysed(project, "stream.c", example("stream.c"))
    assert [round(region["imbalance"], 2) for region in ran.json["regions"]] == [1] * 5
    assert {finding["kind"] for finding in ran.findings} <= {"LargeSerialPart"}  # Load can do that.


def test_a_program_without_regions_is_not_called_fine(project):
    ran = analysed(project, "main.c", "int main(void) {}")
    assert (ran.code, ran.json["status"]) == (2, "blind")


def test_two_ranks_threads_are_on_one_timeline_which_exports(project):
    job = """
        #include <mpi.h>
        #include <unistd.h>
        int main(int argc, char **argv) {
            MPI_Init(&argc, &argv);
        #pragma omp parallel for schedule(dynamic) num_threads(2)
            for (int i = 0; i < 4; i++) usleep(1000);
            return MPI_Finalize();
        }
    """
    configure_mpi(project, job, "-fopenmp")
    project.write("result.json", project.run("--tool", "openmp").out)
    assert project.show("result.json").out == project.read("result.json")
    events = json.loads(project.cli("show", "--format", "chrome-trace", "result.json").out)
    work = [each for each in events["traceEvents"] if each["name"] == "work at job.c:5"]
    assert sorted((each["pid"], each["tid"]) for each in work) == [(0, 0), (0, 1), (1, 0), (1, 1)]

    project.cli("show", "--format", "otf2", "--output", "archive", "result.json")
    with otf2.reader.open(str(project.root / "archive/traces.otf2")) as archive:
        entered = [e.region.name for _, e in archive.events if isinstance(e, otf2.events.Enter)]
    assert entered.count("work at job.c:5") == 4


def test_each_region_has_its_own_last_barrier(project):
    region = "#pragma omp parallel num_threads(2)\n{\n#pragma omp single\nusleep(N000);\n}\n"
    regions = "".join(region.replace("N", digit) for digit in "123")
    project.write("main.c", f"#include <unistd.h>\nint main(void) {{\n{regions}}}\n")
    text = project.cli("run", "--tool", "openmp", "--opt-level", "2", "main.c").out
    pairs = re.findall(r"region at main.c:(\d+).*\n +barrier at main.c:(\d+)", text)
    # GCC may leave the last one out.
    assert set(pairs) - {("13", "15")} == {("3", "5"), ("8", "10")}
