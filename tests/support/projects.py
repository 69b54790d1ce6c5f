"""One small library, with a planted leak, under each build system."""

LIBRARY = {
    "include/store.h": "#define SIZE 24\nvoid store_open(void);\n",
    "lib/store.c": """
        #include <stdlib.h>
        #include "store.h"
        void store_open(void) {
            char *volatile lost = malloc(SIZE);
            lost = NULL;
        }
    """,
    "lib/spare.c": "int spare(void) { return 0; }\n",
    "app/app.c": '#include "store.h"\n\n\n\n\n\n\nint main(void) { store_open(); }\n',
    "app/other.c": """
        #include <stdio.h>
        int spare(void);
        int main(void) {
            fclose(fopen(MARKER, "w"));
            return spare();
        }
    """,
}
TEST = """
    #include <stdlib.h>
    #include <string.h>
    #include <unistd.h>
    #include "store.h"
    int main(int argc, char **argv) {
        store_open();
        return argc != 2 || strcmp(argv[1], "good") || !getenv("MODE") || access("input", 0);
    }
"""
CMAKE = """
    cmake_minimum_required(VERSION 3.20)
    project(store C)
    include_directories(include)
    add_library(store {kind} lib/store.c)
    add_library(spare STATIC lib/spare.c)
    add_executable(app app/app.c)
    target_link_libraries(app store)
    add_executable(other app/other.c)
    target_link_libraries(other spare)
"""
MESON = """
    project('store', 'c')
    headers = include_directories('include')
    store = {kind}('store', 'lib/store.c', include_directories: headers)
    executable('app', 'app/app.c', link_with: store, include_directories: headers)
    executable('other', 'app/other.c', link_with: static_library('spare', 'lib/spare.c'))
"""
MAKE = """
    CFLAGS = {flags} -Iinclude
    all: bin/app bin/other
    libstore.a: lib/store.o lib/spare.o ; ar rcs $@ $^
    lib/store.o: include/store.h
    bin/%: app/%.c libstore.a ; mkdir -p bin && $(CC) $(CFLAGS) $^ -o $@
"""
AUTOTOOLS = {
    "configure.ac": """
        AC_INIT([store], [1])
        AM_INIT_AUTOMAKE([foreign subdir-objects])
        AC_PROG_CC
        LT_INIT([disable-static])
        AC_CONFIG_FILES([Makefile])
        AC_OUTPUT
    """,
    "Makefile.am": """
        AM_CPPFLAGS = -I$(srcdir)/include
        lib_LTLIBRARIES = libstore.la
        libstore_la_SOURCES = lib/store.c
        bin_PROGRAMS = first other
        first_SOURCES = app/app.c
        first_LDADD = libstore.la
        other_SOURCES = app/other.c lib/spare.c
    """,
}
LEAK = ("store.c", 4, "Leak_DefinitelyLost")


def write_library(project):
    """Gives the file that the unrelated program creates if it is ever run."""
    marker = project.root.parent / "unrelated-ran"
    for name, text in LIBRARY.items():
        project.write(name, text.replace("MARKER", f'"{marker}"'))
    return marker
