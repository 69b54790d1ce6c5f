"""The user's CMake build works as it does in their terminal, and stays theirs."""

import json
import os
import signal
import time

import pytest

from support.files import snapshot, stamps
from support.programs import require, require_file
from support.project import CLEAN, LEAK, REPOSITORY, is_alive

NEWER = REPOSITORY / ".tools/build-systems/bin"
LEAKED = [("main.c", 3, "Leak_DefinitelyLost")]


def cmake(project, rules="", *options, main=LEAK, program="cmake", configure=True):
    require("cmake")
    project.write("main.c", main)
    head = "cmake_minimum_required(VERSION 3.21)\nproject(p C)\nenable_testing()\n"
    project.write(
        "CMakeLists.txt",
        f"{head}add_executable(app main.c)\nadd_test(NAME app COMMAND app)\n{rules}",
    )
    if configure:
        project.tool(program, "-B", "build", "-DCMAKE_BUILD_TYPE=Debug", *options)


WRITES_AMONG_SOURCES = {
    "program": "set_target_properties(app PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_SOURCE_DIR}/bin)",
    "configured": "configure_file(CMakeLists.txt ${CMAKE_SOURCE_DIR}/made.h COPYONLY)",
    "copied": "add_custom_command(TARGET app POST_BUILD COMMAND cp app ${CMAKE_SOURCE_DIR}/copy)",
}


@pytest.mark.parametrize("what", WRITES_AMONG_SOURCES)
async def test_a_build_that_writes_among_its_sources(editor, project, what):
    cmake(project, WRITES_AMONG_SOURCES[what])
    project.tool("cmake", "--build", "build")
    project.write("main.c", LEAK + "// Edited.\n")
    before = stamps(project.root, but=[project.root / "build"])
    await editor.start()
    editor.client.answers.append("Build")
    editor.open("main.c")
    editor.saved("main.c")
    await editor.until(lambda: editor.squiggles("main.c"))
    assert project.run("--tool", "asan", "app").marks == LEAKED
    assert project.run("--tool", "cachegrind", "app").json["build"]["optimised"]
    assert stamps(project.root, but=[project.root / "build"]) == before


def test_a_twin_in_a_mirror_links_what_the_user_built_apart(project):
    project.write("dep/build/CMakeCache.txt", "")
    project.write("dep/build/d.c", "int d;\n")
    project.tool("cc", "-c", "d.c", cwd="dep/build")
    linking = "target_link_libraries(app ${CMAKE_SOURCE_DIR}/dep/build/d.o)\n"
    cmake(project, linking + WRITES_AMONG_SOURCES["program"], configure=False)
    assert project.run("main.c").marks == LEAKED


@pytest.mark.parametrize("is_configured", [False, True])
def test_presets_give_their_variables_and_their_filter(project, is_configured):
    rules = """
        target_compile_definitions(app PRIVATE SIZE=$ENV{SIZE})
        add_test(NAME remote COMMAND false)
        set_tests_properties(remote PROPERTIES LABELS integration)
    """
    main = LEAK.replace("40", "SIZE").replace("return 0", "return getenv(\"MODE\")[0] != '7'")
    cmake(project, rules, main=main, configure=False)
    base = {"name": "base", "hidden": True, "environment": {"SIZE": "$env{N}", "N": "7"}}
    own = {"binaryDir": "${sourceDir}/out", "cacheVariables": {"CMAKE_BUILD_TYPE": "Debug"}}
    tests = {"environment": {"MODE": "$env{N}"}, "filter": {"exclude": {"label": "integration"}}}
    presets = {
        "version": 3,
        "configurePresets": [base, {"name": "dev", "inherits": "base", **own}],
        "testPresets": [{"name": "quick", "configurePreset": "dev", **tests}],
    }
    project.write("CMakePresets.json", json.dumps(presets))
    if is_configured:
        project.tool("cmake", "--preset", "dev")
        project.tool("cmake", "--build", "out")
        project.tool("ctest", "--preset", "quick")
    for tool in ("memcheck", "asan"):
        ran = project.run("--tests", "--tool", tool)
        assert (ran.marks, ran.findings[0]["bytes"], ran.test_counts["failed"]) == (LEAKED, 7, [])


