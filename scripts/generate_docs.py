"""Write the files that are made from the server's own definitions. Run by `make docs`."""

import textwrap
from pathlib import Path

import msgspec

from valgrind_lsp.formats import result_schema
from valgrind_lsp.present.kinds import EXPLANATIONS
from valgrind_lsp.workspace.config import Config

ROOT = Path(__file__).parent.parent

FINDINGS_INTRODUCTION = """\
<!-- Made by `make docs` from server/valgrind_lsp/present/kinds.py. -->
# Findings

A finding's kind is a diagnostic's `code`, and `kind` in JSON. A kind that is not listed here is
shown as a warning, in Valgrind's words. Hovering a finding shows the text of its section."""


def schema_of(shape: type) -> str:
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    encoded = msgspec.json.encode(schema | msgspec.json.schema(shape))
    return msgspec.json.format(encoded, indent=2).decode() + "\n"


def findings_page() -> str:
    parts = [FINDINGS_INTRODUCTION]
    for group, explanations in EXPLANATIONS.items():
        parts.append(f"## {group}")
        for each in explanations:
            kinds = ", ".join(f"`{kind}`" for kind in each.kinds)
            paragraphs = (kinds, each.meaning, f"**Fix:** {each.fix}")
            parts.append(f"### {each.title}")
            parts += [textwrap.fill(text, 100, break_on_hyphens=False) for text in paragraphs]
    return "\n\n".join(parts) + "\n"


def generated() -> dict[Path, str]:
    return {
        ROOT / "docs/findings.md": findings_page(),
        ROOT / "docs/result.schema.json": schema_of(result_schema.Result),
        ROOT / "docs/valgrind-lsp.schema.json": schema_of(Config),
    }


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text, encoding="utf-8")
