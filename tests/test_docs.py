import re
import runpy

from support.project import REPOSITORY
from valgrind_lsp.formats import text_log
from valgrind_lsp.workspace.config import Config, Options, TargetSettings


def test_generated_files_are_current():
    generated = runpy.run_path(str(REPOSITORY / "scripts/generate_docs.py"))["generated"]()
    stale = [path.name for path, text in generated.items() if path.read_text() != text]
    assert stale == [], "Run `make docs`."


def test_every_kind_that_we_read_is_explained():
    page = (REPOSITORY / "docs/findings.md").read_text()
    assert [kind for kind in text_log._HEADLINES if f"`{kind}`" not in page] == []


def test_every_configuration_key_is_documented():
    page = (REPOSITORY / "docs/configuration.md").read_text()
    keys = [key for shape in (Config, Options, TargetSettings) for key in shape.__struct_fields__]
    assert [key for key in keys if not re.search(rf"`\[?{key}\b", page)] == []


def test_links_between_pages_lead_somewhere():
    for page in (*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/*.md")):
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
