"""Write the files that are made from the server's own definitions. Run by `make docs`."""

import re
import textwrap
from pathlib import Path

import msgspec

from valgrind_lsp.findings.kinds import EXPLANATIONS
from valgrind_lsp.formats import result_schema
from valgrind_lsp.model.notes import kinds_of_note
from valgrind_lsp.model.problem import Bug, BuildFailed, NoProgram, Problem, Question
from valgrind_lsp.workspace.config import Config

ROOT = Path(__file__).parent.parent

FINDINGS_INTRODUCTION = """\
<!-- Made by `make docs` from server/valgrind_lsp/findings/kinds.py. -->
# Findings

A finding's kind is a diagnostic's `code`, and `kind` in JSON. A kind that is not listed here is
shown as a warning, in Valgrind's words. Hovering a finding shows the text of its section."""

NOTES_INTRODUCTION = """\
<!-- Made by `make docs` from server/valgrind_lsp/model/notes.py. -->
# Notes

A JSON result has `note_codes` beside `notes`, in the same order. A note's wording may change, but
its code does not. If a run has no verdict, the first note says why."""
PROBLEMS = {
    Problem: "Nothing ran, for a reason that has no code of its own, such as a bad configuration.",
    NoProgram: "The target, file or test that was named is in no program.",
    BuildFailed: "The program does not build.",
    Question: "Several programs or builds fit, and one has to be named.",
    Bug: "valgrind-lsp has a bug.",
}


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


def notes_page() -> str:
    rows = {problem.code: meaning for problem, meaning in PROBLEMS.items()}
    rows |= {"wrong-baseline": "The baseline is from another tool."}
    for kind in kinds_of_note():
        # A sentence that is put together from several parts has a docstring instead.
        words = kind.__doc__ or re.sub(r"\{(\w+)[^}]*\}", lambda field: field[1].upper(), kind.text)
        rows[kind.__struct_config__.tag] = words.replace(
            "PARTLY", "so only part of the run was seen"
        )
    table = "".join(f"| `{code}` | {rows[code]} |\n" for code in sorted(rows))
    return f"{NOTES_INTRODUCTION}\n\n| Code | Says |\n| --- | --- |\n{table}"


def generated() -> dict[Path, str]:
    return {
        ROOT / "docs/findings.md": findings_page(),
        ROOT / "docs/notes.md": notes_page(),
        ROOT / "docs/result.schema.json": schema_of(result_schema.Result),
        ROOT / "docs/valgrind-lsp.schema.json": schema_of(Config),
    }


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text, encoding="utf-8")
