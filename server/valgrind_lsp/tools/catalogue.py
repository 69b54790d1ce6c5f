"""All the tools, and which of them does each job."""

from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.words import listed
from valgrind_lsp.registry import ROLES, TOOL_NAMES
from valgrind_lsp.tools.tool import Tool, load_tool

# A plug-in asks for a job, so that which tool does it is decided here alone.
_USUAL = {"memory": "memcheck", "threads": "helgrind", "profile": "callgrind", "heap": "massif"}

# In the order of a menu and of a save: checks before profilers, and the usual ones first.
_ALL = map(load_tool, dict.fromkeys([*_USUAL.values(), *TOOL_NAMES]))
TOOLS = {tool.name: tool for tool in sorted(_ALL, key=lambda tool: tool.profiles)}


def tool_for(job: str) -> Tool:
    """The tool of that name, or the usual one for that job."""
    if (tool := TOOLS.get(_USUAL.get(job, job))) is None:
        raise Problem(f"`{job}` is not a tool that valgrind-lsp runs. Use {listed(TOOLS, 'or')}.")
    return tool


def name_or_role(job: str) -> str:
    return job if job in ROLES else tool_for(job).name
