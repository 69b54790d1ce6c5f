"""An LSP client that does so little that the time measured is the server's."""

import itertools
import json
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self

Json = dict[str, Any]

_CAPABILITIES = {
    "window": {"workDoneProgress": True},
    "textDocument": {"hover": {"contentFormat": ["markdown"]}},
}


class Client:
    def __init__(self, command: Sequence[str], folder: Path) -> None:
        self._server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.pid, self._ids = self._server.pid, itertools.count()
        self.log: list[str] = []
        self.outcomes: list[str] = []  # Of each job that has ended.
        options = {"runOnSave": "always"}
        self.request(
            "initialize",
            {
                "rootUri": folder.as_uri(),
                "capabilities": _CAPABILITIES,
                "initializationOptions": options,
            },
        )

    def __enter__(self) -> Self:
        self.notify("initialized", {})
        return self

    def __exit__(self, *_: object) -> None:
        self.request("shutdown", None)
        self.notify("exit", None)
        self._server.communicate()

    def open(self, path: Path) -> Json:
        document = {"uri": path.as_uri()}
        item = {**document, "languageId": "c", "version": 1, "text": path.read_text()}
        self.notify("textDocument/didOpen", {"textDocument": item})
        return {"textDocument": document}

    def notify(self, method: str, params: Json | None) -> None:
        self._send({"method": method, "params": params})

    def request(self, method: str, params: Json | None) -> Any:
        self._send({"id": (number := next(self._ids)), "method": method, "params": params})
        return self.until(lambda m: "method" not in m and m["id"] == number)["result"]

    def until(self, is_wanted: Callable[[Json], bool]) -> Json:
        while not is_wanted(message := self._receive()):
            pass
        return message

    def _send(self, message: Json) -> None:
        body = json.dumps({"jsonrpc": "2.0", **message}).encode()
        self._server.stdin.write(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
        self._server.stdin.flush()

    def _receive(self) -> Json:
        first, *_ = iter(lambda: self._server.stdout.readline().strip(), b"")
        message = json.loads(self._server.stdout.read(int(first.split()[1])))
        method, params = message.get("method"), message.get("params")
        if method and "id" in message:
            self._send({"id": message["id"], "result": None})
        elif method == "window/logMessage":
            self.log.append(params["message"])
        elif method == "$/progress" and params["value"]["kind"] == "end":
            self.outcomes.append(params["value"]["message"])
        return message
