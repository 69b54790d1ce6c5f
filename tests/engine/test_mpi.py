from support.mpi import configure_mpi

JOB = """
    #include <mpi.h>
    #include <stdlib.h>
    int main(int argc, char **argv) {
        int rank, *numbers = calloc(4, sizeof *numbers);
        MPI_Init(&argc, &argv);
        MPI_Comm_rank(MPI_COMM_WORLD, &rank);
        if (rank == 1) {
            char *volatile lost = malloc(40);
            lost = NULL;
        }
        for (volatile long i = 0; i < WORK * (1 + 2 * rank); i++) {}
        if (rank == 0)
            MPI_Send(numbers, COUNT, MPI_INT, 1, 0, MPI_COMM_WORLD);
        else
            MPI_Recv((int[8]){0}, 8, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        free(numbers);
        return MPI_Finalize();
    }
"""


def test_a_leak_on_one_rank_shows_once_with_its_rank_and_nothing_else_shows(project):
    configure_mpi(project, JOB, "-DCOUNT=4 -DWORK=1")
    ran = project.run("--keep-reports", "raw")
    assert ran.marks == [("job.c", 8, "Leak_DefinitelyLost")], ran.brief
    assert (ran.findings[0]["ranks"], ran.json["status"]) == ([1], "completed")
    assert ran.findings[0]["message"].endswith("(rank 1)")
    assert project.show(*(project.root / "raw").glob("*.xml")).findings == ran.findings


def test_a_bad_buffer_passed_to_mpi_shows(project):
    configure_mpi(project, JOB, "-DCOUNT=6 -DWORK=1")
    ran = project.run()
    assert [mark[1:] for mark in ran.marks] == [(8, "Leak_DefinitelyLost"), (13, "InvalidRead")]


def test_profiles_add_up_and_keep_each_ranks_share(project):
    configure_mpi(project, JOB, "-DCOUNT=4 -DWORK=100000")
    profile = project.run("--tool", "cachegrind").json["profile"]
    loop = next(
        r for r in profile["lines"] if (r["path"], r["line"]) == (str(project.root / "job.c"), 11)
    )
    assert loop["self"]["Bc"] == 100_001 + 300_001
    assert [each["rank"] for each in profile["ranks"]] == [0, 1]
    assert sum(each["totals"]["Ir"] for each in profile["ranks"]) == profile["totals"]["Ir"]
