"""Random programs, simulated, and written down as callgrind would write them."""

import io
from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from valgrind_lsp.tools.profile.cost_file import read_cost_file
from valgrind_lsp.tools.profile.recursion import folded

NAMES = st.sampled_from("abcd")
COSTS = st.integers(1, 2**33)
CALLS = st.recursive(
    st.tuples(NAMES, COSTS, st.just([])),
    lambda inner: st.tuples(NAMES, COSTS, st.lists(inner, max_size=3)),
    max_leaves=25,
)


def simulate(calls, levels):
    """Gives the file, and the cost during which each function was on the stack."""
    records, on_stack = [], Counter()

    def spelled(name, stack):
        depth = min(stack.count(name), levels)
        return name if depth == 1 else f"{name}'{depth}"

    def run(name, own, children, stack):
        stack = [*stack, name]
        on_stack.update(dict.fromkeys(stack, own))
        records.append(f"fn={spelled(name, stack)}\n1 {own}")
        total = own
        for child in children:
            cost = run(*child, stack)
            callee = spelled(child[0], [*stack, child[0]])
            records.append(f"fn={spelled(name, stack)}\ncfn={callee}\ncalls=1 1\n1 {cost}")
            total += cost
        return total

    run("main", 1, [calls], [])
    return "\n".join(["version: 1", "events: Ir", *records, ""]), on_stack


def inclusive_costs(text):
    profile = read_cost_file(
        io.BytesIO(text.encode()), "out", lambda _: True
    ).measurement.normalised()
    parts = folded(profile, profile.trace, keeps_levels=False)
    costs = {
        f.name: int(row[0]) for f, row in zip(parts.profile.functions, parts.inclusive, strict=True)
    }
    return costs, parts, profile.totals["Ir"]


@given(CALLS, st.integers(2, 4))
def test_with_levels_inclusive_cost_is_exactly_the_time_on_the_stack(calls, levels):
    text, on_stack = simulate(calls, levels)
    assert inclusive_costs(text)[0] == on_stack


@given(CALLS)
def test_without_levels_it_is_bounded_by_the_truth_and_the_total(calls):
    text, on_stack = simulate(calls, 1)
    costs, parts, total = inclusive_costs(text)
    assert all(on_stack[name] <= cost <= total for name, cost in costs.items())
    assert all(cycle.inclusive["Ir"] <= total for cycle in parts.cycles)
    assert parts.trace.calls.values[:, 1].max() <= total


def test_a_level_with_no_level_before_it_keeps_its_cost():
    text = "version: 1\nevents: Ir\nfn=memset'2\n1 5\ncfn=g\ncalls=1 1\n1 7\nfn=g\n1 7\n"
    assert inclusive_costs(text)[0] == {"memset": 12, "g": 7}


def test_a_rust_lifetime_is_no_level_and_no_caller():
    name = "<Iter<'a, T> as X<&'static str>>::next"
    text = f"version: 1\nevents: Ir\nfn={name}'2'main\n1 5\nfn={name}'f'main\n1 7\n"
    costs, parts, _ = inclusive_costs(text)
    assert costs == {name: 12}
    assert [level.self["Ir"] for level in parts.levels[0]] == [7, 5]
