"""Other projects' reports, in the folder that VALGRIND_LSP_CORPUS names."""

import json
import os
from pathlib import Path

import pytest

CORPUS = Path(os.environ.get("VALGRIND_LSP_CORPUS", "/absent"))


def cases(*formats):
    listing = CORPUS / "expected.json"
    if not listing.exists():
        return [pytest.param(None, marks=pytest.mark.skip("VALGRIND_LSP_CORPUS names no corpus"))]
    found = json.loads(listing.read_text())
    return [pytest.param(each, id=each["file"]) for each in found if each["format"] in formats]
