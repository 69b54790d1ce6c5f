"""The private `valgrind/...` requests, from which our own plug-ins draw their views.

They are for a client that has `experimental: { valgrind: true }` in its capabilities, and change
with the plug-ins. `editors/vscode/src/protocol.ts` describes each.
"""

from typing import Any

from valgrind_lsp.build.lookup import all_targets
from valgrind_lsp.lsp.server import Server
from valgrind_lsp.model.counters import name_of
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.words import encodable
from valgrind_lsp.session.html_report import write_report
from valgrind_lsp.session.result_tree import Row
from valgrind_lsp.session.test_cases import Rows
from valgrind_lsp.tools.catalogue import TOOLS, name_or_role
from valgrind_lsp.views.file_view import hints_of
from valgrind_lsp.views.markdown import with_column_gaps, with_quotes
from valgrind_lsp.views.tree import Node
from valgrind_lsp.workspace.workspace import label

Json = dict[str, Any]

_HEAT_LEVELS = (0.03, 0.1, 0.25)  # The shares at which a line gets one level hotter.


def register(server: Server) -> None:
    session, addresses = server.session, server.addresses
    hot_lines = session.hot_lines

    def as_json(row: Row) -> Json:
        node = row.node.briefly()
        tooltip = with_column_gaps(node.tooltip) if server.client.draws_tables else node.tooltip
        return {
            "id": row.id,
            "share": node.share,
            "label": with_quotes(encodable(node.label)),
            "description": with_quotes(encodable(node.description)),
            "tooltip": encodable(tooltip),
            "icon": node.icon,
            "state": "leaf" if not node.children else "open" if node.expanded else "closed",
            **({"command": {"command": c[0], "arguments": [c[1]]}} if (c := node.command) else {}),
            **({"location": addresses.location(row.place)} if row.place else {}),
        }

    @server.lsp.feature("valgrind/tree")
    def tree(params: Any) -> list[Json]:
        return [as_json(row) for row in session.tree.children(getattr(params, "parent", None))]

    @server.lsp.feature("valgrind/story")
    def story(params: Any) -> list[Json]:
        """The findings on a line and all their frames, as flat rows. Only Neovim asks."""
        path = addresses.path(params.uri)
        marks = (
            session.marks.on_lines(path, range(params.line + 1, params.line + 2)) if path else []
        )
        return [as_json(row) for mark in marks for row in session.tree.story(mark)]

    @server.lsp.feature("valgrind/hotLines")
    def hottest(_: Any) -> list[Json]:
        try:
            root = hot_lines.newest()[0].root
        except Problem:
            return []
        rows = []
        for place, figures in hot_lines.all(session.settings.event):
            where = f"{label(place.path, root)}:{place.line}"
            rows.append(Row("", Node(f"{figures}  {place.text.strip()}", where, icon="hot"), place))
        return [as_json(row) for row in rows]

    @server.lsp.feature("valgrind/heat")
    def heat(params: Any) -> list[Json]:
        path, settings = addresses.path(params.uri), session.settings
        views = session.views(path) if settings.show_hints else []
        return [
            {"line": hint.line - 1, "level": sum(hint.share >= least for least in _HEAT_LEVELS)}
            for hint in hints_of(views, settings.hint_threshold)
            if 100 * hint.share >= settings.hint_threshold
        ]

    @server.lsp.feature("valgrind/report")
    async def report(_: Any) -> Json:
        event, folders = session.settings.event, session.workspaces.folders
        return {"path": str(await write_report(session.results, session.marks, event, folders))}

    def cases_as_json(rows: Rows) -> list[Json]:
        return [
            {
                "id": encodable(item.id),
                "group": encodable(item.group),
                "label": encodable(item.name),
                "uri": item.file and addresses.uri(item.file),
                "state": state and state.word,
                "messages": [
                    {"text": encodable(text), "location": place and addresses.location(place)}
                    for text, place in (state.messages if state else ())
                ],
            }
            for item, state in rows.items()
        ]

    @server.lsp.feature("valgrind/cases")
    async def cases(_: Any) -> list[Json]:
        try:
            return cases_as_json(await session.test_cases.rows())
        except Problem:
            return []  # The user is told what is wrong when they run something.

    @server.lsp.feature("valgrind/runCases")
    async def run_cases(params: Any) -> Json:
        try:
            ids, tool = getattr(params, "ids", None), name_or_role(params.tool)
            rows, outcome = await session.test_cases.run(ids, tool)
        except Problem as problem:
            rows, outcome = {}, str(problem)
        return {"cases": cases_as_json(rows), "outcome": encodable(outcome)}

    @server.lsp.feature("valgrind/choices")
    async def choices(params: Any) -> Json:
        uri = getattr(params, "uri", None)
        try:
            workspace = server.session.workspaces.for_command(addresses.path(uri) if uri else None)
            targets, _ = await all_targets(workspace)
        except Problem:
            targets = []  # The user is told what is wrong when they run something.
        return {
            "tools": [{"name": tool.name, "detail": tool.action} for tool in TOOLS.values()],
            "targets": [
                {"name": encodable(t.name), "detail": with_quotes(t.origin)} for t in targets
            ],
            "events": [{"name": e, "detail": name_of(e)} for e in hot_lines.events()],
        }
