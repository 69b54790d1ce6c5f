"""The HTML report: its sections, styles and scripts, under a policy that allows nothing else."""

import base64
import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from itertools import zip_longest

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from valgrind_lsp.model.notes import (
    CostGrew,
    Doubt,
    EditedSince,
    FrontEnd,
    NewerThanProfile,
    ProfileIsDifference,
)
from valgrind_lsp.model.reach import Reach
from valgrind_lsp.model.result import Result
from valgrind_lsp.model.status import Status
from valgrind_lsp.model.words import capitalised, counted, encodable, percent, readable_bytes
from valgrind_lsp.output.html.findings import findings_section
from valgrind_lsp.output.summary import summary
from valgrind_lsp.reach.unreached import lines_not_run
from valgrind_lsp.reach.views import reach_in_words, share_in_words
from valgrind_lsp.views.html import Listing, annotated
from valgrind_lsp.views.presenter import Section, presenter_for
from valgrind_lsp.workspace.workspace import label

MAX_LINES = 20_000  # Of source, in all. Later files show only their share.

_STATIC = files(__package__) / "static"
_UPLOT = files(__package__) / "vendor" / "uplot"  # Its released files, unchanged.
_PRESSING = (Doubt, CostGrew, EditedSince, NewerThanProfile, ProfileIsDifference)
_SHARED_SCRIPTS = ("theme.js", "places.js", "tables.js", "plots.js")


@dataclass(frozen=True, slots=True)
class FileReach:
    name: str
    share: str
    listing: Listing | None
    reached: frozenset[int]
    not_run: frozenset[int]


def reach_section(result: Result, reach: Reach) -> list[FileReach]:
    """Files with changes that did not run come first, then those with the most unreached lines."""
    missed = {stretch.path for stretch in result.run.missed}
    paths = sorted(reach.paths(), key=lambda p: (p not in missed, -len(reach.unreached.get(p, ()))))
    files, room = [], MAX_LINES
    for path in paths:
        reached = reach.reached.get(path, frozenset())
        if not (total := len(reached) + len(reach.unreached.get(path, ()))):
            continue
        listing, not_run = None, frozenset[int]()
        if room > 0:
            not_run = lines_not_run(reach, path, result.texts.get(path, ""))
            listing = annotated(result, path, {}, not_run)
            room -= len(listing.lines) if listing else 0
        share = f"{share_in_words(len(reached), total)}, {len(reached):,} of {total:,}"
        files.append(FileReach(label(path, result.root), share, listing, reached, not_run))
    return files


@dataclass(frozen=True, slots=True)
class Outcome:
    """What the top of the page says of one result."""

    result: Result
    tone: str
    failed_the_gate: bool
    remarks: Sequence[str]
    folded_remarks: Sequence[str]


def write_html(
    results: Sequence[Result],
    event: str,
    front_end: FrontEnd,
    earlier: Sequence[Result | None] = (),
) -> str:
    """`earlier` has what to compare each of the results with, in the same order."""
    sections = [
        Section("Findings", "findings.html", findings_section(each), each)
        for each in results
        if each.findings or each.findings.fixed
    ]
    sections += [
        presenter_for(each.measurement).section(each, each.measurement, event, before)
        for each, before in zip_longest(results, earlier)
        if each.measurement
    ]
    sections += [
        Section("Reach", "reach.html", files, each)
        for each in results
        if each.run.reach and (files := reach_section(each, each.run.reach))
    ]
    by_title: dict[str, list[Section]] = {}
    for section in sections:
        by_title.setdefault(section.title, []).append(section)
    scripts = ["\n".join([_joined(_SHARED_SCRIPTS), *dict.fromkeys(map(_script, sections))])]
    style = _joined(["report.css", *_own_files(sections, ".css")])
    if any(section.has_plot for section in sections):
        scripts.insert(0, (_UPLOT / "uPlot.iife.min.js").read_text(encoding="utf-8"))
        style = (_UPLOT / "uPlot.min.css").read_text(encoding="utf-8") + style
    page = _environment().get_template("page.html")
    return encodable(
        page.render(
            results=[_outcome(each, front_end) for each in results],
            by_title=by_title,
            style=style,
            scripts=scripts,
            policy=_policy(scripts),
        )
    )


def _outcome(result: Result, front_end: FrontEnd) -> Outcome:
    shown, folded = result.remarks(front_end), []
    if result.profile:  # The explorer needs the room.
        minor = (note for note in result.notes if not isinstance(note, _PRESSING))
        folded = [note.worded(front_end) for note in minor]
        shown = [remark for remark in shown if remark not in folded]
    return Outcome(result, _tone(result), result.verdict.has(CostGrew), shown, folded)


def _tone(result: Result) -> str:
    if result.verdict.problem or result.has_faults or result.verdict.has(CostGrew):
        return "error"
    if result.verdict.doubts or result.run.missed or result.status is not Status.COMPLETED:
        return "warning"
    return "clean"


def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters.update(
        capitalised=capitalised,
        counted=counted,
        grouped="{:,}".format,
        percent=percent,
        prose=_prose,
        reach_in_words=reach_in_words,
        size=readable_bytes,
        summary=summary,
    )
    return environment


def _prose(sentence: str) -> Markup:
    """One of our sentences, in which backticks surround code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(sentence))))


def _script(section: Section) -> str:
    """In a scope of its own, so that the names of two sections never clash."""
    code = _joined([*section.scripts, *_own_files([section], ".js")])
    return f"(() => {{\n{code}}})();"


def _own_files(sections: Sequence[Section], suffix: str) -> list[str]:
    """The static files that are named after the sections' templates."""
    names = (section.template.removesuffix(".html") + suffix for section in sections)
    return [name for name in names if (_STATIC / name).is_file()]


def _joined(names: Sequence[str]) -> str:
    return "\n".join((_STATIC / name).read_text(encoding="utf-8") for name in dict.fromkeys(names))


def _policy(scripts: Sequence[str]) -> str:
    """Only these very scripts run, so markup that slipped through could do nothing."""
    digests = (base64.b64encode(hashlib.sha256(each.encode()).digest()) for each in scripts)
    allowed = " ".join(f"'sha256-{digest.decode()}'" for digest in digests)
    return (
        f"default-src 'none'; script-src {allowed}; style-src 'unsafe-inline'; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )
