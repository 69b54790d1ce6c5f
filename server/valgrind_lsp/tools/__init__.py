"""One module a Valgrind tool: its flags, and what its errors mean."""

from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.words import listed
from valgrind_lsp.tools.cachegrind import Cachegrind
from valgrind_lsp.tools.callgrind import Callgrind
from valgrind_lsp.tools.drd import Drd
from valgrind_lsp.tools.heap import Dhat, Massif
from valgrind_lsp.tools.helgrind import Helgrind
from valgrind_lsp.tools.memcheck import Memcheck
from valgrind_lsp.tools.openmp.tracer import Tracer
from valgrind_lsp.tools.tool import Tool

MEMORY, THREADS, PROFILE, HEAP = Memcheck(), Helgrind(), Callgrind(), Massif()
TOOLS: dict[str, Tool] = {
    tool.name: tool
    for tool in (MEMORY, THREADS, Drd(), PROFILE, Cachegrind(), HEAP, Dhat(), Tracer())
}


# A plug-in asks for these, so that which tool does the job is decided here alone.
_ROLES = {"memory": MEMORY, "threads": THREADS, "profile": PROFILE, "heap": HEAP}


def tool_named(name: str) -> Tool:
    if name in _ROLES:
        return _ROLES[name]
    if name not in TOOLS:
        raise Problem(f"`{name}` is not a tool that valgrind-lsp runs. Use {listed(TOOLS, 'or')}.")
    return TOOLS[name]
