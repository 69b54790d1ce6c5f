"""The client's capabilities, reduced once to the few that matter."""

from dataclasses import dataclass
from typing import Any

from lsprotocol import types


@dataclass(frozen=True, slots=True)
class Client:
    shows_progress: bool
    gives_configuration: bool
    can_refresh_hints: bool
    can_refresh_lenses: bool
    can_show_documents: bool
    renders_markdown: bool
    draws_tables: bool  # As HTML. A terminal shows their source.
    shows_related: bool
    reads_action_literals: bool  # Or a code action has to be a bare command.
    reads_preferred_actions: bool
    applies_edits: bool
    is_plug_in: bool  # One of ours, which understands the `valgrind/...` messages.

    @classmethod
    def of(cls, capabilities: types.ClientCapabilities) -> "Client":
        def has(name: str) -> Any:
            value: object = capabilities
            for part in name.split("."):
                value = getattr(value, part, None)
            return value

        experimental = capabilities.experimental
        return cls(
            shows_progress=bool(has("window.work_done_progress")),
            gives_configuration=bool(has("workspace.configuration")),
            can_refresh_hints=bool(has("workspace.inlay_hint.refresh_support")),
            can_refresh_lenses=bool(has("workspace.code_lens.refresh_support")),
            can_show_documents=bool(has("window.show_document.support")),
            renders_markdown=types.MarkupKind.Markdown
            in (has("text_document.hover.content_format") or ()),
            draws_tables=has("general.markdown.parser") == "marked",
            shows_related=bool(has("text_document.publish_diagnostics.related_information")),
            reads_action_literals=bool(
                has("text_document.code_action.code_action_literal_support")
            ),
            reads_preferred_actions=bool(has("text_document.code_action.is_preferred_support")),
            applies_edits=bool(has("workspace.apply_edit")),
            is_plug_in=isinstance(experimental, dict) and bool(experimental.get("valgrind")),
        )
