"""A report may come from anyone, so its XML must not pull in text from elsewhere."""

import os
from contextlib import suppress

import pytest

from valgrind_lsp.formats.reading import Parsed
from valgrind_lsp.model.problem import Problem

MARK = "expanded"
# Ten to the ninth copies of the mark.
NESTED = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
DOCTYPES = {
    "internal": f'[<!ENTITY it "{MARK}">]',
    "markup": f'[<!ENTITY it "<error><kind>{MARK}</kind></error><fn>{MARK}</fn>">]',
    "nested": f'[<!ENTITY e0 "{MARK}">{NESTED}<!ENTITY it "&e9;">]',
    "external": '[<!ENTITY it SYSTEM "FOLDER/text">]',
    "external subset": 'SYSTEM "FOLDER/dtd"',
    "parameter": '[<!ENTITY % more SYSTEM "FOLDER/dtd">%more;]',
}
USES = {
    "root": "&it;",
    "preamble": "<preamble><line>Valgrind-&it;</line></preamble>",
    "sentence": "<error><what>&it;</what></error>",
    "frame": "<error><stack><frame><fn>&it;</fn></frame></stack></error>",
    "frame's child": "<error><stack><frame>&it;</frame></stack></error>",
    "frame's own doctype": ("<error><stack>DOCTYPE<frame><fn>&it;</fn></frame></stack></error>"),
}


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("doctype", DOCTYPES)
def test_an_entity_is_neither_expanded_nor_fetched(tmp_path, doctype, use):
    outside = {tmp_path / "text": MARK, tmp_path / "dtd": f'<!ENTITY it "{MARK}">'}
    for path, text in outside.items():
        path.write_text(text)
        os.utime(path, (0, 1))  # Even under `relatime`, a read would now be recorded.
    declared = f"<!DOCTYPE valgrindoutput {DOCTYPES[doctype]}>".replace("FOLDER", str(tmp_path))
    (report := tmp_path / "report").write_text(
        f"{declared}<valgrindoutput><tool>memcheck</tool>"
        f"{USES[use].replace('DOCTYPE', declared)}</valgrindoutput>"
    )
    with suppress(Problem):
        assert MARK not in repr(Parsed.of([report]).reports)
    assert [path.stat().st_atime for path in outside] == [0, 0]


def test_the_escapes_that_valgrind_writes_are_read(tmp_path):
    name = "V&lt;int&gt;::f(V&amp;)"
    (report := tmp_path / "report").write_text(
        f"<valgrindoutput><error><what>{name}</what>"
        f"<stack><frame><fn>{name}</fn></frame></stack></error></valgrindoutput>"
    )
    (error,) = Parsed.of([report]).reports[0].errors
    assert error.text == error.stack[0].function == "V<int>::f(V&)"