async def test_the_log_of_their_last_ctest_stays(editor, project):
    cmake(project)
    project.tool("cmake", "--build", "build")
    project.tool("ctest", "--test-dir", "build")
    before = stamps(project.root / "build/Testing")
    await editor.start()
    assert "1 of 1 test" in await editor.check("main.c")
    assert project.run("--tests").marks == LEAKED
    assert stamps(project.root / "build/Testing") == before


def test_the_cmake_that_made_the_folder_is_used(project):
    newer = require_file(NEWER / "cmake")
    cmake(project, "cmake_minimum_required(VERSION 3.28)", program=newer)
    assert project.run("app").marks == project.run("--tool", "asan", "app").marks == LEAKED
    assert f"CMAKE_COMMAND:INTERNAL={newer}" in project.read("build/CMakeCache.txt")


def test_conans_toolchain_and_its_one_configuration(project):
    generators = "list(PREPEND CMAKE_PREFIX_PATH ${CMAKE_CURRENT_LIST_DIR})"
    toolchain = project.write("build/generators/conan_toolchain.cmake", generators)
    package = "add_library(dep INTERFACE)\ntarget_compile_definitions(dep INTERFACE $<$<CONFIG:Release>:SIZE=7>)"
    project.write("build/generators/dep-config.cmake", package)
    rules = "find_package(dep CONFIG REQUIRED)\ntarget_link_libraries(app dep)"
    options = f"-DCMAKE_TOOLCHAIN_FILE={toolchain}", "-DCMAKE_BUILD_TYPE=Release"
    cmake(project, rules, *options, main=LEAK.replace("40", "SIZE"))
    for tool in ("memcheck", "asan"):
        assert project.run("--tool", tool, "app").findings[0]["bytes"] == 7


@pytest.mark.parametrize("option", ["-DWITH_ASAN=ON", "-DCMAKE_C_FLAGS=-fsanitize=address"])
def test_their_sanitizer_is_left_out_of_a_twin(project, option):
    rules = 'if(WITH_ASAN)\nstring(APPEND CMAKE_C_FLAGS " -fsanitize=address")\nendif()'
    cmake(project, rules, option)
    ran = project.run("--tests")
    assert ran.marks == LEAKED and "sanitizers-switched-off" in ran.json["note_codes"], ran.brief
    assert project.run("--tests", "--tool", "tsan").code == 0


def test_a_twin_has_their_generator(project):
    require("ninja")
    rules = 'if(NOT CMAKE_GENERATOR MATCHES "Multi")\nmessage(FATAL_ERROR no)\nendif()'
    cmake(project, rules, "-GNinja Multi-Config", "-DCMAKE_DEFAULT_BUILD_TYPE=Debug")
    assert project.run("--tests", "--tool", "asan").marks == LEAKED
    assert project.run("--tool", "cachegrind", "app").json["build"]["optimised"]


async def test_a_compiler_cache_on_save(editor, project, elsewhere, monkeypatch):
    monkeypatch.setenv("SCCACHE_DIR", str(elsewhere / "cache"))
    monkeypatch.setenv("SCCACHE_SERVER_UDS", str(elsewhere / "socket"))
    cmake(project, "", f"-DCMAKE_C_COMPILER_LAUNCHER={require('sccache', NEWER)}")
    await editor.start()
    assert "1 error" in await editor.check("main.c"), editor.log
    assert not list(elsewhere.iterdir())


def test_a_tests_own_time_limit_and_its_variables(project):
    rules = """
        add_test(NAME hangs COMMAND app)
        set_tests_properties(hangs PROPERTIES TIMEOUT 0.01)
        set_tests_properties(app PROPERTIES ENVIRONMENT HANG)
    """
    main = "#include <stdlib.h>\n#include <unistd.h>\nint main(int n, char **v) { return getenv(\"HANG\") ? pause() : v[1][0] != 'q'; }\n"
    cmake(project, rules, main=main)
    project.write("valgrind-lsp.toml", "defaults.args = ['quick']")
    ran = project.run("--tests", env={"HANG": "1"})
    assert "hangs was stopped after 5.2 seconds" in ran.notes
    assert (ran.code, ran.test_counts["failed"]) == (2, [])


