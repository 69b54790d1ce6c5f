"""The private `valgrind/...` requests, from which our own plug-ins draw their views."""

from typing import Any

from valgrind_lsp.lsp.server import Server
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.words import encodable
from valgrind_lsp.present.counters import MEANINGS
from valgrind_lsp.present.tree import Node
from valgrind_lsp.session.browser import Browser, Row
from valgrind_lsp.session.hot_lines import HotLines
from valgrind_lsp.session.page import write_page
from valgrind_lsp.targets.lookup import all_targets
from valgrind_lsp.tools import TOOLS
from valgrind_lsp.workspace.workspace import label

Json = dict[str, Any]

_HEAT_LEVELS = (0.03, 0.1, 0.25)  # The shares at which a line gets one level hotter.


def register(server: Server) -> None:
    session, addresses = server.session, server.addresses
    browser, hot_lines = Browser(session), HotLines(session.results, session.marks)

    def as_json(row: Row) -> Json:
        node = row.node
        return {
            "id": row.id,
            "label": encodable(node.label),
            "description": encodable(node.description),
            "tooltip": encodable(node.tooltip),
            "icon": node.icon,
            "state": "leaf" if not node.children else "open" if node.expanded else "closed",
            **({"command": {"command": c[0], "arguments": [c[1]]}} if (c := node.command) else {}),
            **({"location": addresses.location(row.spot)} if row.spot else {}),
        }

    @server.lsp.feature("valgrind/tree")
    def tree(params: Any) -> list[Json]:
        return [as_json(row) for row in browser.children(getattr(params, "parent", None))]

    @server.lsp.feature("valgrind/story")
    def story(params: Any) -> list[Json]:
        path = addresses.path(params.uri)
        marks = (
            session.marks.on_lines(path, range(params.line + 1, params.line + 2)) if path else []
        )
        return [as_json(row) for mark in marks for row in browser.story(mark)]

    @server.lsp.feature("valgrind/hotLines")
    def hottest(_: Any) -> list[Json]:
        try:
            root = hot_lines.newest()[0].root
        except Problem:
            return []
        rows = []
        for spot, figures in hot_lines.all(session.settings.event):
            place = f"{label(spot.path, root)}:{spot.line}"
            rows.append(Row("", Node(f"{figures}  {spot.text.strip()}", place, icon="hot"), spot))
        return [as_json(row) for row in rows]

    @server.lsp.feature("valgrind/heat")
    def heat(params: Any) -> list[Json]:
        path, settings = addresses.path(params.uri), session.settings
        views = session.views(path)[:1] if settings.show_hints else []
        return [
            {"line": hint.line - 1, "level": sum(hint.share >= least for least in _HEAT_LEVELS)}
            for view in views
            for hint in view.hints(settings.hint_threshold)
            if 100 * hint.share >= settings.hint_threshold
        ]

    @server.lsp.feature("valgrind/report")
    async def report(_: Any) -> Json:
        return {"path": str(await write_page(session))}

    @server.lsp.feature("valgrind/choices")
    async def choices(params: Any) -> Json:
        uri = getattr(params, "uri", None)
        try:
            workspace = server.session.workspace_for(addresses.path(uri) if uri else None)
            targets, _ = await all_targets(workspace)
        except Problem:
            targets = []  # Running says what is wrong.
        return {
            "tools": [{"name": tool.name, "detail": tool.action} for tool in TOOLS.values()],
            "targets": [{"name": encodable(t.name), "detail": t.origin} for t in targets],
            "events": [{"name": e, "detail": MEANINGS.get(e, "")} for e in hot_lines.events()],
        }
