"""Packages the extension, and runs its own tests, which drive code-server through Chromium."""

import json
import os
import subprocess
import sys

import msgspec
import pytest

from support.programs import require
from support.project import REPOSITORY
from valgrind_lsp.session.settings import Settings

EXTENSION = REPOSITORY / "editors/vscode"
MANIFEST = json.loads((EXTENSION / "package.json").read_text())


@pytest.mark.editor
@pytest.mark.timeout(1200)
def test_the_packaged_extension_in_real_vs_code():
    require("chromium")
    require("vsce", EXTENSION / "node_modules/.bin")
    code_server = require("code-server", REPOSITORY / ".tools/code-server/bin")
    env = os.environ | {"PYTHON": sys.executable, "CODE_SERVER": str(code_server)}
    for script in ("package", "test"):
        done = subprocess.run(
            [require("npm"), "run", script], cwd=EXTENSION, env=env, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr


def test_the_manifest_agrees_with_the_server():
    described = MANIFEST["contributes"]["configuration"]["properties"]
    for key, default in msgspec.to_builtins(Settings()).items():
        assert described[f"valgrind.{key}"]["default"] == ("" if default is None else default)
    assert all({"description", "markdownDescription"} & set(each) for each in described.values())
