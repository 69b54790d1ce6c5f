"""The families of allocation functions, and what releases each."""

from valgrind_lsp.model.names import base_name
from valgrind_lsp.model.stack import Stack


def allocator_in(stack: Stack) -> str | None:
    """The allocating or releasing function on top of a stack, as source spells it: `new[]`."""
    if not stack or not stack[0].function:
        return None
    return base_name(stack[0].function).removeprefix("operator ")


def releaser_for(allocator: str) -> str:
    return {"new": "delete", "new[]": "delete[]"}.get(allocator, "free")
