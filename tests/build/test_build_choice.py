"""Which CMake or Meson build is used, and what a save may do there."""

import json
from pathlib import Path

import pytest

from support.programs import require
from valgrind_lsp.build.choosing import TargetQuery, candidates_for
from valgrind_lsp.build.system import BuildContext
from valgrind_lsp.build.target import Variant
from valgrind_lsp.system.binary import is_unoptimised
from valgrind_lsp.system.process import Runner
from valgrind_lsp.system.sandbox.confinement import is_enforced
from valgrind_lsp.workspace.workspace import Workspace

# The size of the leak tells which build ran.
APP = """
    #include <stdio.h>
    #include <stdlib.h>
    #ifndef SIZE
    #define SIZE 1
    #endif
    int main(int argc, char **argv) {
        char *volatile lost = malloc(SIZE + 100 * (argc - 1));
        lost = NULL;
        printf("%d", SIZE);
    }
"""
CMAKE = """
    cmake_minimum_required(VERSION 3.21)
    project(p C)
    add_executable(app app.c)
    if(SIZE)
        target_compile_definitions(app PRIVATE SIZE=${SIZE})
    endif()
    if(BROKEN)
        message(FATAL_ERROR broken)
    endif()
"""
MESON = "project('p', 'c')\nexecutable('app', 'app.c')\n"


def write_cmake(project, extra=""):
    require("cmake")
    project.write("app.c", APP)
    project.write("CMakeLists.txt", CMAKE + extra)


def cmake(project, folder, kind, size):
    write_cmake(project)
    kinds = {"debug": "Debug", "release": "Release", "both": "RelWithDebInfo"}
    project.tool("cmake", "-B", folder, f"-DCMAKE_BUILD_TYPE={kinds[kind]}", f"-DSIZE={size}")


def meson(project, folder, kind, size):
    project.write("app.c", APP)
    project.write("meson.build", MESON)
    kind = "debugoptimized" if kind == "both" else kind
    project.tool(
        require("meson"), "setup", folder, f"--buildtype={kind}", f"-Dc_args=-DSIZE={size}"
    )


def write_presets(project, **presets):
    entries = [
        {"name": name, "binaryDir": "out/${presetName}", **rest} for name, rest in presets.items()
    ]
    project.write("CMakePresets.json", json.dumps({"version": 3, "configurePresets": entries}))


def sized(size):
    return {"cacheVariables": {"SIZE": str(size)}}


def leaked(ran):
    (finding,) = ran.findings
    return finding["bytes"]


async def built_for(project, *, found_optimised, optimised):
    runner = Runner(lambda event: None)
    query = TargetQuery(Workspace.at(project.root), project.root, project.root / "app.c")
    discovery = BuildContext(runner, optimised=found_optimised)
    (target,) = (await candidates_for(query, discovery)).targets
    return await target.build(runner, Variant(optimised=optimised))


def contents(project):
    return {name: (project.root / name).read_bytes() for name in project.files()}


both_systems = pytest.mark.parametrize("set_up", [cmake, meson])


@both_systems
@pytest.mark.parametrize("found_optimised", [False, True])
async def test_a_profile_gets_an_optimised_twin_with_no_question(project, set_up, found_optimised):
    set_up(project, "build", "debug", 7)
    built = await built_for(project, found_optimised=found_optimised, optimised=True)
    assert not built.program.is_relative_to(project.root)
    assert built.build.optimised and not is_unoptimised(built.program)
    assert project.tool(built.program).stdout == "7"
    check = await built_for(project, found_optimised=found_optimised, optimised=False)
    assert check.program == project.root / "build/app"
    assert check.build.name.lower().endswith(" debug, in build")
    assert check.build.optimised is False and is_unoptimised(check.program)


@both_systems
async def test_a_profile_takes_the_users_optimised_build_if_it_has_lines(project, set_up):
    set_up(project, "fast", "both", 2)
    set_up(project, "release", "release", 3)
    set_up(project, "debug", "debug", 4)
    built = await built_for(project, found_optimised=True, optimised=True)
    assert built.program == project.root / "fast/app"


