import json

from support import projects
from support.programs import require
from support.projects import LEAK, write_library

TESTS = """
    enable_testing()
    add_executable(store_test test.c)
    target_link_libraries(store_test store)
    foreach(kind good bad)
        add_test(NAME ${kind} COMMAND store_test ${kind} WORKING_DIRECTORY ${CMAKE_SOURCE_DIR}/data)
        set_tests_properties(${kind} PROPERTIES ENVIRONMENT MODE=on)
    endforeach()
    add_test(NAME unrelated COMMAND other)
"""


def write(project, extra=""):
    require("cmake")
    project.write("CMakeLists.txt", projects.CMAKE.format(kind="STATIC") + extra)
    project.write("test.c", projects.TEST)
    project.write("data/input", "")
    return write_library(project)


def settings_of(project):
    return [line for line in project.read("build/CMakeCache.txt").split("\n") if "=" in line]


def test_an_existing_folder_keeps_its_settings_and_a_debug_one_is_preferred(project):
    write(project)
    project.tool("cmake", "-B", "build", "-DCMAKE_BUILD_TYPE=RelWithDebInfo")
    project.tool("cmake", "-B", "release", "-DCMAKE_BUILD_TYPE=Release")
    before = settings_of(project)
    assert project.run("app").json["command"] == [str(project.root / "build/app")]
    assert settings_of(project) == before
    assert not (project.root / "release/.cmake").exists()


async def test_a_twin_is_offered_once_and_takes_the_release_builds_options(editor, project):
    write(project, "    target_compile_definitions(store PRIVATE SIZE=${SIZE})\n")
    project.write("include/store.h", "void store_open(void);\n")
    project.tool("cmake", "-B", "build", "-DCMAKE_BUILD_TYPE=Release", "-DSIZE=7")
    before = project.files()
    await editor.start()
    editor.client.answers.append("Build one")
    editor.save("lib/store.c")
    await editor.outcome(1)
    assert editor.messages("lib/store.c")[0] == "Leaks 7 bytes in 1 block"
    await editor.check("lib/store.c")
    assert len(editor.pop_ups) == 1
    assert project.files() == before


def test_with_no_build_a_preset_shapes_the_twin(project):
    write(project, "    target_compile_definitions(store PRIVATE SIZE=${SIZE})\n")
    project.write("include/store.h", "void store_open(void);\n")
    base = {"name": "base", "hidden": True, "binaryDir": "${sourceDir}/out/${presetName}"}
    dev = {"name": "dev", "inherits": "base", "cacheVariables": {"SIZE": "9"}}
    project.write("CMakePresets.json", json.dumps({"version": 3, "configurePresets": [base, dev]}))
    assert project.run("lib/store.c").findings[0]["bytes"] == 9
    assert not (project.root / "out").exists()


async def test_nothing_is_configured_before_consent_or_by_listing(editor, project):
    write(project, "    file(WRITE ${CMAKE_SOURCE_DIR}/executed x)\n")
    project.tool("cmake", "-B", "build", "-DCMAKE_BUILD_TYPE=Debug")
    (project.root / "executed").unlink()
    assert "app     CMake, in build" in project.cli("targets").out
    await editor.start({})
    editor.save("lib/store.c")
    await editor.until(lambda: editor.client.questions)
    await editor.settle()
    assert not (project.root / "executed").exists()


async def test_of_several_programs_a_save_takes_the_tests(editor, project):
    marker = write(project, TESTS)
    project.tool("cmake", "-B", "build", "-DCMAKE_BUILD_TYPE=Debug")
    await editor.start(plug_in=True)
    assert "(2 of 3 tests; bad failed)" in await editor.check("lib/store.c")
    assert editor.messages("lib/store.c")[0] == "Leaks 48 bytes in 2 blocks"
    assert editor.client.private["valgrind/status"][-1].text.endswith("2 of 3 tests; bad failed")
    assert "2 of 3 tests" in await editor.check("include/store.h")
    assert len(editor.client.questions) == 2  # What a save runs, and the offer of asan.
    assert not marker.exists()


