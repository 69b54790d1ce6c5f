"""GitHub's line fingerprints, by arithmetic."""

import pytest

from valgrind_lsp.output.line_hashes import line_hashes


def polynomial(*units):
    return f"{sum(unit * 37 ** (99 - place) for place, unit in enumerate(units)) % 2**64:x}"


@pytest.mark.parametrize("text", ["a\nb", " a\t\r\n  b", "a\rb "])
def test_blanks_and_line_ends_make_no_difference(text):
    first, second = polynomial(97, 10, 98, 65535), polynomial(98, 65535)
    assert line_hashes(text, {1, 2, 3}) == {1: f"{first}:1", 2: f"{second}:1"}


def test_a_character_outside_the_first_plane_is_two_units():
    assert line_hashes("\U0001f600", {1}) == {1: f"{polynomial(0xD83D, 0xDE00, 65535)}:1"}


def test_lines_that_begin_alike_are_numbered():
    same = polynomial(*[120] * 100)
    assert line_hashes(f"{'x' * 100}a\n{'x' * 100}b\n", {2}) == {2: f"{same}:2"}
