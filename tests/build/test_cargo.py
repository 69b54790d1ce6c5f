"""Cargo projects run as Cargo runs them, and a save changes nothing but the target folder."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from support.editor import another_editor
from support.kernels import without
from support.programs import require
from valgrind_lsp.build.cargo import Cargo
from valgrind_lsp.build.system import BuildContext
from valgrind_lsp.system.process import Runner
from valgrind_lsp.system.sandbox.confinement import is_enforced
from valgrind_lsp.workspace.workspace import Workspace

PASSES = "#[test]\nfn passes() {}\n"
LEAKS = "pub fn leak() {\n    std::mem::forget(std::hint::black_box(Box::new([7u8; 24])));\n}\n"
MAIN = LEAKS + 'fn main() { leak(); println!("done"); }\n'


@pytest.fixture(autouse=True)
def cargo_home(tmp_path, monkeypatch):
    require("cargo")
    (home := tmp_path / "cargo-home").mkdir()
    monkeypatch.setenv("CARGO_HOME", str(home))
    return home


def package(project, more="", name="app", folder="."):
    text = f'[package]\nname = "{name}"\nversion = "0.1.0"\nedition = "2021"\n{more}\n'
    project.write(f"{folder}/Cargo.toml", text)


def listed(project):
    targets = json.loads(project.cli("targets", "--format", "json").out)["targets"]
    return sorted(each["name"] for each in targets)


def contents(*folders):
    files = (path for folder in folders for path in folder.rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in files if "target" not in path.parts}


def test_the_tests_are_those_that_cargo_runs(project):
    package(
        project,
        """autotests = false
        [features]
        extra = []
        [[test]]
        name = "all"
        [[test]]
        name = "extra"
        required-features = ["extra"]""",
    )
    for name in ("src/lib.rs", "tests/part.rs", "tests/extra.rs"):
        project.write(name, PASSES)
    project.write("tests/all.rs", "mod part;")
    project.write("tests/fixtures/broken/Cargo.toml", "[package")
    package(project, "[workspace]", "fuzz", "fuzz")
    project.write("fuzz/src/main.rs", MAIN)
    assert listed(project) == ["all", "app-lib-tests"]
    ran = project.run("--tests")
    assert (ran.code, ran.json["tests"]["ran"]) == (
        0,
        project.tool("cargo", "test").stderr.count("Running"),
    )
    assert "/all-" in project.run("tests/part.rs").json["command"][0]
    assert project.run("fuzz/src/main.rs").marks == [("main.rs", 2, "Leak_DefinitelyLost")]
    assert "only with `extra`" in project.run("tests/extra.rs").err
    project.write("valgrind-lsp.toml", "defaults.features = ['extra']")
    assert project.run("--tests").json["tests"]["ran"] == 3
    project.write("valgrind-lsp.toml", "defaults.features = ['extr']")
    assert "Choose from extra" in project.run("--tests").err


def test_a_test_gets_cargos_environment_even_in_a_macro_crate_with_a_runner(project):
    package(project, "[lib]\nproc-macro = true")
    host = project.tool("rustc", "-vV").stdout.partition("host: ")[2].split()[0]
    config = f"env.DATA = {{ value = 'data', relative = true }}\ntarget.{host}.runner = ['false']"
    project.write(".cargo/config.toml", config)
    project.write("build.rs", 'fn main() { println!("cargo:rustc-env=MADE=yes"); }')
    project.write(
        "src/lib.rs",
        """
        #[test]
        fn sees() {
            let var = |name| std::env::var(name).unwrap();
            assert_eq!(var("DATA"), var("CARGO_MANIFEST_DIR") + "/data");
            assert_eq!(var("MADE") + &var("CARGO_PKG_VERSION_MINOR"), "yes1");
        }
        """,
    )
    ran = project.run("--tests")
    assert (ran.code, ran.json["tests"]["failed"]) == (0, []), ran.brief
    assert "1 passed" in ran.err


def test_listing_runs_nothing_and_finds_the_members(project):
    project.write("Cargo.toml", "[workspace]\nmembers = ['crates/*']\nexclude = ['crates/old']")
    for name in ("one", "old"):
        package(project, name=name, folder=f"crates/{name}")
        project.write(f"crates/{name}/src/main.rs", MAIN)
    project.write("wrapper", f"#!/bin/sh\n: >{project.root}/ran\n", executable=True)
    project.write(".cargo/config.toml", "build.rustc-wrapper = './wrapper'")
    before = project.files()
    assert listed(project) == ["one"]
    assert project.files() == before
    package(project, "[[bin]]\nname = 3", "one", "crates/one")
    assert "not a valid manifest" in project.cli("targets").err


def test_a_module_that_a_macro_declares_is_found_by_building(project):
    package(project)
    declare = "macro_rules! part { ($name:ident) => { mod $name; } }\npart!(store);\n"
    project.write("src/main.rs", declare + 'fn main() { store::leak(); println!("done"); }')
    project.write("src/store.rs", LEAKS)
    project.write("src/bin/other.rs", "fn main() {}")
    assert project.run("src/store.rs").marks == [("store.rs", 2, "Leak_DefinitelyLost")]


def test_building_changes_no_name(project):
    package(project)
    project.write("src/lib.rs", PASSES)
    project.write("src/main.rs", "fn main() {}")
    assert project.run("app").code == 0
    assert listed(project) == ["app", "app-lib-tests"]


def test_a_stripped_profile_still_gives_lines(project):
    package(project, "[profile.dev]\ndebug = false\nstrip = true")
    project.write("src/main.rs", MAIN)
    assert project.run().marks == [("main.rs", 2, "Leak_DefinitelyLost")]


async def built(project, discovery):
    folder = await Cargo(Workspace.at(project.root), project.root).prepared(discovery, set())
    (artifact,) = await folder.build(folder.artifacts, discovery)
    return folder, artifact


async def test_an_optimised_build_has_lines_and_leaves_the_release_build_alone(project):
    package(project, "[profile.release]\nstrip = true")
    project.write("src/main.rs", 'fn main() { print!("{}", cfg!(debug_assertions)); }')
    folder, artifact = await built(project, BuildContext(Runner(), optimised=True))
    assert folder.description.optimised
    assert subprocess.check_output([artifact.path]) == b"false"
    assert b".debug_line" in artifact.path.read_bytes()
    assert not (project.root / "target/release").exists()


@pytest.mark.parametrize("state", ["never built", "outdated lock", "built"])
async def test_a_save_marks_the_users_file_and_changes_none(editor, project, cargo_home, state):
    package(project)
    package(project, name="part", folder="part")
    project.write("part/src/lib.rs", "")
    project.write("src/main.rs", MAIN)
    if state != "never built":
        project.tool("cargo", "build")
    if state == "outdated lock":
        package(project, "[dependencies]\npart.path = 'part'")
    before = contents(project.root, cargo_home)
    await editor.start()
    assert await editor.check("src/main.rs", MAIN) == "memcheck on app: 1 error"
    assert [(s.line, s.code) for s in editor.squiggles("src/main.rs")] == [
        (2, "Leak_DefinitelyLost")
    ]
    assert contents(project.root, cargo_home) == before
    in_mirror = any(Path(os.environ["XDG_CACHE_HOME"]).glob("*/twins/*/target"))
    assert in_mirror == (state != "built" or not is_enforced())


@pytest.mark.parametrize("state", ["never fetched", "fetched", "built"])
async def test_a_save_gets_its_dependencies_and_leaves_cargos_home_alone(
    editor, project, cargo_home, state
):
    origin = project.root.parent / "origin"
    package(project, name="part", folder=origin)
    project.write(origin / "src/lib.rs", "")
    author = ("-c", "user.name=a", "-c", "user.email=a@example.org")
    for words in (("init",), ("add", "."), (*author, "commit", "-m", "a")):
        project.tool(require("git"), *words, cwd=origin)
    package(project, f"[dependencies]\npart.git = '{origin.as_uri()}'")
    project.write("src/main.rs", MAIN)
    if state != "never fetched":
        project.tool("cargo", "fetch" if state == "fetched" else "build")
        shutil.rmtree(origin)
    before = contents(project.root, cargo_home)
    await editor.start()
    assert await editor.check("src/main.rs", MAIN) == "memcheck on app: 1 error"
    assert contents(project.root, cargo_home) == before


async def test_without_the_kernels_help_a_save_builds_in_the_mirror(project, cargo_home):
    package(project, "[dependencies]\npart.path = '../part'")
    package(project, name="part", folder="../part")
    project.write("../part/src/lib.rs", "")
    project.write("build.rs", 'fn main() { std::fs::write("made.txt", "").unwrap(); }')
    check = f'assert_eq!(std::env::var("CARGO_MANIFEST_DIR").unwrap(), "{project.root}");'
    project.write("src/main.rs", f"fn main() {{ {check} }}")
    (project.root / "target").mkdir()
    before = contents(project.root, cargo_home)
    async with another_editor(project, without("landlock", "unshare", "seccomp")) as editor:
        assert "no findings" in await editor.check("src/main.rs"), editor.log
    assert contents(project.root, cargo_home) == before


async def test_a_damaged_program_in_the_cache_is_built_again(editor, project, tmp_path):
    package(project)
    await editor.start()
    first = await editor.check("src/main.rs", MAIN)
    (program,) = (tmp_path / "cache").rglob("target/debug/app")
    os.truncate(program, 100)
    assert await editor.check("src/main.rs") == first