async def test_one_multi_config_folder_serves_checks_and_profiles(project):
    write_cmake(project)
    require("ninja")
    project.tool("cmake", "-B", "build", "-G", "Ninja Multi-Config")
    for optimised, config in ((True, "RelWithDebInfo"), (False, "Debug")):
        built = await built_for(project, found_optimised=False, optimised=optimised)
        assert built.program == project.root / "build" / config / "app"


async def test_a_build_is_described_by_its_flags_and_not_by_its_name(project):
    write_cmake(project, "    target_compile_options(app PRIVATE -O0)\n")
    built = await built_for(project, found_optimised=True, optimised=True)
    assert "RelWithDebInfo" in built.build.name
    assert built.build.optimised is False


async def test_an_optimised_twin_never_replaces_the_users_program(project):
    place = "RUNTIME_OUTPUT_DIRECTORY ${CMAKE_SOURCE_DIR}/bin"
    write_cmake(project, f"    set_target_properties(app PROPERTIES {place})\n")
    project.tool("cmake", "-B", "build", "-DCMAKE_BUILD_TYPE=Debug")
    project.tool("cmake", "--build", "build")
    built = await built_for(project, found_optimised=True, optimised=True)
    assert is_unoptimised(project.root / "bin/app") and not is_unoptimised(built.program)


@both_systems
def test_build_folder_chooses_under_defaults_and_in_a_target(project, set_up):
    set_up(project, "one", "debug", 2)
    set_up(project, "two", "debug", 3)
    set_up(project, "release", "release", 4)
    config = """
        defaults = { build_folder = "one" }
        [targets]
        by-name = { build_folder = "two", program = "app", args = ["x"] }
        by-path = { build_folder = "release", program = "release/app" }
        inherits = { program = "app" }
    """
    project.write("valgrind-lsp.toml", config)
    sizes = [leaked(project.run(name)) for name in ("app", "by-name", "by-path", "inherits")]
    assert sizes == [2, 103, 4, 2]
    listing = json.loads(project.cli("targets", "--format", "json").out)["targets"]
    assert [each["name"] for each in listing] == ["by-name", "by-path", "inherits", "app"]


async def test_a_save_runs_the_named_target_that_holds_the_file(editor, project):
    write_cmake(project, "    add_executable(other other.c)\n")
    project.write("other.c", "int main(void) { return 0; }\n")
    write_presets(project, dev=sized(2), wide=sized(8))
    project.write("valgrind-lsp.toml", '[targets.app]\npreset = "wide"\nargs = ["x"]\n')
    assert project.cli("targets").out.split()[0] == "app"
    await editor.start()
    await editor.check("app.c")
    assert editor.messages("app.c")[0] == "Leaks 108 bytes in 1 block"
    editor.client.answers.append("Build one")
    editor.save("other.c")
    await editor.until(lambda: editor.client.questions)


def test_a_preset_uses_its_own_folder_once_there_is_one(project):
    write_cmake(project)
    write_presets(project, dev=sized(2), wide=sized(8))
    project.write("valgrind-lsp.toml", '[defaults]\npreset = "wide"\n')
    assert leaked(project.run("app.c")) == 8
    for name in ("wide", "dev"):
        project.tool("cmake", "--preset", name, "-DCMAKE_BUILD_TYPE=Debug")
    assert Path(project.run("app.c").json["command"][0]) == project.root / "out/wide/app"


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ('[defaults]\nbuild_folder = "nowhere"', "nowhere, which is not a build folder"),
        ('[defaults]\npreset = "typo"', "It can use dev."),
        ('[defaults]\npreset = ""', "toml:2: Bad value for `preset`: it is empty"),
        ('[targets.app]\npreset = "dev"\nbuild_folder = "b"', "Keep one"),
        ('[targets.app]\npreset = "dev"\nprogram = "ap"', "no program ap. Set `program` to app"),
        ('[targets.app]\npreset = "dev"\nbuild = "make"', "needs a `program`"),
        ('[targets.app]\nfeatures = ["x"]', "`features` for Cargo"),
    ],
)
def test_a_bad_choice_is_explained(project, config, words):
    write_cmake(project)
    write_presets(project, dev=sized(2))
    project.write("valgrind-lsp.toml", config)
    ran = project.run("app")
    assert ran.code == 2
    assert words in " ".join(ran.err.split())


