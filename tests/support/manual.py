"""The manual's pages, and the blocks of code in them."""

import re

from support.project import REPOSITORY

DOCS = REPOSITORY / "docs"


def blocks(page):
    """The language and the text of each."""
    return re.findall(r"^```(\w*)\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL)
