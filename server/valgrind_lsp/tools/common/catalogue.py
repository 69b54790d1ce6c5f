"""All the tools, and which of them does each job."""

from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.words import listed
from valgrind_lsp.registry import TOOL_NAMES
from valgrind_lsp.tools.common.tool import Tool, load_tool

# A plug-in asks for a role, so that which tool does the job is decided here alone.
_ROLES = {"memory": "memcheck", "threads": "helgrind", "profile": "callgrind", "heap": "massif"}
MEMORY, THREADS, PROFILE = (load_tool(_ROLES[role]) for role in ("memory", "threads", "profile"))

# In the order of a menu and of a save: checks before profilers, and the usual ones first.
_ALL = map(load_tool, dict.fromkeys([*_ROLES.values(), *TOOL_NAMES]))
TOOLS = {tool.name: tool for tool in sorted(_ALL, key=lambda tool: tool.profiles)}


def tool_named(name: str) -> Tool:
    if (tool := TOOLS.get(_ROLES.get(name, name))) is None:
        raise Problem(f"`{name}` is not a tool that valgrind-lsp runs. Use {listed(TOOLS, 'or')}.")
    return tool