def test_presets_that_cannot_be_used_are_passed_over_with_a_note(project):
    write_cmake(project)
    write_presets(
        project,
        debug_elsewhere={"condition": {"type": "const", "value": False}, **sized(2)},
        debug_broken={"cacheVariables": {"BROKEN": "ON"}},
        usual=sized(5),
    )
    for _ in range(2):
        ran = project.run("app.c")
        assert leaked(ran) == 5
        assert "debug_elsewhere" in ran.notes and "debug_broken" in ran.notes
    project.write("CMakePresets.json", "{")
    ran = project.run("app.c")
    assert (leaked(ran), "cannot read them" in ran.notes) == (1, True)


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("CMakeLists.txt", CMAKE, 'set(BROKEN ON CACHE BOOL "")\n' + CMAKE),
        ("meson.build", MESON, MESON + "error('broken')\n"),
    ],
    ids=["cmake", "meson"],
)
def test_a_failed_first_configure_leaves_nothing_behind(project, name, good, bad):
    require("cmake" if name == "CMakeLists.txt" else "meson")
    project.write("app.c", APP)
    project.write(name, bad)
    assert project.run("app.c").code == 2
    project.write(name, good)
    assert leaked(project.run("app.c")) == 1


async def test_a_save_leaves_an_in_source_build_alone(editor, project):
    cmake(project, ".", "debug", 6)
    before = contents(project)
    await editor.start()
    editor.client.answers.append("Build one")
    editor.save("app.c")
    await editor.outcome(1)
    assert editor.messages("app.c")[0] == "Leaks 6 bytes in 1 block"
    assert contents(project) == before
    assert project.run("app.c").json["command"] == [str(project.root / "app")]


@pytest.mark.skipif(not is_enforced(), reason="needs Landlock")
@pytest.mark.parametrize("set_up", [cmake, meson])
async def test_a_save_does_not_let_configuring_write_among_the_sources(editor, project, set_up):
    set_up(project, "build", "debug", 1)
    project.write("config.h", "mine\n")
    if set_up is cmake:
        write_cmake(project, "    configure_file(app.c ${CMAKE_SOURCE_DIR}/config.h COPYONLY)\n")
    else:
        copy = "run_command('cp', 'app.c', 'config.h', check: true)\n"
        project.write("meson.build", MESON + copy)
    await editor.start()
    assert "1 error" in await editor.check("app.c")  # The build moves to a mirror of the sources.
    assert editor.squiggles("app.c")
    assert project.read("config.h") == "mine\n"


async def test_a_save_lists_and_runs_mesons_tests(editor, project):
    project.write("app.c", APP)
    project.write("subprojects/unused.wrap", "[wrap-file]\n")
    project.write(
        "meson.build", "project('p', 'c')\ntest('t', executable('app', 'app.c'), args: 'x')"
    )
    require("meson")
    before = contents(project)
    await editor.start()
    editor.client.answers.append("Build one")
    editor.save("app.c")
    await editor.outcome(1)
    assert editor.messages("app.c")[0] == "Leaks 101 bytes in 1 block"
    assert contents(project) == before


@pytest.mark.skipif(not is_enforced(), reason="needs Landlock")
async def test_a_save_unpacks_a_meson_subproject_only_in_its_mirror(editor, project):
    meson(project, "build", "debug", 1)
    project.write("upstream/sub/meson.build", "project('sub')\n")
    project.write("subprojects/sub.wrap", "[wrap-file]\nsource_filename = sub.tar\n")
    (project.root / "subprojects/packagefiles").mkdir()
    project.tool("tar", "-cf", "subprojects/packagefiles/sub.tar", "-C", "upstream", "sub")
    project.write("meson.build", MESON + "subproject('sub')\n")
    await editor.start()
    assert "1 error" in await editor.check("app.c")
    assert not (project.root / "subprojects/sub").exists()
    assert leaked(project.run("app.c")) == 1
