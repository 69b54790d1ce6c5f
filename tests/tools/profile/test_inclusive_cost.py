"""Self ≤ inclusive ≤ total, for each event, in all that `show` makes of a call graph."""

from collections import Counter
from random import Random

from formats.made.costs import callgrind
from formats.showing import workspace_in
from valgrind_lsp.engine.reports import show

EVENTS = ("Ir", "Dr")
FILES = dict.fromkeys(["main", "a", "b", "c"], "main.c") | dict.fromkeys("xy", "/usr/lib.c")


def simulated(random):
    """Threads that call at random. Gives the file, and self costs by function and event."""
    levels, callers = random.choice([1, 1, 2, 5]), random.choice([0, 0, 1, 2])
    records, own = [], Counter()

    def spelled(stack):
        depth = min(stack.count(stack[-1]), levels)
        return "'".join([stack[-1], *[str(depth)] * (depth > 1), *stack[-2::-1][:callers]])

    def run(stack):
        name = stack[-1]
        here = f"fl={FILES[name]}\nfn={spelled(stack)}\n"
        total = Counter({event: random.choice([0, 1, 2**33]) for event in EVENTS})
        own.update({(name, event): total[event] for event in EVENTS})
        records.append(f"{here}{random.randint(1, 12)} {total['Ir']} {total['Dr']}")
        for callee in random.choices(list(FILES), k=random.randint(0, 3) * (len(stack) < 6)):
            cost = run([*stack, callee])
            call = f"cfi={FILES[callee]}\ncfn={spelled([*stack, callee])}\ncalls=1 1\n"
            records.append(f"{here}{call}{random.randint(1, 12)} {cost['Ir']} {cost['Dr']}")
            total += cost
        return total

    for _ in range(random.randint(1, 3)):
        # Collection may be switched on with calls already on the stack.
        run(random.choices(list(FILES), k=random.choice([1, 1, 4])))
    random.shuffle(records)
    return "\n".join(["version: 1", "events: Ir Dr", *records, ""]).encode(), own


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