@pytest.mark.parametrize("generator", ["Unix Makefiles", "Ninja", "Ninja Multi-Config"])
def test_targets_lists_a_configured_project_and_runs_nothing(project, generator):
    require("ninja")
    project.write("tool dir/x.c", CLEAN)
    rules = 'add_executable(my_tool.x "tool dir/x.c")\nadd_library(lib SHARED main.c)'
    cmake(project, rules, f"-G{generator}", "-DCMAKE_BUILD_TYPE=Release")
    before = snapshot(project.root)
    listing = project.cli("targets", "--format", "json")
    assert sorted(each["name"] for each in json.loads(listing.out)["targets"]) == [
        "app",
        "my_tool.x",
    ]
    assert snapshot(project.root) == before


async def test_a_server_that_is_killed_during_a_link_leaves_nothing_half_made(editor, project):
    # It writes the program as a linker does, but slowly.
    slow = '#!/bin/sh\n: > app; [ -e ../quick ] && exec "$@"\necho $$ > linking; exec sleep 60\n'
    launcher = project.write("slow.sh", slow, executable=True)
    cmake(project, "", "-GUnix Makefiles", f"-DCMAKE_C_LINKER_LAUNCHER={launcher}")
    linking = project.root / "build/linking"
    await editor.start()
    editor.save("main.c")
    linker = int(await editor.until(lambda: linking.exists() and linking.read_text()))
    os.kill(editor.pid, signal.SIGKILL)
    await editor.until(lambda: editor.client.stopped and not is_alive(linker))
    await editor.until(lambda: not (project.root / "build/app").exists())
    project.write("quick", "")
    project.write("build/app", "")  # As after a power cut.
    os.utime(project.root / "build/app", (time.time() + 5,) * 2)
    assert project.run("app").marks == LEAKED


@pytest.mark.parametrize(
    "fault", ["int main(void) { oops }", "int oops(void); int main(void) { return oops(); }"]
)
def test_a_program_that_does_not_build_is_named_and_the_others_are_checked(project, fault):
    project.write("broken.c", fault)
    cmake(project, "add_executable(a_broken broken.c)\nadd_test(NAME broken COMMAND a_broken)")
    ran = project.run("--tests")
    assert (ran.marks, ran.json["note_codes"][0]) == (LEAKED, "programs-not-built"), ran.brief
    assert "a_broken did not build" in ran.notes and "oops" in ran.notes
    project.write("main.c", CLEAN)
    assert project.run("--tests").code == 2
    failure = project.run("a_broken").notes
    assert "We ran `cmake --build" in failure and "Fix that" not in failure


def test_a_sanitizer_runs_without_address_randomisation(project):
    main = "#include <sys/personality.h>\nint main(void) { return !(personality(-1) & ADDR_NO_RANDOMIZE); }\n"
    project.write("main.c", main)
    assert project.run("--tool", "asan", "main.c").code == 0


def test_an_old_project_builds_under_cmake_4(project, monkeypatch):
    require_file(NEWER / "cmake")
    monkeypatch.setenv("PATH", f"{NEWER}{os.pathsep}{os.environ['PATH']}")
    cmake(project, configure=False)
    project.write("CMakeLists.txt", project.read("CMakeLists.txt").replace("3.21", "2.8"))
    assert project.run("app").marks == LEAKED


def test_a_manual_that_cannot_be_built_is_left_out(project):
    rules = (
        'option(P_BUILD_DOCS "" ON)\nif(P_BUILD_DOCS)\nfind_package(NoSuchTool REQUIRED)\nendif()'
    )
    cmake(project, rules, configure=False)
    ran = project.run("app")
    assert ran.marks == LEAKED
    assert "P_BUILD_DOCS" in ran.notes


@pytest.mark.parametrize("flags", ["-Wall", "-g0"])
def test_a_project_whose_debug_build_lacks_debug_information(project, flags):
    cmake(project, f'set(CMAKE_C_FLAGS_DEBUG "{flags}")', configure=False)
    assert project.run("app").marks == LEAKED
