from pathlib import Path

import pytest

from editors.neovim.driver import RUN_ON_SAVE

pytestmark = pytest.mark.editor

SWEEP = """
    int cells[1 << 20];

    __attribute__((noinline)) long sweep(int stride) {
        long sum = 0;
        for (int i = 0; i < 1 << 20; i += stride)
            sum += cells[i];
        return sum;
    }

    int main(void) {
        cells[0] = 1;
        return sweep(16) + sweep(2) != 2;
    }
"""
GROWS = """
    #include <stdlib.h>
    int main(void) {
        char *volatile first = malloc(3000);
        char *volatile second = malloc(5000);
        free(first);
        free(second);
    }
"""
HINT = r"[▎▌▊█] +\d+ +sum \+= cells\[i\]; +\d+% · \S+ instructions"
LENS = r"\d+% · 2 calls"


def profile(nvim, project, **how):
    project.write("main.c", SWEEP)
    nvim.open(project, "main.c", **how)
    nvim.see(r"Check memory \| Check threads \| Profile")
    nvim.command("Valgrind profile")
    nvim.see(HINT)


def test_hints_heat_lenses_and_hovers_appear_beside_clangds(nvim, project):
    profile(nvim, project)
    nvim.see(LENS)
    nvim.see(r"sweep\(stride: ?16\)")

    nvim.type("ggO// One line more.\x1b")
    nvim.see(r"7 +sum \+= cells\[i\]; +\d+% · ")
    nvim.see(r"sweep\(stride: ?16\)")

    nvim.enter("/cells.i")
    nvim.press("K")
    nvim.see(r"Reads\W+[\d,]+\W+131,07\d")
    nvim.see("variable.*cells")


def test_costs_follow_the_event_and_the_toggle(nvim, project):
    profile(nvim, project)
    assert "D1mr" in nvim.completions("Valgrind event D")
    nvim.command("Valgrind event D1mr")
    nvim.see(r"cells\[i\]; +\d+% · \S+ L1 read misses")
    nvim.command("Valgrind hints")
    nvim.see_no("[▎▌▊█]|; .*read misses")
    nvim.command("Valgrind hot")
    nvim.see(r"main.c\|6 col \d+\| .*L1 read misses +sum \+= cells")

    nvim.command("lua vim.lsp.get_clients({ name = 'valgrind' })[1]:stop()")
    nvim.see_no(f"{LENS}|Check memory|Valgrind: clean")


@pytest.mark.parametrize("built_in", [False, True], ids=["ours", "built-in"])
def test_a_lens_is_drawn_once_and_refreshed_after_an_edit(nvim, project, built_in):
    switch_on = "; pcall(vim.lsp.codelens.enable, true)" * built_in
    profile(nvim, project, lua=RUN_ON_SAVE + switch_on)
    before = nvim.see(LENS)[0]
    nvim.command("%s/sweep(2)/sweep(999)/ | write")
    nvim.until(lambda: (lens := nvim.shows(LENS)) and lens[0] != before, "a new lens")
    assert nvim.text().count("Check memory") == 1

    nvim.enter("/long sweep")
    nvim.command("lua vim.lsp.codelens.run()")
    nvim.until(lambda: nvim.lua("vim.fn.line('.')") in (5, 6), "a jump to a hot line")


def test_the_tree_opens_explains_jumps_and_refreshes(nvim, project):
    profile(nvim, project)
    assert "profile" in nvim.completions("Valgrind tree ")
    nvim.command("Valgrind tree calls")
    nvim.command("wincmd L | vertical resize 30")  # As narrow as a side bar.
    nvim.see(r"▾ Top-down\n.*  ▾ \d+% main.*\n.*    ▾ \d+% sweep.*\n.* \d+% loop, line 5")
    nvim.command("wincmd J")
    nvim.command("Valgrind tree profile")
    nvim.see(r"▾ Profile +by instructions\n  ▾ \d+% main.c\n    ▾ \d+% sweep")
    nvim.press("j", "j", "Tab")
    nvim.see(r"▸ \d+% sweep")
    nvim.command("Valgrind event Dr")
    nvim.see(r"by reads\n.*\n    ▸ \d+% sweep")
    nvim.press("Tab")
    nvim.see("6: sum")
    nvim.press("K")
    nvim.see("L1 misses")
    nvim.press("j", "Enter")
    nvim.see_cursor_on("sum += cells[i];")
    nvim.command("Valgrind pin")
    nvim.see("compared with this one")
    assert nvim.lua("vim.fn.expand('%:t')") == "main.c"
    nvim.command("Valgrind clear")
    nvim.see("No profile to show")


def test_the_heap_is_drawn_over_time_and_a_snapshot_moves_the_hints(nvim, project):
    project.write("main.c", GROWS)
    browser = "; vim.ui.open = function(path) vim.g.opened = path end"
    nvim.open(project, "main.c", lua=RUN_ON_SAVE + browser)
    nvim.command("Valgrind heap")
    nvim.see(r"5000\); +\d+% · 5,000 B at peak")

    nvim.command("Valgrind tree snapshots")
    index = nvim.see(r"█+▁+ +3,000 B · #(\d+)")[1]
    nvim.enter("/3,000 B")
    nvim.press("Enter")
    nvim.see(rf"3000\); +100% · 3,000 B at snapshot {index}")
    nvim.press("g", "d")
    nvim.see_cursor_on("malloc(3000)")
    nvim.command("Valgrind snapshot")
    nvim.see("3,000 B at peak")
    nvim.command(f"Valgrind snapshot {index}")
    nvim.see(f"3,000 B at snapshot {index}")

    nvim.command("Valgrind report")
    page = nvim.until(lambda: nvim.lua("vim.g.opened or false"), "the report")
    assert "8,000 bytes" in Path(page).read_text()
