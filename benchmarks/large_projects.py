"""The size of a file or a tree should not be felt: a hover after an edit, and the first save."""

import shutil
import statistics
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from client import Client, Json
from measuring import PRODUCT, Row

EDITS = 9
FILES_A_FOLDER = 50

_LEAK = "#include <stdlib.h>\nint main(void) { return !malloc(8); }\n"
_BUILD_FILES = {
    "a loose file": {},
    "CMake": {
        "CMakeLists.txt": "cmake_minimum_required(VERSION 3.20)\nproject(tree C)\n"
        "add_executable(main main.c)\n"
    },
    "Make": {"Makefile": "main: main.c\n\t$(CC) -g main.c -o main\n"},
}


def rows(folder: Path) -> Iterator[Row]:
    yield _hover(folder)
    yield from _first_saves(folder)


def _hover(folder: Path) -> Row:
    small, large = (_hover_after_edits(folder / f"lines-{n}", n) for n in (2000, 200_000))
    work = "Hover in an edited file of 200,000 lines, beside one of 2,000"
    return Row(work, f"{large:.0f} ms, against {small:.0f} ms", large - small, "ms more", 100)


def _hover_after_edits(folder: Path, lines: int) -> float:
    """Milliseconds from sending an edit at both ends of the file to the answer."""
    folder.mkdir()
    text = _LEAK.replace("main", "leak")
    text += "".join(f"extern int v{number};\n" for number in range(lines))
    (source := folder / "large.h").write_text(text)
    (folder / "main.c").write_text('#include "large.h"\nint main(void) { return leak(); }\n')
    with Client(PRODUCT, folder) as client:
        document, timings = client.open(source), []
        _save(client, document)
        for edit in range(1, EDITS + 1):
            change = {
                "textDocument": document["textDocument"] | {"version": edit + 1},
                "contentChanges": [{"text": "\n" * edit + text + f"// {edit}\n"}],
            }
            position = {"position": {"line": edit + 1, "character": 0}}
            start = time.perf_counter()
            client.notify("textDocument/didChange", change)
            if not client.request("textDocument/hover", document | position):
                raise SystemExit("The mark did not follow its line.")
            timings.append(1000 * (time.perf_counter() - start))
    return statistics.median(timings)


def _first_saves(folder: Path) -> Iterator[Row]:
    trees = [_tree(folder / f"tree-{files}", files) for files in (50, 50_000)]
    for system, build_files in _BUILD_FILES.items():
        small, large = (_first_save(tree, build_files) for tree in trees)
        work = f"First save in a tree of 50,000 files, beside one of 50: {system}"
        yield Row(work, f"{large:.1f} s, against {small:.1f} s", large - small, "s more", 3)


def _tree(root: Path, files: int) -> Path:
    """Sources and their headers, none of which the program uses."""
    for number in range(0, files, 2):
        folder = root / "lib" / f"part{number // FILES_A_FOLDER}"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"f{number}.h").write_text(f"#include <stddef.h>\nint f{number}(void);\n")
        (folder / f"f{number}.c").write_text(
            f'#include "f{number}.h"\nint f{number}(void) {{ return 0; }}\n'
        )
    (root / "main.c").write_text(_LEAK)
    return root


def _first_save(root: Path, build_files: dict[str, str]) -> float:
    for name, text in build_files.items():
        (root / name).write_text(text)
    if "CMakeLists.txt" in build_files:
        configure = ["cmake", "-B", "build", "-DCMAKE_BUILD_TYPE=Debug"]
        subprocess.run(configure, cwd=root, check=True, stdout=subprocess.DEVNULL)
    with Client(PRODUCT, root) as client:
        seconds = _save(client, client.open(root / "main.c"))
    for name in build_files:
        (root / name).unlink()
    shutil.rmtree(root / "build", ignore_errors=True)
    return seconds


def _save(client: Client, document: Json) -> float:
    """The seconds until the leak is shown."""
    start = time.perf_counter()
    client.notify("textDocument/didSave", document)
    client.until(lambda m: client.outcomes or m.get("params", {}).get("diagnostics"))
    seconds = time.perf_counter() - start
    if not client.outcomes:
        client.until(lambda _: client.outcomes)
    if "1 error" not in client.outcomes[0]:
        raise SystemExit(f"The save found no leak: {client.outcomes[0]}")
    return seconds
