"""Charge the libraries' work to the user's lines that cause it, and charge nothing twice.

A library may call the user's code back, as `qsort` does. That cost has lines of its own, so the
line that calls the library is charged only with the rest.
"""

import numpy as np

from valgrind_lsp.model.profile import Profile
from valgrind_lsp.model.table import CALLEE, FILE, FUNCTION, LINE, Column, Mask, Table

MAX_DEPTH = 200  # Of library calls between the user's line and a callback.


def charged(profile: Profile, instructions: Table, calls: Table) -> Table:
    """By the user's file, line and function."""
    own_rows = instructions.where(profile.in_own_lines(instructions))
    if not profile.own_files:
        return own_rows.by(FILE, LINE, FUNCTION)
    count = len(profile.functions)
    is_own = np.array([profile.is_own(index) for index in range(count)], bool)
    costs = Table(calls.keys, calls.values[:, 1:])
    costs = costs.where(costs.keys[:, FUNCTION] != costs.keys[:, CALLEE])

    holds_own_code = is_own.copy()
    holds_own_code[own_rows.keys[:, FUNCTION]] = True
    calls_back = _with_callers(holds_own_code, costs) & ~is_own
    to_libraries = costs.where(~is_own[costs.keys[:, CALLEE]])
    beyond_own_rows = profile.function_costs - own_rows.spread(FUNCTION, count)
    caused = _without_callbacks(profile, to_libraries, calls_back, beyond_own_rows)
    parts = (own_rows, caused.where(profile.in_own_lines(caused)))
    return Table.joined([each.by(FILE, LINE, FUNCTION) for each in parts]).summed()


def _with_callers(functions: Mask, calls: Table) -> Mask:
    """Those functions, and all from which they can be reached."""
    found, callers, callees = functions.copy(), calls.keys[:, FUNCTION], calls.keys[:, CALLEE]
    while (new := found[callees] & ~found[callers]).any():
        found[callers[new]] = True
    return found


def _without_callbacks(profile: Profile, calls: Table, calls_back: Mask, own: Column) -> Table:
    """Each function that calls back divides its library's work among its calls, by their cost."""
    count, is_divided = len(calls_back), calls_back[calls.keys[:, CALLEE]]
    plain, divided = calls.where(~is_divided), calls.where(is_divided)
    callers, callees = divided.keys[:, FUNCTION], divided.keys[:, CALLEE]
    shares = divided.values / np.maximum(divided.spread(CALLEE, count), 1)[callees]
    is_passed_up = ~profile.in_own_lines(divided) & calls_back[callers]

    direct = own + plain.where(~profile.in_own_lines(plain)).spread(FUNCTION, count)
    amounts = np.zeros_like(divided.values)
    for _ in range(MAX_DEPTH):  # Each pass reaches one caller further up.
        work = direct + Table(divided.keys, amounts).where(is_passed_up).spread(FUNCTION, count)
        before, amounts = amounts, (shares * work[callees]).astype(np.int64)
        if np.array_equal(amounts, before):
            break
    return Table.joined([plain, Table(divided.keys, np.minimum(amounts, divided.values))])
