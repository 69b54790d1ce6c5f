"""Rewrite docs/images/neovim.png from the screen of a real Neovim."""

import html
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from rich.console import Console
from rich.text import Text

REPOSITORY = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(REPOSITORY / "tests"))

from editors.neovim.driver import RUN_ON_SAVE, Neovim  # noqa: E402
from editors.tmux import opened  # noqa: E402
from support.programs import require  # noqa: E402
from support.project import Project  # noqa: E402

IMAGE = REPOSITORY / "docs/images/neovim.png"
COLUMNS, ROWS = 116, 38
CELL_WIDTH, CELL_HEIGHT, MARGIN = 9, 18, 10

PROGRAM = """
    #include <stdio.h>
    #include <stdlib.h>
    enum { SIZE = 512 };

    __attribute__((noinline)) void fill(double *grid) {
        for (int i = 0; i < SIZE * SIZE; i++)
            grid[i] = i % 7;
    }

    __attribute__((noinline)) double sum_columns(const double *grid) {
        double sum = 0;
        for (int column = 0; column < SIZE; column++)
            for (int row = 0; row < SIZE; row++)
                sum += grid[row * SIZE + column];
        return sum;
    }

    int main(void) {
        double *grid = malloc(SIZE * SIZE * sizeof *grid);
        fill(grid);
        printf("%g\\n", sum_columns(grid));
    }
"""

# Each character gets a cell, as in a terminal, whichever font supplies it.
PAGE = f"""<!doctype html><meta charset="utf-8"><style>
body {{ margin: {MARGIN}px; background: #14161b; color: #e0e2ea }}
div {{ display: flex; font: 15px/{CELL_HEIGHT}px "DejaVu Sans Mono"; white-space: pre }}
span {{ flex: none; width: {CELL_WIDTH}px; height: {CELL_HEIGHT}px }}
</style>"""


def capture(folder: Path) -> str:
    project = Project(folder / "grid")
    project.write("grid.c", PROGRAM)
    with opened(Neovim) as nvim:
        looks = "; vim.o.termguicolors = true; vim.o.background = 'dark'; vim.o.laststatus = 3"
        nvim.open(project, "grid.c", lua=RUN_ON_SAVE + looks, size=(COLUMNS, ROWS))
        nvim.command("Valgrind profile")
        nvim.see(r"column\]; +\S+ Ir")
        nvim.command("Valgrind memory")
        nvim.see_status("1 finding")
        nvim.command("Valgrind tree")
        nvim.see("▾ Profile")
        nvim.command("resize 9 | wincmd p | let &statusline = &statusline[:-2] | echo")
        nvim.see_no(r"resize|memcheck on|finding \|")
        nvim.see("#include <stdio.h>")
        return nvim.text(coloured=True)


def as_html(screen: str) -> str:
    console, rows = Console(), []
    for line in Text.from_ansi(screen).split():
        cells = []
        for offset, character in enumerate(line.plain):
            style = line.get_style_at_offset(console, offset).get_html_style()
            cells.append(f'<span style="{style}">{html.escape(character)}</span>')
        rows.append(f"<div>{''.join(cells)}</div>")
    return PAGE + "\n".join(rows)


def photograph(page: Path, folder: Path) -> None:
    width, height = COLUMNS * CELL_WIDTH + 2 * MARGIN, ROWS * CELL_HEIGHT + 2 * MARGIN
    flags = [
        "--headless",
        "--hide-scrollbars",
        "--disable-background-networking",
        "--disable-component-update",
        "--host-resolver-rules=MAP * ~NOTFOUND",
        "--force-device-scale-factor=1.5",
        f"--user-data-dir={folder / 'chromium'}",
        f"--window-size={width},{height}",
        f"--screenshot={IMAGE}",
        *(["--no-sandbox"] if os.geteuid() == 0 else []),
    ]
    IMAGE.parent.mkdir(exist_ok=True)
    subprocess.run([require("chromium"), *flags, page.as_uri()], check=True, capture_output=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.environ.update(XDG_CACHE_HOME=f"{name}/cache", XDG_STATE_HOME=f"{name}/state")
        page = folder / "screen.html"
        page.write_text(as_html(capture(folder)), encoding="utf-8")
        photograph(page, folder)


if __name__ == "__main__":
    main()
