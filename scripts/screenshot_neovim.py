"""Pictures of a real Neovim, for `make screenshots`.

Each scene in each theme goes to build/screenshots, to be looked over. The manual shows one of them.
"""

import html
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from rich.console import Console
from rich.text import Text

REPOSITORY = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(REPOSITORY / "tests"))

from editors.neovim.driver import RUN_ON_SAVE, Neovim  # noqa: E402
from editors.tmux import opened  # noqa: E402
from support.programs import require  # noqa: E402
from support.project import Project, example  # noqa: E402

IMAGE = REPOSITORY / "docs/images/neovim.png"
GALLERY = REPOSITORY / "build/screenshots"
COLUMNS, ROWS = 120, 38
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

THEMES = {
    "dark": "background: #14161b; color: #e0e2ea",
    "light": "background: #e0e2ea; color: #14161b",
}

# Each character gets a cell, as in a terminal, whichever font supplies it.
PAGE = f"""<!doctype html><meta charset="utf-8"><style>
body {{ margin: {MARGIN}px }}
div {{ display: flex; font: 15px/{CELL_HEIGHT}px "DejaVu Sans Mono"; white-space: pre }}
span {{ flex: none; width: {CELL_WIDTH}px; height: {CELL_HEIGHT}px }}
</style>"""


def scenes(folder: Path, theme: str) -> Iterator[tuple[str, str]]:
    project = Project(folder / theme)
    project.write("grid.c", PROGRAM)
    for name in ("leak.c", "race.c", "stream.c"):
        project.write(name, example(name))
    with opened(Neovim) as nvim:

        def screen() -> str:
            nvim.command("let &statusline = substitute(&statusline, ' |$', '', '') | echo")
            nvim.see_no(r"substitute")
            return nvim.text(coloured=True)

        def hover(pattern: str, expected: str) -> str:
            nvim.enter(f"/{pattern}")
            nvim.command("nohlsearch")
            screen()
            nvim.press("K")
            nvim.see(expected)
            return nvim.text(coloured=True)

        def begin(name: str, command: str, expected: str) -> None:
            nvim.command("Valgrind clear")
            nvim.command(f"edit {name}")
            nvim.command(f"Valgrind {command}")
            nvim.see(expected)

        looks = (
            f"; vim.o.termguicolors = true; vim.o.background = '{theme}'; vim.o.laststatus = 3"
            "; vim.o.winborder = 'rounded'; vim.g.valgrind_progress = false"
        )
        nvim.open(project, "leak.c", lua=RUN_ON_SAVE + looks, size=(COLUMNS, ROWS))
        begin("leak.c", "memory", "Valgrind: 1 finding")
        yield "leak", hover("strdup(word", "╭")
        begin("race.c", "threads", "Valgrind: 2 findings")
        yield "race", hover("balance +=", "╭")

        begin("grid.c", "profile", r"column\]; +\d+%")
        nvim.command("Valgrind memory")
        nvim.see("Valgrind: 1 finding")
        yield "hover", hover("+= grid", "of all")
        nvim.command("Valgrind tree")
        nvim.see("▾ Top-down")
        nvim.command("resize 9 | wincmd p")
        yield "profile", screen()

        begin("stream.c", "heap", "at the peak")
        yield "heap", hover("= malloc", "╭")


def as_html(screen: str, theme: str) -> str:
    console, rows = Console(), []
    for line in Text.from_ansi(screen).split():
        cells = []
        for offset, character in enumerate(line.plain):
            style = line.get_style_at_offset(console, offset).get_html_style()
            cells.append(f'<span style="{style}">{html.escape(character)}</span>')
        rows.append(f"<div>{''.join(cells)}</div>")
    return f'{PAGE}<body style="{THEMES[theme]}">' + "\n".join(rows)


def photograph(page: Path, folder: Path, image: Path) -> None:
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
        f"--screenshot={image}",
        *(["--no-sandbox"] if os.geteuid() == 0 else []),
    ]
    subprocess.run([require("chromium"), *flags, page.as_uri()], check=True, capture_output=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.environ.update(XDG_CACHE_HOME=f"{name}/cache", XDG_STATE_HOME=f"{name}/state")
        page = folder / "screen.html"
        GALLERY.mkdir(parents=True, exist_ok=True)
        for theme in THEMES:
            for scene, screen in scenes(folder, theme):
                page.write_text(as_html(screen, theme), encoding="utf-8")
                photograph(page, folder, GALLERY / f"neovim-{scene}-{theme}.png")
    shutil.copy(GALLERY / "neovim-profile-dark.png", IMAGE)


if __name__ == "__main__":
    main()
