"""A program with a function that nothing calls, and an edit that puts a fault in it."""

from support.project import source

BEFORE = source("""
    #include <stdlib.h>

    int parse_header(int size) {
        return size;
    }

    int main(void) {
        int status = 0;
        return status;
    }
""")
FAULT = """\
    char *copy = malloc(8);
    // Too early.

    free(copy);
    copy[0] = 1;
"""
EDITED = BEFORE.replace("    return size;", f"{FAULT}    return size;")
CALLED = EDITED.replace("status = 0", "status = parse_header(0)")
MISSED = "but not the 3 that you just changed in `parse_header`"


def commit(project):
    project.tool("git", "init", "--quiet")
    project.tool("git", "add", ".")
    author = ("-c", "user.name=Test", "-c", "user.email=test@example.com")
    project.tool("git", *author, "commit", "--quiet", "--no-gpg-sign", "--message", "Start")
