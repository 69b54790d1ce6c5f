"""`launcher = "srun"`, against a real Slurm."""

import json
import re
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from support.library import OVERRUN, SOUND, library, make_library
from support.mpi import configure_mpi
from support.programs import require
from support.project import COMMAND, HANG, PATIENCE_SECONDS, is_alive
from support.slurm import ask, cluster, wait_until


@pytest.fixture(scope="module")
def running_cluster():
    # Munge wants a short path to its socket, which everyone may enter.
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        with cluster(Path(name)) as env:
            yield env


@pytest.fixture
def slurm(running_cluster):
    require("srun")
    return running_cluster


def jobs(slurm, states):
    return ask(slurm, "squeue", "--noheader", "--format=%i", f"--states={states}").split()


def test_each_test_is_a_job_and_the_result_is_that_of_a_local_run(project, slurm):
    make_library(project)
    project.write("lib.c", library(SOUND, OVERRUN, SOUND, SOUND))
    local, earlier = project.run("--tests"), jobs(slurm, "all")
    project.write("valgrind-lsp.toml", '[defaults]\nlauncher = "srun -n 1"\n')
    ran = project.run("--tests", env=slurm)
    assert ran.marks == [("lib.c", project.line("lib.c", OVERRUN), "InvalidWrite")], ran.brief
    assert (ran.code, ran.json["status"]) == (1, "completed")
    assert (ran.json["reach"], ran.json["tests"]) == (local.json["reach"], local.json["tests"])
    assert len(jobs(slurm, "all")) == len(earlier) + 3


def test_an_mpi_run_has_its_ranks_and_the_lines_of_both(project, slurm):
    configure_mpi(
        project,
        """
        #include <mpi.h>
        #include <stdlib.h>
        int main(int argc, char **argv) {
            int rank, sum;
            MPI_Init(&argc, &argv);
            MPI_Comm_rank(MPI_COMM_WORLD, &rank);
            MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
            if (sum != 1)
                abort();
            if (rank == 1) {
                char *volatile lost = malloc(40);
                lost = NULL;
            } else
                sum = 0;
            return MPI_Finalize();
        }
        """,
        launcher="srun --mpi=pmix -n 2",
    )
    on_one_host = {"pml": "ob1", "btl": "self,vader", "osc": "^ucx"}
    env = {f"OMPI_MCA_{name}": value for name, value in on_one_host.items()}
    ran = project.run(env={**slurm, **env})
    assert ran.marks == [("job.c", 11, "Leak_DefinitelyLost")], ran.brief
    assert (ran.findings[0]["ranks"], ran.json["status"]) == ([1], "completed")
    (file,) = ran.json["reach"]["files"]
    assert {11, 14} <= set(file["reached"])
    assert file["unreached"] == [9]


def test_a_crash_is_a_crash_and_no_exit_status(project, slurm):
    project.write("main.c", "#include <stdlib.h>\nint main(void) {\n    abort();\n}\n")
    project.write("valgrind-lsp.toml", '[defaults]\nlauncher = "srun -n 1"\n')
    ran = project.run("main.c", env=slurm)
    assert (ran.json["status"], ran.marks) == ("crashed", [("main.c", 3, "FatalSignal")])


def test_cancelling_ends_the_job_and_keeps_the_findings(project, slurm, monkeypatch):
    project.write("main.c", HANG)
    project.write("valgrind-lsp.toml", '[defaults]\nlauncher = "srun -n 1"\n')
    monkeypatch.setenv("SLURM_CONF", slurm["SLURM_CONF"])
    with subprocess.Popen(
        [*COMMAND, "run", "main.c", "--format", "json"],
        cwd=project.root,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        said = next(filter(None, (re.search(r"hanging as (\d+)", line) for line in process.stderr)))
        process.send_signal(signal.SIGINT)
        result = json.loads(process.communicate(timeout=PATIENCE_SECONDS)[0])
    assert result["status"] == "cancelled"
    assert [finding["kind"] for finding in result["findings"]] == ["InvalidWrite"]
    wait_until(lambda: not jobs(slurm, "pending,running,completing"))
    assert not is_alive(said[1])


def test_a_profile_that_timed_out_keeps_its_costs(project, slurm):
    project.write("main.c", HANG)
    project.write("valgrind-lsp.toml", '[defaults]\nlauncher = "srun -n 1"\n')
    ran = project.run("main.c", "--tool=cachegrind", "--timeout=10", env=slurm)
    assert ran.json["status"] == "timed-out"
    assert "main" in [each["name"] for each in ran.json["profile"]["functions"]]


def test_a_job_that_slurm_refuses_has_no_verdict_and_says_why(project, slurm):
    project.write("main.c", HANG)
    project.write("valgrind-lsp.toml", '[defaults]\nlauncher = "srun --partition=absent"\n')
    ran = project.run("main.c", env=slurm)
    assert (ran.code, ran.json["status"]) == (2, "failed")
    assert "nvalid partition" in ran.notes


def test_a_crash_is_not_the_failure_that_a_test_expects(project, slurm):
    require("cmake")
    project.write("main.c", "#include <stdlib.h>\nint main(void) {\n    abort();\n}\n")
    lines = ["cmake_minimum_required(VERSION 3.16)", "project(p C)", "enable_testing()"]
    lines += ["add_executable(t main.c)", "add_test(NAME t COMMAND t)"]
    lines += ["set_tests_properties(t PROPERTIES WILL_FAIL ON)"]
    project.write("CMakeLists.txt", "\n".join(lines))
    project.write("valgrind-lsp.toml", '[defaults]\nlauncher = "srun -n 1"\n')
    ran = project.run("--tests", env=slurm)
    assert (ran.code, ran.marks) == (1, [("main.c", 3, "FatalSignal")]), ran.brief
