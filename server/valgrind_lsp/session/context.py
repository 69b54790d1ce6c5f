"""The state that every part of a session shares."""

from pathlib import Path

from valgrind_lsp.pipeline.request import Request
from valgrind_lsp.session.documents import Documents
from valgrind_lsp.session.editor import Editor
from valgrind_lsp.session.folders import Folders
from valgrind_lsp.session.jobs import Jobs
from valgrind_lsp.session.reporter import Reporter
from valgrind_lsp.session.results import Results
from valgrind_lsp.session.settings import Settings
from valgrind_lsp.workspace.config import CONFIG_NAME
from valgrind_lsp.workspace.workspace import Workspace

QUIET_SECONDS = 1.0  # After an automatic save.


class Context:
    def __init__(self, editor: Editor) -> None:
        self.editor = editor
        self.settings = Settings()
        self.folders = Folders()
        self.documents = Documents()
        self.results = Results()
        self.reporter = Reporter(editor)
        self.jobs = Jobs(editor, self.results, self.reporter, QUIET_SECONDS)

    def workspace_of(self, path: Path) -> Workspace:
        """With its configuration as it is now."""
        root = self.folders.root_of(path)
        self.reporter.problems.pop(root / CONFIG_NAME, None)
        return Workspace.at(root)

    def request(self) -> Request:
        return Request(valgrind_path=self.settings.valgrind_path, streams=True)