def test_the_command_line_lists_the_candidates_or_runs_the_suite(project):
    write(project, TESTS)
    several = project.run("lib/store.c")
    assert (several.code, several.findings) == (2, [])
    assert "Name one: app or store_test" in several.err
    suite = project.run("--tests")
    assert suite.test_counts == {"ran": 3, "total": 3, "failed": ["bad"]}
    assert suite.marks == [LEAK, ("test.c", 5, "NonZeroExit")]


def test_a_source_added_to_the_build_files_is_found(project):
    write(project)
    project.tool("cmake", "-B", "build", "-DCMAKE_BUILD_TYPE=Debug")
    project.run("app")
    project.write("new/new.c", project.read("app/app.c"))
    added = "add_executable(new new/new.c)\ntarget_link_libraries(new store)\n"
    project.write("CMakeLists.txt", project.read("CMakeLists.txt") + added)
    assert project.run("new/new.c").json["target"] == "new"


def test_make_is_asked_for_several_programs_at_once(project):
    write(project, TESTS + '    add_subdirectory("more tests")\n')
    more = "add_executable(more ../test.c)\ntarget_link_libraries(more store)\n"
    project.write("more tests/CMakeLists.txt", f"{more}add_test(more more good)\n")
    project.tool("cmake", "-B", "build", "-G", "Unix Makefiles", "-DCMAKE_BUILD_TYPE=Debug")
    ran = project.run("--tests", "lib/store.c")
    assert sorted(ran.json["tests"]["names"]) == ["bad", "good", "more"]
    assert ran.err.count("Built target store\n") == 1
    assert not (project.root / "build/other").exists()


def test_a_project_that_allows_only_debug_and_release_is_profiled(project):
    rule = 'if(NOT CMAKE_BUILD_TYPE MATCHES "^(Debug|Release)$")\nmessage(FATAL_ERROR No)\nendif()'
    write(project, f"    {rule}\n")
    for _ in range(2):  # The second finds the build of the first.
        ran = project.run("--tool", "callgrind", "app")
        assert (ran.code, ran.json["build"]["optimised"]) == (0, True), ran.brief
    assert "Configuring" not in ran.err


async def test_a_script_whose_program_links_the_saved_file_goes_first(editor, project):
    require("cmake")
    project.write("used.c", "void used(void) {}\n")
    project.write("unused.c", "void unused(void) {}\n")
    rules = ["cmake_minimum_required(VERSION 3.16)\nproject(p C)\nenable_testing()"]
    rules.append("add_library(both STATIC used.c unused.c)")
    for name in "abcdz":
        call = "used" if name == "z" else "unused"
        project.write(f"{name}_test.c", f"void {call}(void);\nint main(void) {{ {call}(); }}\n")
        rules.append(f"add_executable({name}_test {name}_test.c)")
        rules.append(f"target_link_libraries({name}_test both)")
        rules.append(f"add_test(NAME {name} COMMAND env $<TARGET_FILE:{name}_test>)")
    project.write("CMakeLists.txt", "\n".join(rules))
    project.tool("cmake", "-B", "build", "-DCMAKE_BUILD_TYPE=Debug")
    await editor.start(plug_in=True)
    assert "no findings (5 of 5 tests)" in await editor.check("used.c")
    steps = (each.detail[0] for each in editor.client.private["valgrind/status"] if each.detail)
    assert "Checking memory of z: 0 of 5" in steps


def test_a_presets_compiler_launcher_need_not_be_installed(project):
    write(project)
    dev = {"name": "dev", "cacheVariables": {"CMAKE_C_COMPILER_LAUNCHER": "no-such-cache"}}
    project.write("CMakePresets.json", json.dumps({"version": 3, "configurePresets": [dev]}))
    assert project.run("app").marks == [LEAK]
