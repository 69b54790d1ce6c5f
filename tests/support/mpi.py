from support.programs import require

# Two ranks that talk through shared memory, on this machine alone.
MPIRUN = (
    "mpirun --allow-run-as-root -np 2 --host localhost:2 --bind-to none --mca pml ob1 "
    "--mca btl self,vader --mca osc ^ucx --mca plm isolated --mca oob_tcp_if_include lo"
)


def configure_mpi(project, source, flags="", launcher=MPIRUN):
    require("mpicc")
    project.write("job.c", source)
    project.write(
        "valgrind-lsp.toml",
        f"""
        [targets.job]
        build = "mpicc -g {flags} job.c -o job"
        program = "job"
        launcher = "{launcher}"
        env = {{ HWLOC_COMPONENTS = "-gl" }}
        """,
    )
