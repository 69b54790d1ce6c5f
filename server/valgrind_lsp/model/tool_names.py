"""The tools by name alone, for what must start without loading them."""

from typing import Literal, get_args

ToolName = Literal[
    "memcheck", "helgrind", "drd", "callgrind", "cachegrind", "massif", "dhat", "openmp"
]
TOOL_NAMES: tuple[ToolName, ...] = get_args(ToolName)
DEFAULT_TOOL = TOOL_NAMES[0]
PROFILER_NAMES: tuple[ToolName, ...] = ("callgrind", "cachegrind", "massif", "dhat")
