"""Lackey, Valgrind's example tool, which counts instructions and branches."""

from valgrind_lsp.system.valgrind import ReportFolder
from valgrind_lsp.tools.tool import Tool
from valgrind_lsp.workspace.config import Options


class Lackey(Tool):
    name = "lackey"
    action = "Count instructions"
    activity = "Counting the instructions of"
    profiles = True

    def flags(self, folder: ReportFolder, options: Options) -> list[str]:
        return [f"--log-file={folder.pattern(self.name, 'out')}"]
