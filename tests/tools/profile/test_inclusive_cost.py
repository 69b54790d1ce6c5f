"""Self ≤ inclusive ≤ total, for each event, in all that `show` makes of a call graph."""

from random import Random

from formats.made.costs import callgrind
from formats.showing import workspace_in
from support.profiles import EVENTS, FILES, simulated
from valgrind_lsp.engine.reports import show


def profile_of(workspace, data):
    (path := workspace.root / "report").write_bytes(data)
    return show(workspace, [path]).profile


def test_in_a_simulated_program(tmp_path):
    workspace = workspace_in(tmp_path)
    for seed in range(150):
        data, own = simulated(Random(seed))
        profile = profile_of(workspace, data)
        assert {function.name for function in profile.functions} == {name for name, _ in own}
        for column, event in enumerate(EVENTS):
            total = sum(own[name, event] for name in FILES)
            for function, row in zip(profile.functions, profile.graph.inclusive, strict=True):
                assert own[function.name, event] <= row[column] <= total, seed
            for cycle in profile.graph.cycles:
                members = sum(own[profile.functions[m].name, event] for m in cycle.members)
                assert members <= cycle.inclusive[event] <= total, seed


def test_in_a_file_whose_calls_do_not_add_up(tmp_path):
    workspace = workspace_in(tmp_path)
    for seed in range(100):
        profile = profile_of(workspace, callgrind(Random(seed)))
        assert (profile.function_costs <= profile.graph.inclusive).all(), seed
        assert (profile.graph.inclusive <= list(profile.totals.values())).all(), seed
