from support.programs import require

# Two ranks that talk through shared memory, on this machine alone.
MPIRUN = (
    "mpirun --allow-run-as-root -np 2 --host localhost:2 --bind-to none --mca pml ob1 "
    "--mca btl self,vader --mca osc ^ucx --mca plm isolated --mca oob_tcp_if_include lo"
)
# The same, for a command line that is not ours to change.
MPI_VARIABLES = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_osc": "^ucx",
    "OMPI_MCA_plm": "isolated",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "HWLOC_COMPONENTS": "-gl",
}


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
