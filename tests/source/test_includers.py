from valgrind_lsp.source.includes import with_includers
from valgrind_lsp.workspace.workspace import Workspace


def test_includers_are_found_through_headers_links_and_search_paths(project):
    saved = project.write("lib/size.h", "")
    project.write("lib/beside.h", '#include "size.h"\n')
    project.write("app/searched.c", "#include <lib/beside.h>\n")
    (project.root / "app/alias.h").symlink_to(saved)
    project.write("app/linked.c", '#include "alias.h"\n')
    project.write("other/size.h", "")
    project.write("other/namesake.c", '#include "size.h"\n')
    project.write("other/comment.c", "// #include <size.h>\n")
    found = {path.name for path in with_includers(Workspace(project.root), saved)}
    assert found == {"size.h", "beside.h", "searched.c", "linked.c"}
