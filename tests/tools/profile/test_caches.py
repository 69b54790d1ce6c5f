import pytest

from valgrind_lsp.model.problem import Problem
from valgrind_lsp.tools.profile.profilers import caches_to_simulate


def test_a_cache_whose_sets_are_no_power_of_two_keeps_its_size(project):
    described = {"level": 3, "type": "Unified", "size": "36864K", "ways_of_associativity": 12}
    for name, value in (described | {"coherency_line_size": 64}).items():
        project.write(f"index3/{name}", f"{value}\n")
    # 36 MB in 12 ways is 49,152 sets; 32,768 sets need 18 ways.
    assert caches_to_simulate({}, project.root)["LL"] == f"{36 * 2**20},18,64"


def test_a_configured_cache_that_valgrind_would_refuse_is_explained(project):
    with pytest.raises(Problem, match="powers of two"):
        caches_to_simulate({"LL": "1000,3,64"}, project.root)
