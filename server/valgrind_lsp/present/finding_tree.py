"""A finding's stacks as rows of a tree."""

from functools import partial
from pathlib import Path

from valgrind_lsp.model.finding import Finding
from valgrind_lsp.model.stack import Stack
from valgrind_lsp.model.words import capitalised
from valgrind_lsp.present import markdown
from valgrind_lsp.present.stacks import function_of, place_of, without_start_up
from valgrind_lsp.present.tree import Node


def story_nodes(finding: Finding, root: Path) -> list[Node]:
    others = [
        Node(
            capitalised(related.message),
            icon="stack",
            location=related.location,
            span=related.span,
            children=partial(frame_nodes, without_start_up(related.stack), root),
        )
        for related in finding.related
        if related.stack
    ]
    return [*frame_nodes(without_start_up(finding.stack), root), *others]


def frame_nodes(stack: Stack, root: Path) -> list[Node]:
    return [
        Node(
            function_of(frame),
            place_of(frame, root),
            markdown.code(frame.function or frame.object or "unknown"),
            "function" if frame.path and frame.path.is_relative_to(root) else "library",
            frame.location,
        )
        for frame in stack
    ]
